//! What checks read from the answers of a site that was crawled.

use std::borrow::Cow;

use url::Url;

use super::{SiteSubject, Visit};
use crate::inspect::blocks;
use crate::model::text::clean;
use crate::net::http::Response;

/// The answer at the end of the front page's redirects, unless it is not the site's own.
pub fn landing<'a>(subject: &SiteSubject<'a>) -> Option<&'a Visit> {
    subject.front.last().filter(|visit| blocks::reason(&visit.response).is_none())
}

/// Every answer that is the site's own, redirects too.
pub fn visits<'a>(subject: &SiteSubject<'a>) -> Vec<&'a Visit> {
    subject.front.iter().chain(subject.pages).filter(|visit| blocks::reason(&visit.response).is_none()).collect()
}

/// The folder at which the scope lets the site begin, with its final slash.
pub fn root(subject: &SiteSubject<'_>) -> String {
    let entry = subject.front.first().map_or("/", |visit| visit.response.url.path());
    format!("{}/", entry.trim_end_matches('/'))
}

/// A path with a query that no cache has seen.
pub fn busted(path: &str) -> String {
    format!("{path}?vedette={}", rand::random::<u64>())
}

/// A URL as evidence, without the parts that may hold a secret: credentials, path parameters and the query.
pub fn shown(url: &Url) -> String {
    let path = url.path().split(';').next().unwrap_or_default();
    clean(&format!("{}{path}", url.origin().ascii_serialization()), 300)
}

/// The start of a body, as text.
pub fn head(response: &Response) -> Cow<'_, str> {
    String::from_utf8_lossy(response.body.get(..HEAD_BYTES).unwrap_or(&response.body))
}

/// Whether a body stalled or broke before it could show what it is. Devices often end a whole page by hanging up.
pub fn broke_off(response: &Response) -> bool {
    !response.complete && response.body.len() < ENOUGH_BYTES && !head(response).to_lowercase().contains("</html>")
}

pub async fn only_forwards(subject: &SiteSubject<'_>) -> bool {
    let onward = subject.front.last().and_then(|visit| visit.response.location());
    onward.is_some_and(|to| !subject.client.site().holds(&to)) && subject.control.forwards(&root(subject)).await
}

const ENOUGH_BYTES: usize = 1024;
const HEAD_BYTES: usize = 64 * 1024;
