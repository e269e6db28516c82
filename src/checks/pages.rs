//! Helpers that read the responses collected by a site's crawl.

use std::borrow::Cow;

use url::Url;

use super::{SiteSubject, Visit};
use crate::inspect::blocks;
use crate::model::text::clean;
use crate::net::http::Response;

/// Returns the page at the end of the front page's redirects, or `None` if it is a block page.
pub(crate) fn landing_page<'a>(subject: &SiteSubject<'a>) -> Option<&'a Visit> {
    subject
        .front
        .last()
        .filter(|visit| blocks::reason(&visit.response).is_none())
}

/// Returns every crawled response, including redirects, except block pages.
pub(crate) fn unblocked_visits<'a>(subject: &SiteSubject<'a>) -> Vec<&'a Visit> {
    subject
        .front
        .iter()
        .chain(subject.pages)
        .filter(|visit| blocks::reason(&visit.response).is_none())
        .collect()
}

/// Returns the path at which the scope lets the site begin, with a trailing slash.
pub(crate) fn root_path(subject: &SiteSubject<'_>) -> String {
    let entry = subject
        .front
        .first()
        .map_or("/", |visit| visit.response.url.path());
    format!("{}/", entry.trim_end_matches('/'))
}

/// Appends a unique query string to a path, so that no cache has a response for it.
pub(crate) fn with_cache_buster(path: &str) -> String {
    format!("{path}?vedette={}", rand::random::<u64>())
}

/// Formats a URL for evidence, without the parts that may contain a secret: credentials, path
/// parameters and the query.
pub(crate) fn evidence_url(url: &Url) -> String {
    let path = url.path().split(';').next().unwrap_or_default();
    clean(
        &format!("{}{path}", url.origin().ascii_serialization()),
        300,
    )
}

/// Returns the first 64 KiB of the body as text.
pub(crate) fn body_prefix(response: &Response) -> Cow<'_, str> {
    String::from_utf8_lossy(response.body.get(..PREFIX_BYTES).unwrap_or(&response.body))
}

/// Returns whether the body stalled or was cut off before enough arrived to recognise it. A body
/// with `</html>` counts as complete, because devices often end a page by disconnecting.
pub(crate) fn is_truncated(response: &Response) -> bool {
    !response.complete
        && response.body.len() < ENOUGH_BYTES
        && !body_prefix(response).to_lowercase().contains("</html>")
}

/// Returns whether both the front page and a random path redirect to another site.
pub(crate) async fn only_redirects_off_site(subject: &SiteSubject<'_>) -> bool {
    let onward = subject
        .front
        .last()
        .and_then(|visit| visit.response.location());
    onward.is_some_and(|to| !subject.client.site().holds(&to))
        && subject
            .control
            .redirects_off_site(&root_path(subject))
            .await
}

/// A body of this length is enough to recognise, even if the rest never arrived.
const ENOUGH_BYTES: usize = 1024;
const PREFIX_BYTES: usize = 64 * 1024;
