//! DNSDumpster: the hosts of a domain, by type of record. It allows one call in two seconds.

use super::*;

pub(super) const SOURCE: Source = Source::new("dnsdumpster", "DNSDumpster", "https://api.dnsdumpster.com")
    .key(Auth::Header("x-api-key"))
    .pace(30)
    .on(Topic::Names, |q| Request::get(format!("/domain/{}", q.subject)), read);

fn read(_: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let answer = parse(body)?;
    no_error(answer.text("error"))?;
    let hosts = answer.column("a/*/host")?;
    let truncated = answer.number("total_a_recs") > hosts.len() as u64;
    Ok(Listing::of([hosts, answer.texts("cname/*/host"), answer.texts("ns/*/host")].concat()).truncated(truncated))
}
