//! VirusTotal: at most 40 names a page, and how many engines call an address malicious. A free key has 4 calls a minute.

use super::*;

pub(super) const SOURCE: Source = Source::new("virustotal", "VirusTotal", "https://www.virustotal.com")
    .key(Auth::Header("x-apikey"))
    .pace(4)
    .on(
        Topic::Names,
        |q| Request::get(format!("/api/v3/domains/{}/subdomains?limit=40", q.subject)).with("cursor", q.cursor),
        names,
    )
    .on(Topic::Host, |q| Request::get(format!("/api/v3/ip_addresses/{}", q.subject)), host);

fn names(_: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let answer = parse(body)?;
    Ok(Listing::of(answer.column("data/*/id")?).next(answer.text("meta/cursor")))
}

fn host(_: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let answer = parse(body)?;
    let host = answer.part("data/attributes")?;
    let verdicts = |kind| host.text(&format!("last_analysis_stats/{kind}")).filter(|count| count != "0");
    Ok(Listing::of(host.texts("last_https_certificate/extensions/subject_alternative_name/*"))
        .fact("malicious_verdicts", verdicts("malicious"))
        .fact("suspicious_verdicts", verdicts("suspicious"))
        .list("tags", host.texts("tags/*")))
}
