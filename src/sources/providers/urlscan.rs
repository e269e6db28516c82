//! urlscan.io: pages that others have had it visit. Nothing is ever submitted to it.

use super::*;

pub(super) const SOURCE: Source = Source::new("urlscan", "urlscan.io", "https://urlscan.io")
    .optional_key(Auth::Header("api-key"))
    .on(Topic::Names, |q| search("domain", q).with("search_after", q.cursor), names)
    .on(Topic::Host, |q| search("page.ip", q), host);

fn search(field: &str, q: Query<'_>) -> Request {
    Request::get("/api/v1/search/?size=100").with("q", Some(&format!("{field}:\"{}\"", q.subject)))
}

fn names(_: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let answer = parse(body)?;
    let last = answer.rows("results")?.last().filter(|_| answer.is_true("has_more"));
    let names = [answer.texts("results/*/page/domain"), answer.texts("results/*/task/domain")].concat();
    Ok(Listing::of(names).next(last.map(|row| row.texts("sort/*").join(","))))
}

/// The newest hundred visits say enough of an address.
fn host(_: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let answer = parse(body)?;
    let port = |url: &String| Some(url.parse::<url::Url>().ok()?.port_or_known_default()?.to_string());
    Ok(Listing::of(answer.texts("results/*/page/domain"))
        .list("ports", answer.column("results/*/page/url")?.iter().filter_map(port))
        .list("software", answer.texts("results/*/page/server")))
}
