//! THC's DNS database, in pages that each name the next.

use super::*;

pub(super) const SOURCE: Source = Source::new("thc", "THC", "https://ip.thc.org").on(Topic::Names, request, read);

fn request(q: Query<'_>) -> Request {
    Request::post(
        "/api/v1/lookup/subdomains",
        json!({ "domain": q.subject, "page_state": q.cursor.unwrap_or_default(), "limit": 1000 }),
    )
}

fn read(_: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let answer = parse(body)?;
    Ok(Listing::of(answer.column("domains/*/domain")?).next(answer.text("next_page_state")))
}
