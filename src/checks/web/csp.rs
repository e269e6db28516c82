//! Parses the Content Security Policies (CSP) that a browser enforces on a page.

use std::sync::LazyLock;

use regex::Regex;

use crate::checks::pages::body_prefix;
use crate::model::text::pattern;
use crate::net::http::Response;

/// One policy, in lower case. A page that has several must satisfy all of them.
pub(super) struct ContentSecurityPolicy(String);

impl ContentSecurityPolicy {
    pub(super) fn in_headers(response: &Response) -> Vec<Self> {
        let lines: Vec<_> = response.headers_named("content-security-policy").collect();
        let policies = lines
            .iter()
            .flat_map(|line| line.split(','))
            .filter(|text| !text.trim().is_empty());
        policies.map(|text| Self(text.to_lowercase())).collect()
    }

    /// Returns the policies in both the headers and the `meta` elements.
    pub(super) fn all(response: &Response) -> Vec<Self> {
        static META: LazyLock<Regex> = LazyLock::new(|| {
            pattern(r#"(?i)<meta\s[^>]*http-equiv=["']?content-security-policy["'\s][^>]*"#)
        });
        static CONTENT: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?i)\scontent="([^"]+)""#));
        let markup = body_prefix(response);
        let contents = META
            .find_iter(&markup)
            .filter_map(|meta| CONTENT.captures(meta.as_str())?.get(1));
        let in_markup = contents
            .map(|text| Self(html_escape::decode_html_entities(text.as_str()).to_lowercase()));
        Self::in_headers(response)
            .into_iter()
            .chain(in_markup)
            .collect()
    }

    /// Returns the sources of a directive. If the directive is repeated, the first one counts.
    pub(super) fn sources(&self, directive: &str) -> Option<Vec<&str>> {
        self.0
            .split(';')
            .map(str::split_whitespace)
            .find_map(|mut words| (words.next()? == directive).then(|| words.collect()))
    }
}
