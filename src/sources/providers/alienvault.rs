//! AlienVault OTX: passive DNS, and the threat reports ("pulses") that name an address.

use super::*;

pub(super) const SOURCE: Source =
    Source::new("alienvault", "AlienVault OTX", "https://otx.alienvault.com")
        .key(Auth::Header("x-otx-api-key"))
        .on(
            Topic::Names,
            |query| {
                ProviderRequest::get(format!(
                    "/api/v1/indicators/domain/{}/passive_dns",
                    query.subject
                ))
            },
            |_, body| Ok(Listing::of(parse(body)?.column("passive_dns/*/hostname")?)),
        )
        .on(Topic::Host, request, host);

fn request(query: PageQuery<'_>) -> ProviderRequest {
    let family = if query.subject.contains(':') {
        "IPv6"
    } else {
        "IPv4"
    };
    ProviderRequest::get(format!(
        "/api/v1/indicators/{family}/{}/general",
        query.subject
    ))
}

fn host(_: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let response = parse(body)?;
    let reports = response.required("pulse_info")?;
    let count = reports.text("count").filter(|count| count != "0");
    Ok(Listing::default()
        .fact("threat_reports", count)
        .list("tags", reports.texts("pulses/*/tags/*")))
}
