//! Finds and masks secrets in text. Every value that this module returns is already masked.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};
use serde_json::Value;

use super::text::data_lines;
use super::{Severity, sha256};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Secret {
    pub kind: &'static str,
    pub severity: Severity,
    pub masked: String,
    /// A short hash that distinguishes two secrets of one kind. It is too short to confirm a guess.
    pub mark: String,
}

struct SecretKind {
    id: &'static str,
    /// This is `None` for a kind that is masked but not reported.
    severity: Option<Severity>,
    pattern: Regex,
}

/// Returns the secrets in `text` that deserve a finding, each once. Placeholders and documented
/// examples are skipped.
pub fn find(text: &str) -> Vec<Secret> {
    let mut seen = HashSet::new();
    let mut found = Vec::new();
    for kind in KINDS.iter() {
        let Some(severity) = kind.severity else {
            continue;
        };
        let values = kind.ranges(text).filter_map(|range| text.get(range));
        let real = values.filter(|value| {
            !is_placeholder(value) && (kind.id != "named_secret" || is_random(value))
        });
        found.extend(
            real.filter(|value| seen.insert(*value))
                .take(MAX_PER_KIND)
                .map(|value| Secret {
                    kind: kind.id,
                    severity,
                    masked: redact(value),
                    mark: sha256(value.as_bytes()).chars().take(4).collect(),
                }),
        );
    }
    found
}

/// Masks everything that looks like a secret. Call it before truncating the text.
pub fn mask(text: &str) -> Cow<'_, str> {
    if text.len() < MIN_LENGTH {
        return text.into();
    }
    let mut ranges: Vec<Range<usize>> = KINDS.iter().flat_map(|kind| kind.ranges(text)).collect();
    if ranges.is_empty() {
        return text.into();
    }
    ranges.sort_by_key(|range| (range.start, std::cmp::Reverse(range.end)));
    let (mut masked, mut done) = (String::new(), 0);
    for range in ranges {
        if let Some(before) = text.get(done..range.start) {
            masked.push_str(before);
            masked.push_str(&redact(text.get(range.clone()).unwrap_or_default()));
        }
        done = done.max(range.end);
    }
    (masked + text.get(done..).unwrap_or_default()).into()
}

/// Masks every text in a value, at any depth.
pub fn mask_value(value: &mut Value) {
    match value {
        Value::String(text) => {
            if let Cow::Owned(masked) = mask(text) {
                *text = masked;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(mask_value),
        Value::Object(fields) => fields.values_mut().for_each(mask_value),
        _ => {}
    }
}

impl SecretKind {
    fn ranges<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Range<usize>> + 'a {
        // Almost no text holds a secret, and `is_match` allocates nothing.
        let hits = self
            .pattern
            .is_match(text.as_bytes())
            .then(|| self.pattern.captures_iter(text.as_bytes()));
        hits.into_iter()
            .flatten()
            .filter_map(|hit| hit.get(1).or(hit.get(0)))
            .map(|secret| secret.range())
    }
}

/// Masks a secret. A long one keeps its first four characters, which usually identify the issuer.
fn redact(value: &str) -> String {
    let shown = value
        .get(..4)
        .filter(|start| value.len() >= 20 && start.bytes().all(|byte| byte.is_ascii_graphic()));
    format!("{}********", shown.unwrap_or_default())
}

fn is_placeholder(value: &str) -> bool {
    let lower = value.to_lowercase();
    // A long random string contains a short word by chance, so only its start is examined.
    let start = lower.get(..80).unwrap_or(&lower);
    let variety = value.bytes().collect::<HashSet<u8>>().len();
    PLACEHOLDERS
        .split_whitespace()
        .any(|word| start.contains(word))
        || value.contains(['<', '{', '[', '*'])
        || value.starts_with(['$', '%'])
        || variety < (value.len() / 3).min(10)
}

/// Returns whether a value alternates between digits and other characters often enough to be a key.
/// Names, paths and phrases are assigned to fields called "secret" too.
fn is_random(value: &str) -> bool {
    let turns = value
        .as_bytes()
        .windows(2)
        .filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit());
    turns.count() >= 4
}

static KINDS: LazyLock<Vec<SecretKind>> = LazyLock::new(|| {
    let kind = |line: &'static str| {
        let (id, rest) = line.split_once(' ')?;
        let (severity, pattern) = rest.trim_start().split_once(' ')?;
        let pattern = RegexBuilder::new(pattern.trim_start())
            .unicode(false)
            .build()
            .ok()?;
        Some(SecretKind {
            id,
            severity: severity.parse().ok(),
            pattern,
        })
    };
    data_lines(TABLE).filter_map(kind).collect()
});

const TABLE: &str = include_str!("../../data/secrets.txt");
const PLACEHOLDERS: &str =
    "example sample placeholder changeme change_me change-me your dummy redacted replace insert
    xxxxx 00000000 12345678 abcdefg password passwd notreal fakekey mysecret";
const MIN_LENGTH: usize = 10;
const MAX_PER_KIND: usize = 10;

/// Generates random-looking text, so that no test contains a literal that looks like a key.
#[cfg(test)]
pub(crate) fn made_up(prefix: &str, alphabet: &str, length: usize) -> String {
    let picks = (0..length)
        .map(|index| usize::from(openssl::sha::sha256(format!("{prefix}{index}").as_bytes())[0]));
    prefix
        .chars()
        .chain(picks.map(|pick| char::from(alphabet.as_bytes()[pick % alphabet.len()])))
        .collect()
}

#[cfg(test)]
pub(crate) fn made_up_key() -> String {
    made_up("AKIA", "BCDFGHJKLMNPQRSTVWZ234567", 16)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const MIXED: &str = "bcdfghkmnpqrstvwzBCDFGHKMNPQRSTVWZ23456789";

    #[test]
    fn every_line_of_the_table_is_a_kind() {
        assert_eq!(KINDS.len(), data_lines(TABLE).count());
        assert!(KINDS.iter().filter(|kind| kind.severity.is_some()).count() >= 40);
        let masked_only = data_lines(TABLE)
            .filter(|line| line.split_whitespace().nth(1) == Some("mask"))
            .count();
        assert_eq!(
            KINDS.iter().filter(|kind| kind.severity.is_none()).count(),
            masked_only
        );
    }

    #[test]
    fn secrets_are_found_by_kind_and_leave_masked() {
        let cases = [
            ("aws_access_key", "id:'", made_up_key(), "'"),
            ("github_token", "t=\"", made_up("ghp_", MIXED, 36), "\""),
            ("stripe_live_key", "(", made_up("sk_live_", MIXED, 24), ")"),
            (
                "database_password",
                "postgres://app:",
                made_up("", MIXED, 14),
                "@db.internal/app",
            ),
            (
                "named_secret",
                "clientSecret: '",
                made_up("", "0123456789abcdef", 32),
                "'",
            ),
            (
                "private_key",
                concat!("-----BEGIN RSA PRIVATE", " KEY-----\\n"),
                made_up("", MIXED, 128),
                "\\n-----END",
            ),
        ];
        for (kind, before, secret, after) in cases {
            let text = format!("{before}{secret}{after}");
            let found = find(&text);
            assert_eq!(
                found.iter().map(|secret| secret.kind).collect::<Vec<_>>(),
                [kind]
            );
            assert!(
                !format!("{found:?} {}", mask(&text)).contains(&secret[4..]),
                "{kind}"
            );
        }
    }

    #[test]
    fn examples_and_public_keys_are_no_secrets() {
        let texts = [
            ["AKIA", "IOSFODNN7", "EXAMPLE"].concat(),
            format!("ghp_{}", "x".repeat(36)),
            made_up("pk_live_", MIXED, 24),
            made_up("AIza", MIXED, 35),
            "mysql://root:${DB_PASS}@db postgres://user:password@localhost".to_owned(),
            "clientSecret:'settings.oauth2.client_secret_label'".to_owned(),
            concat!("pem.startsWith('-----BEGIN PRIVATE", " KEY-----')").to_owned(),
        ];
        for text in texts {
            assert_eq!(find(&text), [], "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_key_never_survives_masking(before in "(.|token=|://a:){0,12}", after in ".{0,20}") {
            let key = made_up_key();
            let text = format!("{before} {key} {after}");
            prop_assert!(!mask(&text).contains(&key[4..]));
        }

        #[test]
        fn plain_words_are_left_alone(text in "[a-zé ,]{0,60}") {
            prop_assert_eq!(mask(&text), text.as_str());
        }
    }
}
