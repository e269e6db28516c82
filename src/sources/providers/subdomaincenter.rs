//! Subdomain Center. Without a key it gives one sample, whatever the offset.

use super::*;

pub(super) const SOURCE: Source = Source::new("subdomaincenter", "Subdomain Center", "https://api.subdomain.center")
    .optional_key(Auth::Own(sign))
    .on(Topic::Names, request, read);

/// subfinder writes `KEY:crawl` to have the target crawled, which is not asked for here.
fn sign(request: Request, key: &str) -> Request {
    request.header("x-api-key", key.trim_end_matches(":crawl")).with("limit", Some(&PAGE.to_string()))
}

fn request(q: Query<'_>) -> Request {
    Request::get(format!("/?domain={}&engine=cuttlefish", q.subject)).with("offset", q.cursor)
}

fn read(q: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let names = parse(body)?.column("*")?;
    let next = (names.len() as u64 >= PAGE).then(|| q.place(0) + PAGE);
    Ok(Listing::of(names).next(next))
}

const PAGE: u64 = 10_000;
