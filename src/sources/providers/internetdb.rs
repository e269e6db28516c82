//! Shodan's InternetDB: open ports and what runs on them, renewed weekly. It is free for non-commercial use.

use super::*;

pub(super) const SOURCE: Source = Source::new("internetdb", "Shodan InternetDB", "https://internetdb.shodan.io")
    .pace(600)
    .on(Topic::Host, |q| Request::get(format!("/{}", q.subject)), read);

fn read(_: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let host = parse(body)?;
    Ok(Listing::of(host.texts("hostnames/*"))
        .list("ports", host.column("ports/*")?)
        .list("software", host.texts("cpes/*"))
        .list("cves", host.texts("vulns/*"))
        .list("tags", host.texts("tags/*")))
}
