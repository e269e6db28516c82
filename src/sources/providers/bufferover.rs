//! BufferOver: certificates seen in internet scans, as rows of comma-separated values.

use super::*;

pub(super) const SOURCE: Source =
    Source::new("bufferover", "BufferOver", "https://tls.bufferover.run")
        .key(Auth::Header("x-api-key"))
        .on(
            Topic::Names,
            |query| ProviderRequest::get(format!("/dns?q=.{}", query.subject)),
            read,
        );

fn read(_: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let response = parse(body)?;
    check_no_error(response.text("Meta/Errors/*"))?;
    Ok(Listing::of(
        response
            .column("Results/*")?
            .iter()
            .filter_map(|row| row.rsplit(',').next())
            .map(str::to_owned),
    ))
}
