//! urlscan.io: pages that other users have scanned. Vedette never submits a URL to it.

use super::*;

pub(super) const SOURCE: Source = Source::new("urlscan", "urlscan.io", "https://urlscan.io")
    .optional_key(Auth::Header("api-key"))
    .on(
        Topic::Names,
        |query| search("domain", query).with("search_after", query.cursor),
        names,
    )
    .on(Topic::Host, |query| search("page.ip", query), host);

fn search(field: &str, query: PageQuery<'_>) -> ProviderRequest {
    ProviderRequest::get("/api/v1/search/?size=100")
        .with("q", Some(&format!("{field}:\"{}\"", query.subject)))
}

fn names(_: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let response = parse(body)?;
    let last = response
        .rows("results")?
        .last()
        .filter(|_| response.is_true("has_more"));
    let names = [
        response.texts("results/*/page/domain"),
        response.texts("results/*/task/domain"),
    ]
    .concat();
    Ok(Listing::of(names).next(last.map(|row| row.texts("sort/*").join(","))))
}

/// Reads only the first page, since the newest hundred scans describe an address well enough.
fn host(_: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let response = parse(body)?;
    let port = |url: &String| {
        Some(
            url.parse::<url::Url>()
                .ok()?
                .port_or_known_default()?
                .to_string(),
        )
    };
    Ok(Listing::of(response.texts("results/*/page/domain"))
        .list(
            "ports",
            response
                .column("results/*/page/url")?
                .iter()
                .filter_map(port),
        )
        .list("software", response.texts("results/*/page/server")))
}
