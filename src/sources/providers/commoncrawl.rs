//! Common Crawl's newest index. It takes three steps: list the indexes, count the pages, and fetch
//! each page.

use super::*;

pub(super) const SOURCE: Source = Source::new(
    "commoncrawl",
    "Common Crawl",
    "https://index.commoncrawl.org",
)
.rate_limit(30)
.on(Topic::Names, request, read);

/// Splits the cursor. It is empty at first, then holds the index, and then the index, the page and
/// the number of pages.
fn cursor_fields(query: PageQuery<'_>) -> Vec<&str> {
    query
        .cursor
        .unwrap_or_default()
        .split_whitespace()
        .collect()
}

fn request(query: PageQuery<'_>) -> ProviderRequest {
    let search = |index| {
        ProviderRequest::get(format!(
            "/{index}-index?url=*.{}&output=json&fl=url",
            query.subject
        ))
    };
    match cursor_fields(query)[..] {
        [] => ProviderRequest::get("/collinfo.json"),
        [index] => search(index).with("showNumPages", Some("true")),
        [index, page, ..] => search(index).with("page", Some(page)),
    }
}

fn read(query: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let cursor_for = |index: &str, page: u64, pages: u64| {
        (page < pages).then(|| format!("{index} {page} {pages}"))
    };
    match cursor_fields(query)[..] {
        [index, page, pages] => {
            let rows = body
                .lines()
                .map(|line| Ok(parse(line)?.text("url").and_then(|url| url.parse().ok())));
            let urls = rows
                .filter_map(Result::transpose)
                .collect::<Result<_, ProviderError>>()?;
            Ok(Listing::of_urls(urls).next(cursor_for(
                index,
                page.parse().unwrap_or(0) + 1,
                pages.parse().unwrap_or(0),
            )))
        }
        [index] => Ok(Listing::default().next(cursor_for(
            index,
            0,
            parse(body)?.required("pages")?.number(""),
        ))),
        _ => {
            let is_plain = |id: &String| {
                id.bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
            };
            let newest = parse(body)?
                .text("*/id")
                .filter(is_plain)
                .ok_or(ProviderError::Unreadable)?;
            Ok(Listing::default().next(Some(newest)))
        }
    }
}
