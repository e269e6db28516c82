//! Shodan's InternetDB: open ports and their software, updated weekly. It is free for
//! non-commercial use.

use super::*;

pub(super) const SOURCE: Source = Source::new(
    "internetdb",
    "Shodan InternetDB",
    "https://internetdb.shodan.io",
)
.rate_limit(600)
.on(
    Topic::Host,
    |query| ProviderRequest::get(format!("/{}", query.subject)),
    read,
);

fn read(_: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let host = parse(body)?;
    Ok(Listing::of(host.texts("hostnames/*"))
        .list("ports", host.column("ports/*")?)
        .list("software", host.texts("cpes/*"))
        .list("cves", host.texts("vulns/*"))
        .list("tags", host.texts("tags/*")))
}
