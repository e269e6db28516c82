//! THC's DNS database. Each page holds the cursor of the next.

use super::*;

pub(super) const SOURCE: Source =
    Source::new("thc", "THC", "https://ip.thc.org").on(Topic::Names, request, read);

fn request(query: PageQuery<'_>) -> ProviderRequest {
    ProviderRequest::post(
        "/api/v1/lookup/subdomains",
        json!({ "domain": query.subject, "page_state": query.cursor.unwrap_or_default(), "limit": 1000 }),
    )
}

fn read(_: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let response = parse(body)?;
    Ok(Listing::of(response.column("domains/*/domain")?).next(response.text("next_page_state")))
}
