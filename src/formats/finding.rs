//! A finding that another tool reports, and the tests for whether a WAF or a rate limit caused it.

use crate::inspect::blocks;
use crate::model::{Advisory, Severity};
use crate::net::http::Response;

/// A finding as nuclei or BBOT reported it. Vedette has not confirmed it.
#[derive(Clone, Debug)]
pub struct ReportedFinding {
    /// One of [`Self::TOOLS`]. It becomes the finding's check id.
    pub tool: &'static str,
    /// The id of the template or module that matched.
    pub rule: String,
    /// Distinguishes several findings of one rule at one location.
    pub matcher: String,
    pub name: Option<String>,
    pub remedy: Option<String>,
    pub severity: Severity,
    pub tags: Vec<String>,
    pub advisory: Option<Advisory>,
    /// The raw HTTP response. It is only inspected, and never stored.
    pub response: String,
}

impl ReportedFinding {
    pub const TOOLS: [&str; 2] = ["nuclei", "bbot"];

    /// Returns the reason if the response came from a rate limit, a WAF or a challenge page instead
    /// of the site itself.
    pub fn block_reason(&self) -> Option<&'static str> {
        let text = self.response.to_lowercase();
        let contains_any = |words: &[&str]| words.iter().any(|word| text.contains(word));
        let (url, body) = (
            "http://hit.invalid/".parse().ok()?,
            text.clone().into_bytes(),
        );
        let as_page = Response {
            url,
            status: 200,
            headers: http::HeaderMap::new(),
            body,
            complete: true,
        };
        if contains_any(&["rate limit", "too many requests"]) {
            Some("the site's rate limit answered")
        } else if self.rejected_injection_status() == Some(403)
            && contains_any(&[
                "blocked",
                "firewall",
                "access denied",
                "mod_security",
                "modsecurity",
            ])
        {
            Some("a firewall's block page answered")
        } else {
            blocks::reason(&as_page)
        }
    }

    /// Returns the HTTP status if the finding claims an injection although the request was
    /// rejected.
    pub fn rejected_injection_status(&self) -> Option<u16> {
        let status = self
            .response
            .strip_prefix("HTTP/")?
            .split_whitespace()
            .nth(1)?
            .parse()
            .ok()?;
        let is_injection = self
            .tags
            .iter()
            .any(|tag| INJECTION_TAGS.contains(&tag.as_str()));
        (is_injection && matches!(status, 403 | 406 | 418 | 429 | 451 | 503)).then_some(status)
    }
}

const INJECTION_TAGS: [&str; 9] = [
    "sqli",
    "xss",
    "rce",
    "lfi",
    "rfi",
    "ssti",
    "ssrf",
    "xxe",
    "injection",
];
