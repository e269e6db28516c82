//! Cert Spotter: unexpired certificates. Each page starts after the last id of the one before, and
//! an empty page is the last.

use super::*;

pub(super) const SOURCE: Source =
    Source::new("certspotter", "Cert Spotter", "https://api.certspotter.com")
        .optional_key(Auth::Bearer)
        .on(Topic::Names, request, read);

fn request(query: PageQuery<'_>) -> ProviderRequest {
    ProviderRequest::get(format!(
        "/v1/issuances?domain={}&include_subdomains=true&expand=dns_names",
        query.subject
    ))
    .with("after", query.cursor)
}

fn read(_: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let rows = parse(body)?;
    Ok(Listing::of(rows.texts("*/dns_names/*")).next(rows.column("*/id")?.pop()))
}
