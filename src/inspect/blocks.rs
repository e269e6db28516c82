//! Answers that are not the site's own: challenges, firewall blocks and rate limits.

use crate::net::http::Response;

/// Why this answer says nothing of the path that was asked for, if that is so.
pub fn reason(response: &Response) -> Option<&'static str> {
    if response.status == 429 {
        return Some("the site's rate limit answered");
    }
    if response.header("cf-mitigated").is_some() || response.header("x-amzn-waf-action").is_some() {
        return Some("a challenge page answered");
    }
    if matches!(response.status, 502..=504 | 520..=530) {
        return Some("the site was unavailable");
    }
    let head = String::from_utf8_lossy(response.body.get(..8192).unwrap_or(&response.body)).to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| head.contains(phrase));
    if says(&CHALLENGES) {
        return Some("a challenge page answered");
    }
    (response.status >= 400 && says(&REFUSALS)).then_some("a firewall's block page answered")
}

/// These count under any status.
const CHALLENGES: [&str; 5] = [
    "<title>just a moment...</title>",
    "cf-browser-verification",
    "incapsula incident id",
    "captcha-delivery.com",
    "the requested url was rejected. please consult with your administrator",
];

const REFUSALS: [&str; 8] = [
    "attention required! | cloudflare",
    "errors.edgesuite.net",
    "errors&#46;edgesuite&#46;net",
    "sucuri website firewall",
    "request blocked",
    "mod_security",
    "too many requests",
    "rate limit",
];
