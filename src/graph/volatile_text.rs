//! Distinguishes a real change in a text from a new date, time or request id inside it.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::model::Attribute;
use crate::model::text::pattern;

/// Returns whether two values of an attribute are the same, apart from their volatile parts.
pub(super) fn is_equivalent(name: &str, one: &Value, other: &Value) -> bool {
    let has_same_software = || {
        SOFTWARE_HEADERS
            .iter()
            .all(|header| one.get(header) == other.get(header))
    };
    one == other
        || (FREE_TEXT.iter().any(|free| free.as_str() == name)
            && has_same_software()
            && strip_volatile(one) == strip_volatile(other))
}

/// Returns a value's text without its dates, times, nonces and ids.
fn strip_volatile(value: &Value) -> String {
    static DATE_OR_TIME: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?ix) \d{4}-\d\d-\d\dT? | \b\d\d?[./]\d\d?[./]\d{4}\b | \d\d?:\d\d(:\d\d(\.\d+)?)?(\x20?[ap]m\b)?
            | \b(mon|tue|wed|thu|fri|sat|sun)(day|sday|nesday|rsday|urday)?\b
            | (\b\d\d?\x20)?\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\x20+(\d\d?,?\x20)?\d{1,4}\b",
        )
    });
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"nonce-[\w+/=-]+|[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}|[[:alnum:]]{8,}",
        )
    });
    // Product models are a word and then a number, such as `FortiGate100F` or `Windows2012R2`.
    static MODEL: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^[A-Za-z]{2,}\d{1,5}([A-Za-z]{1,3}\d?)?$"));
    let text = value.to_string();
    let without_dates = DATE_OR_TIME.replace_all(&text, "");
    let without_ids = TOKEN.replace_all(&without_dates, |token: &regex::Captures<'_>| {
        let token = &token[0];
        let has_digits = token.bytes().filter(u8::is_ascii_digit).count() >= 3;
        let is_model = MODEL.is_match(token) && !token.bytes().all(|byte| byte.is_ascii_hexdigit());
        let is_id = token.starts_with("nonce-") || (has_digits && !is_model);
        if is_id {
            String::new()
        } else {
            token.to_owned()
        }
    });
    without_ids.into_owned()
}

/// In these headers a date or a hash is a software version, so a change to it counts.
const SOFTWARE_HEADERS: [&str; 2] = ["server", "x-powered-by"];
const FREE_TEXT: [Attribute; 5] = [
    Attribute::Title,
    Attribute::Banner,
    Attribute::Headers,
    Attribute::RedirectsTo,
    Attribute::Evidence,
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_and_ids_are_not_change_but_versions_are() {
        let same = |one: &str, other: &str| is_equivalent("banner", &one.into(), &other.into());
        assert!(same(
            "220 mx ready Mon, 7 Dec 2026 09:15:02 +0000",
            "220 mx ready Tue, 12 Jan 2027 23:01:44 +0000"
        ));
        assert!(same(
            "Status 2026-12-07T09:15:02Z",
            "Status 2027-01-12T23:01:44Z"
        ));
        assert!(same(
            "Error, request 9f86d081884c7d65",
            "Error, request 2c26b46b68ffc68f"
        ));
        assert!(same(
            "script-src 'nonce-r4Nd+mA='",
            "script-src 'nonce-zzzzQQ=='"
        ));
        assert!(!same("SSH-2.0-OpenSSH_9.2p1", "SSH-2.0-OpenSSH_9.6p1"));
        assert!(!same("Shop", "Maintenance"));
        assert!(!same("FortiGate100F", "FortiGate200F") && !same("Exchange2016", "Exchange2019"));
        let server =
            |release: &str| serde_json::json!({ "server": format!("MinIO/RELEASE.{release}") });
        assert!(!is_equivalent(
            "headers",
            &server("2021-04-22"),
            &server("2026-01-20")
        ));
    }
}
