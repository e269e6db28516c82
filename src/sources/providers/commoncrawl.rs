//! Common Crawl's newest index: first the list of indexes, then the number of pages, then each page.

use super::*;

pub(super) const SOURCE: Source = Source::new("commoncrawl", "Common Crawl", "https://index.commoncrawl.org")
    .pace(30)
    .on(Topic::Names, request, read);

/// The cursor is an index, and once they are counted, a page and the number of pages.
fn steps(q: Query<'_>) -> Vec<&str> {
    q.cursor.unwrap_or_default().split_whitespace().collect()
}

fn request(q: Query<'_>) -> Request {
    let search = |index| Request::get(format!("/{index}-index?url=*.{}&output=json&fl=url", q.subject));
    match steps(q)[..] {
        [] => Request::get("/collinfo.json"),
        [index] => search(index).with("showNumPages", Some("true")),
        [index, page, ..] => search(index).with("page", Some(page)),
    }
}

fn read(q: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let at = |index: &str, page: u64, pages: u64| (page < pages).then(|| format!("{index} {page} {pages}"));
    match steps(q)[..] {
        [index, page, pages] => {
            let rows = body.lines().map(|line| Ok(parse(line)?.text("url").and_then(|url| url.parse().ok())));
            let urls = rows.filter_map(Result::transpose).collect::<Result<_, Fault>>()?;
            Ok(Listing::of_urls(urls).next(at(index, page.parse().unwrap_or(0) + 1, pages.parse().unwrap_or(0))))
        }
        [index] => Ok(Listing::default().next(at(index, 0, parse(body)?.part("pages")?.number("")))),
        _ => {
            let is_plain = |id: &String| id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
            let newest = parse(body)?.text("*/id").filter(is_plain).ok_or(Fault::Unreadable)?;
            Ok(Listing::default().next(Some(newest)))
        }
    }
}
