//! A fault that another tool reports.

use crate::inspect::blocks;
use crate::model::{Advisory, Severity};
use crate::net::http::Response;

#[derive(Clone, Debug)]
pub struct Hit {
    /// One of [`Self::TOOLS`]. It stands as the finding's check.
    pub tool: &'static str,
    /// The template or module.
    pub rule: String,
    /// Tells apart the hits of one rule at one place.
    pub matcher: String,
    pub name: Option<String>,
    pub remedy: Option<String>,
    pub severity: Severity,
    pub tags: Vec<String>,
    pub advisory: Option<Advisory>,
    /// The raw answer. It is only judged, and never stored.
    pub response: String,
}

impl Hit {
    pub const TOOLS: [&str; 2] = ["nuclei", "bbot"];

    /// Why the answer behind it is not the site's own, if it is not.
    pub fn objection(&self) -> Option<&'static str> {
        let text = self.response.to_lowercase();
        let says = |words: &[&str]| words.iter().any(|word| text.contains(word));
        let (url, body) = ("http://hit.invalid/".parse().ok()?, text.clone().into_bytes());
        let as_any_page = Response { url, status: 200, headers: http::HeaderMap::new(), body, complete: true };
        if says(&["rate limit", "too many requests"]) {
            Some("the site's rate limit answered")
        } else if self.refused_injection() == Some(403)
            && says(&["blocked", "firewall", "access denied", "mod_security", "modsecurity"])
        {
            Some("a firewall's block page answered")
        } else {
            blocks::reason(&as_any_page)
        }
    }

    /// The status, if it claims an injection although the request was turned away.
    pub fn refused_injection(&self) -> Option<u16> {
        let status = self.response.strip_prefix("HTTP/")?.split_whitespace().nth(1)?.parse().ok()?;
        let is_injection = self.tags.iter().any(|tag| INJECTIONS.contains(&tag.as_str()));
        (is_injection && matches!(status, 403 | 406 | 418 | 429 | 451 | 503)).then_some(status)
    }
}

const INJECTIONS: [&str; 9] = ["sqli", "xss", "rce", "lfi", "rfi", "ssti", "ssrf", "xxe", "injection"];
