//! Extracts cookies and the headers worth storing from an HTTP response.

mod deprecated;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

pub use self::deprecated::*;
use super::secrets::mask;
use crate::model::text::pattern;
use crate::net::http::Response;

/// Returns the headers that describe a site, without anything secret or specific to one response.
/// Cookies are reduced to their names, and nonces are blanked.
pub fn for_storage(response: &Response) -> BTreeMap<&'static str, String> {
    static NONCE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?i)(nonce[-=]"?|opaque="|report-uri )[^'";, ]+"#));
    let value = |name: &str| {
        Some(
            NONCE
                .replace_all(&mask(&response.header(name)?), "${1}…")
                .into_owned(),
        )
    };
    let mut kept: BTreeMap<_, _> = STORED_HEADERS
        .split_whitespace()
        .filter_map(|name| Some((name, value(name)?)))
        .collect();
    let mut cookies: Vec<String> = cookies(response).map(|(name, _)| name).collect();
    cookies.sort();
    if !cookies.is_empty() {
        kept.insert("set-cookie", cookies.join(", "));
    }
    kept
}

/// Returns the name and value of each cookie that the response sets.
pub fn cookies(response: &Response) -> impl Iterator<Item = (String, String)> {
    response.headers_named("set-cookie").filter_map(|cookie| {
        let (name, value) = cookie.split(';').next()?.split_once('=')?;
        Some((name.trim().to_owned(), value.trim().to_owned()))
    })
}

/// Joins all header values into one text, to be searched for host names.
pub fn all_values(response: &Response) -> String {
    let values = response
        .headers
        .values()
        .map(|value| String::from_utf8_lossy(value.as_bytes()));
    values.collect::<Vec<_>>().join("\n")
}

const STORED_HEADERS: &str = "server x-powered-by x-generator content-type www-authenticate access-control-allow-origin
    strict-transport-security content-security-policy x-frame-options x-content-type-options referrer-policy";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_and_one_off_values_are_left_out() {
        let headers = [
            ("set-cookie", "sid=s3cret; Secure"),
            ("content-security-policy", "script-src 'nonce-r4nd'"),
            ("etag", "1"),
        ];
        let kept = for_storage(&Response::made_up("https://acme.test", 200, &headers, ""));
        assert_eq!(
            kept.into_values().collect::<Vec<_>>(),
            ["script-src 'nonce-…'", "sid"]
        );
    }
}
