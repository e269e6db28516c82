//! Extracts host names from text, certificates and SPF records.

mod deprecated;

use std::sync::LazyLock;

use regex::Regex;

pub use self::deprecated::*;
use crate::model::DomainName;
use crate::model::text::pattern;

/// Returns everything in a script, header or page that looks like a host name. Each name is taken
/// whole, so `acme.com.evil.test` never yields `acme.com`. The caller must check the names against
/// the scope.
pub fn in_text(text: &str) -> impl Iterator<Item = DomainName> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i-u)%(?:25)*[0-9a-f]{2}|\\(?:u[0-9a-f]{4}|x[0-9a-f]{2}|[nrt])|[a-z0-9_-]+(?:\.[a-z0-9_-]+)+",
        )
    });
    let tokens = TOKEN.find_iter(text).map(|token| token.as_str());
    tokens
        .filter(|token| !token.starts_with(['%', '\\']))
        .filter_map(|token| DomainName::from_ascii(token.to_owned()))
}

/// Parses a name from a certificate or a certificate transparency log. For a wildcard, it returns
/// the parent domain and `true`.
pub fn from_certificate(text: &str) -> Option<(DomainName, bool)> {
    let (name, wildcard) = text
        .strip_prefix("*.")
        .map_or((text, false), |parent| (parent, true));
    // The URL parser drops tabs and line breaks, which would join two names into one.
    let name: DomainName = name
        .parse()
        .ok()
        .filter(|_| !name.contains(|c: char| c.is_control() || c == '%'))?;
    Some((name, wildcard))
}

/// Returns the domains that an SPF record refers to.
pub fn in_spf(record: &str) -> Vec<DomainName> {
    let mut terms = record.split_whitespace();
    if !terms
        .next()
        .is_some_and(|version| version.eq_ignore_ascii_case("v=spf1"))
    {
        return Vec::new();
    }
    let values = terms.filter_map(|term| term.split_once([':', '='])?.1.split('/').next());
    values
        .filter_map(|value| DomainName::from_ascii(value.to_owned()))
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn found(text: &str) -> Vec<String> {
        in_text(text).map(|name| name.to_string()).collect()
    }

    #[test]
    fn escapes_do_not_stick_to_names() {
        let script = r#"u="https:\u002f\u002fa.acme.test\/x";v='%2F%2FB.acme.test';w="\nc.acme.test.";x=1.5"#;
        assert_eq!(found(script), ["a.acme.test", "b.acme.test", "c.acme.test"]);
    }

    #[test]
    fn a_line_break_in_a_certificate_name_makes_no_name() {
        assert_eq!(from_certificate("a.acme.test\nb.acme.test"), None);
        assert_eq!(
            from_certificate("*.Dev.acme.test"),
            Some(("dev.acme.test".parse().unwrap(), true))
        );
    }

    #[test]
    fn spf_gives_its_domains_and_not_its_addresses_or_macros() {
        let names = in_spf(
            "v=spf1 ip4:192.0.2.0/24 a:out.acme.test/28 exists:%{i}.acme.test ~include:_spf.mail.test -all",
        );
        assert_eq!(
            names.iter().map(DomainName::as_str).collect::<Vec<_>>(),
            ["out.acme.test", "_spf.mail.test"]
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_name_is_found_whole_between_any_punctuation(before in "[ \"'(/@=,é]{1,3}", name in "[a-z]{1,9}(\\.[a-z]{2,5}){1,3}", after in "[ \"')/:,]") {
            prop_assert_eq!(found(&format!("{before}{name}{after}")), [name]);
        }
    }
}
