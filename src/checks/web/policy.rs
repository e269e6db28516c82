//! The Content Security Policies that a browser enforces on a page.

use std::sync::LazyLock;

use regex::Regex;

use crate::checks::pages::head;
use crate::model::text::pattern;
use crate::net::http::Response;

/// One policy, in lower case. A page must satisfy all that it has.
pub(super) struct Policy(String);

impl Policy {
    pub(super) fn in_headers(response: &Response) -> Vec<Self> {
        let lines: Vec<_> = response.headers_named("content-security-policy").collect();
        let policies = lines.iter().flat_map(|line| line.split(',')).filter(|text| !text.trim().is_empty());
        policies.map(|text| Self(text.to_lowercase())).collect()
    }

    /// Those of the headers, and those of `meta` elements.
    pub(super) fn all(response: &Response) -> Vec<Self> {
        static META: LazyLock<Regex> =
            LazyLock::new(|| pattern(r#"(?i)<meta\s[^>]*http-equiv=["']?content-security-policy["'\s][^>]*"#));
        static CONTENT: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?i)\scontent="([^"]+)""#));
        let markup = head(response);
        let contents = META.find_iter(&markup).filter_map(|meta| CONTENT.captures(meta.as_str())?.get(1));
        let in_markup = contents.map(|text| Self(html_escape::decode_html_entities(text.as_str()).to_lowercase()));
        Self::in_headers(response).into_iter().chain(in_markup).collect()
    }

    /// The sources of a directive. If it is repeated, the first counts.
    pub(super) fn sources(&self, directive: &str) -> Option<Vec<&str>> {
        self.0
            .split(';')
            .map(str::split_whitespace)
            .find_map(|mut words| (words.next()? == directive).then(|| words.collect()))
    }
}
