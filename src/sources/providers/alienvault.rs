//! AlienVault OTX: passive DNS, and the threat reports ("pulses") that name an address.

use super::*;

pub(super) const SOURCE: Source = Source::new("alienvault", "AlienVault OTX", "https://otx.alienvault.com")
    .key(Auth::Header("x-otx-api-key"))
    .on(
        Topic::Names,
        |q| Request::get(format!("/api/v1/indicators/domain/{}/passive_dns", q.subject)),
        |_, body| Ok(Listing::of(parse(body)?.column("passive_dns/*/hostname")?)),
    )
    .on(Topic::Host, request, host);

fn request(q: Query<'_>) -> Request {
    let family = if q.subject.contains(':') { "IPv6" } else { "IPv4" };
    Request::get(format!("/api/v1/indicators/{family}/{}/general", q.subject))
}

fn host(_: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let answer = parse(body)?;
    let reports = answer.part("pulse_info")?;
    let count = reports.text("count").filter(|count| count != "0");
    Ok(Listing::default().fact("threat_reports", count).list("tags", reports.texts("pulses/*/tags/*")))
}
