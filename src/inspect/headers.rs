//! The response headers that are worth keeping.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use super::secrets::mask;
use crate::model::text::pattern;
use crate::net::http::Response;

/// The headers that describe a site, without what is secret or differs from one answer to the next:
/// cookies stand by their names, and nonces are blanked.
pub fn describing(response: &Response) -> BTreeMap<&'static str, String> {
    static NONCE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?i)(nonce[-=]"?|opaque="|report-uri )[^'";, ]+"#));
    let value = |name: &str| Some(NONCE.replace_all(&mask(&response.header(name)?), "${1}…").into_owned());
    let mut kept: BTreeMap<_, _> = KEPT.split_whitespace().filter_map(|name| Some((name, value(name)?))).collect();
    let mut cookies: Vec<String> = cookies(response).map(|(name, _)| name).collect();
    cookies.sort();
    if !cookies.is_empty() {
        kept.insert("set-cookie", cookies.join(", "));
    }
    kept
}

/// The name and value of each cookie that is set.
pub fn cookies(response: &Response) -> impl Iterator<Item = (String, String)> {
    response.headers_named("set-cookie").filter_map(|cookie| {
        let (name, value) = cookie.split(';').next()?.split_once('=')?;
        Some((name.trim().to_owned(), value.trim().to_owned()))
    })
}

/// Every header value as one text, to look for names in.
pub fn all_values(response: &Response) -> String {
    let values = response.headers.values().map(|value| String::from_utf8_lossy(value.as_bytes()));
    values.collect::<Vec<_>>().join("\n")
}

const KEPT: &str = "server x-powered-by x-generator content-type www-authenticate access-control-allow-origin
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
        let kept = describing(&Response::made_up("https://acme.test", 200, &headers, ""));
        assert_eq!(kept.into_values().collect::<Vec<_>>(), ["script-src 'nonce-…'", "sid"]);
    }
}
