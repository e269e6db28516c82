//! Netlas. The names are counted first, and then downloaded up to the free plan's limit.

use super::*;

pub(super) const SOURCE: Source = Source::new("netlas", "Netlas", "https://app.netlas.io")
    .key(Auth::Header("x-api-key"))
    .on(Topic::Names, request, names)
    .on(
        Topic::Host,
        |query| ProviderRequest::get(format!("/api/host/{}/", query.subject)),
        host,
    );

fn request(query: PageQuery<'_>) -> ProviderRequest {
    let search = format!("domain:*.{}", query.subject);
    match query.position(0) {
        0 => ProviderRequest::get("/api/domains_count/").with("q", Some(&search)),
        size => ProviderRequest::post(
            "/api/domains/download/",
            json!({ "q": search, "size": size, "fields": ["domain"], "source_type": "include" }),
        ),
    }
}

fn names(query: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let response = parse(body)?;
    if query.cursor.is_some() {
        return Ok(Listing::of(response.column("*/data/domain")?));
    }
    let count = response.required("count")?.number("");
    Ok(Listing::default()
        .next((count > 0).then_some(count.min(FREE_ROWS)))
        .truncated(count > FREE_ROWS))
}

fn host(_: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let host = parse(body)?;
    host.required("type")?;
    let listing = Listing::of(host.texts("domains/*"))
        .list("software", host.texts("software/*/tag/*/fullname"));
    Ok(services(
        listing,
        &host.all("ports/*"),
        ["port", "prot4", "product", "version"],
    ))
}

/// A larger download gets status 402, which would remove the key from the pool.
const FREE_ROWS: u64 = 200;
