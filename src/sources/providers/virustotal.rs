//! VirusTotal: up to 40 names per page, and how many engines rate an address as malicious. A free
//! key allows 4 calls per minute.

use super::*;

pub(super) const SOURCE: Source =
    Source::new("virustotal", "VirusTotal", "https://www.virustotal.com")
        .key(Auth::Header("x-apikey"))
        .rate_limit(4)
        .on(
            Topic::Names,
            |query| {
                ProviderRequest::get(format!(
                    "/api/v3/domains/{}/subdomains?limit=40",
                    query.subject
                ))
                .with("cursor", query.cursor)
            },
            names,
        )
        .on(
            Topic::Host,
            |query| ProviderRequest::get(format!("/api/v3/ip_addresses/{}", query.subject)),
            host,
        );

fn names(_: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let response = parse(body)?;
    Ok(Listing::of(response.column("data/*/id")?).next(response.text("meta/cursor")))
}

fn host(_: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let response = parse(body)?;
    let host = response.required("data/attributes")?;
    let verdicts = |kind| {
        host.text(&format!("last_analysis_stats/{kind}"))
            .filter(|count| count != "0")
    };
    Ok(
        Listing::of(host.texts("last_https_certificate/extensions/subject_alternative_name/*"))
            .fact("malicious_verdicts", verdicts("malicious"))
            .fact("suspicious_verdicts", verdicts("suspicious"))
            .list("tags", host.texts("tags/*")),
    )
}
