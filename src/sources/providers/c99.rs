//! C99's subdomain finder. It reports errors with status 200.

use super::*;

pub(super) const SOURCE: Source = Source::new("c99", "C99", "https://api.c99.nl")
    .key(Auth::Parameter("key"))
    .on(
        Topic::Names,
        |query| ProviderRequest::get(format!("/subdomainfinder?domain={}&json", query.subject)),
        read,
    );

fn read(_: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let response = parse(body)?;
    check_no_error(response.text("error"))?;
    Ok(Listing::of(response.column("subdomains/*/subdomain")?))
}
