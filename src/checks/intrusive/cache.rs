//! What the checks on caches share.

use http::Method;

use crate::net::http::{Request, Response};

/// A GET that may leave an entry in a cache.
pub(super) fn get(path: &str) -> Request {
    Request::intrusive(Method::GET, path, "")
}

/// Whether a cache says that it gave this answer from its store.
pub(super) fn is_hit(response: &Response) -> bool {
    let aged = response.header("age").is_some_and(|age| age.trim().parse::<u64>().is_ok_and(|seconds| seconds > 0));
    let mut statuses = STATUS_HEADERS.iter().flat_map(|name| response.headers_named(name));
    aged || statuses.any(|status| status.to_lowercase().contains("hit"))
}

const STATUS_HEADERS: [&str; 6] =
    ["cache-status", "x-cache", "x-cache-status", "cf-cache-status", "x-proxy-cache", "x-vercel-cache"];
