//! DNSDumpster: a domain's hosts, by record type. It allows one call every two seconds.

use super::*;

pub(super) const SOURCE: Source =
    Source::new("dnsdumpster", "DNSDumpster", "https://api.dnsdumpster.com")
        .key(Auth::Header("x-api-key"))
        .rate_limit(30)
        .on(
            Topic::Names,
            |query| ProviderRequest::get(format!("/domain/{}", query.subject)),
            read,
        );

fn read(_: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let response = parse(body)?;
    check_no_error(response.text("error"))?;
    let hosts = response.column("a/*/host")?;
    let truncated = response.number("total_a_recs") > hosts.len() as u64;
    Ok(Listing::of(
        [
            hosts,
            response.texts("cname/*/host"),
            response.texts("ns/*/host"),
        ]
        .concat(),
    )
    .truncated(truncated))
}
