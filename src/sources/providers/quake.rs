//! 360 Quake. Success is `code` 0, and an error has a code of letters and digits.

use super::*;

pub(super) const SOURCE: Source = Source::new("quake", "360 Quake", "https://quake.360.net")
    .key(Auth::Header("x-quaketoken"))
    .on(Topic::Names, request, read);

fn request(q: Query<'_>) -> Request {
    let search = format!("domain: \"{}\"", q.subject);
    let body = json!({ "query": search, "start": (q.place(1) - 1) * PAGE, "size": PAGE, "latest": true, "include": ["service.http.host"] });
    Request::post("/api/v3/search/quake_service", body)
}

fn read(q: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let answer = parse(body)?;
    match answer.text("code").ok_or(Fault::Unreadable)?.as_str() {
        "0" => {}
        "q3005" | "u3005" => return Err(Fault::RateLimited),
        "u3004" | "u3011" => return Err(Fault::Refused),
        _ => return Err(Fault::from_words(&answer.text("message").unwrap_or_default())),
    }
    let next = page_after(q.place(1), PAGE, answer.rows("data")?, answer.number("meta/pagination/total"));
    Ok(Listing::of(answer.texts("data/*/service/http/host")).next(next))
}

const PAGE: u64 = 500;
