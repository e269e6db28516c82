//! Helpers that the web cache checks share.

use http::Method;

use crate::net::http::{Request, Response};

/// Builds a GET request that is marked intrusive, because it may leave an entry in a cache.
pub(super) fn get(path: &str) -> Request {
    Request::intrusive(Method::GET, path, "")
}

/// Returns whether the response's headers say that it was served from a cache.
pub(super) fn is_hit(response: &Response) -> bool {
    let aged = response
        .header("age")
        .is_some_and(|age| age.trim().parse::<u64>().is_ok_and(|seconds| seconds > 0));
    let mut statuses = STATUS_HEADERS
        .iter()
        .flat_map(|name| response.headers_named(name));
    aged || statuses.any(|status| status.to_lowercase().contains("hit"))
}

const STATUS_HEADERS: [&str; 6] = [
    "cache-status",
    "x-cache",
    "x-cache-status",
    "cf-cache-status",
    "x-proxy-cache",
    "x-vercel-cache",
];
