//! Cert Spotter: unexpired certificates, in pages that follow the last id until one is empty.

use super::*;

pub(super) const SOURCE: Source = Source::new("certspotter", "Cert Spotter", "https://api.certspotter.com")
    .optional_key(Auth::Bearer)
    .on(Topic::Names, request, read);

fn request(q: Query<'_>) -> Request {
    Request::get(format!("/v1/issuances?domain={}&include_subdomains=true&expand=dns_names", q.subject))
        .with("after", q.cursor)
}

fn read(_: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let rows = parse(body)?;
    Ok(Listing::of(rows.texts("*/dns_names/*")).next(rows.column("*/id")?.pop()))
}
