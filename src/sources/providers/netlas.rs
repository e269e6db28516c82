//! Netlas. Names are counted, and then downloaded: no more of them than the free plan allows.

use super::*;

pub(super) const SOURCE: Source = Source::new("netlas", "Netlas", "https://app.netlas.io")
    .key(Auth::Header("x-api-key"))
    .on(Topic::Names, request, names)
    .on(Topic::Host, |q| Request::get(format!("/api/host/{}/", q.subject)), host);

fn request(q: Query<'_>) -> Request {
    let search = format!("domain:*.{}", q.subject);
    match q.place(0) {
        0 => Request::get("/api/domains_count/").with("q", Some(&search)),
        size => Request::post(
            "/api/domains/download/",
            json!({ "q": search, "size": size, "fields": ["domain"], "source_type": "include" }),
        ),
    }
}

fn names(q: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let answer = parse(body)?;
    if q.cursor.is_some() {
        return Ok(Listing::of(answer.column("*/data/domain")?));
    }
    let count = answer.part("count")?.number("");
    Ok(Listing::default().next((count > 0).then_some(count.min(FREE_ROWS))).truncated(count > FREE_ROWS))
}

fn host(_: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let host = parse(body)?;
    host.part("type")?;
    let listing = Listing::of(host.texts("domains/*")).list("software", host.texts("software/*/tag/*/fullname"));
    Ok(services(listing, &host.all("ports/*"), ["port", "prot4", "product", "version"]))
}

/// A larger download is answered with 402, which would cost the key.
const FREE_ROWS: u64 = 200;
