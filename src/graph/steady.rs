//! Tells a real change of a text from a new date, time or request id in it.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::model::Attributes;
use crate::model::text::pattern;

/// Whether two values of an attribute say the same.
pub(super) fn is_same(name: &str, one: &Value, other: &Value) -> bool {
    one == other || (FREE_TEXT.contains(&name) && steady(one) == steady(other))
}

/// Keeps the old wording of what only seems new, so that it costs no row.
pub(super) fn settle(new: &mut Attributes, old: &Attributes) {
    for (name, value) in new {
        if let Some(known) = old.get(name).filter(|known| *known != value && is_same(name, known, value)) {
            *value = known.clone();
        }
    }
}

fn steady(value: &Value) -> String {
    static MOMENT: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?ix) \d{4}-\d\d-\d\dT? | \b\d\d?[./]\d\d?[./]\d{4}\b | \d\d?:\d\d(:\d\d(\.\d+)?)?(\x20?[ap]m\b)?
            | \b(mon|tue|wed|thu|fri|sat|sun)(day|sday|nesday|rsday|urday)?\b
            | (\b\d\d?\x20)?\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\x20+(\d\d?,?\x20)?\d{1,4}\b",
        )
    });
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"nonce-[\w+/=-]+|[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}|[[:alnum:]]{8,}")
    });
    let text = value.to_string();
    let timeless = MOMENT.replace_all(&text, "");
    let without_ids = TOKEN.replace_all(&timeless, |token: &regex::Captures<'_>| {
        let token = &token[0];
        let is_id = token.starts_with("nonce-") || token.bytes().filter(u8::is_ascii_digit).count() >= 3;
        if is_id { String::new() } else { token.to_owned() }
    });
    without_ids.into_owned()
}

const FREE_TEXT: [&str; 5] = ["title", "banner", "headers", "redirects_to", "evidence"];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_and_ids_are_not_change_but_versions_are() {
        let same = |one: &str, other: &str| is_same("banner", &one.into(), &other.into());
        assert!(same("220 mx ready Mon, 7 Dec 2026 09:15:02 +0000", "220 mx ready Tue, 12 Jan 2027 23:01:44 +0000"));
        assert!(same("Status 2026-12-07T09:15:02Z", "Status 2027-01-12T23:01:44Z"));
        assert!(same("Error, request 9f86d081884c7d65", "Error, request 2c26b46b68ffc68f"));
        assert!(same("script-src 'nonce-r4Nd+mA='", "script-src 'nonce-zzzzQQ=='"));
        assert!(!same("SSH-2.0-OpenSSH_9.2p1", "SSH-2.0-OpenSSH_9.6p1"));
        assert!(!same("Shop", "Maintenance"));
    }
}
