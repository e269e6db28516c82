//! Parses one technology fingerprint from Wappalyzer's file format.

use std::sync::OnceLock;

use regex::bytes::{Captures, Regex, RegexBuilder};
use serde_json::Value;

use crate::model::text::clean;

/// The patterns and metadata of one technology. Fields that need a browser, such as `js` and `dom`,
/// are ignored, and so is any field of the wrong type.
#[derive(Debug)]
pub(super) struct FingerprintRule {
    pub(super) headers: Vec<(String, Pattern)>,
    pub(super) cookies: Vec<(String, Pattern)>,
    pub(super) meta: Vec<(String, Pattern)>,
    pub(super) html: Vec<Pattern>,
    pub(super) url: Vec<Pattern>,
    pub(super) script_src: Vec<Pattern>,
    pub(super) scripts: Vec<Pattern>,
    pub(super) implies: Vec<Pattern>,
    pub(super) requires: Vec<Pattern>,
    pub(super) excludes: Vec<Pattern>,
    pub(super) category: Option<String>,
    pub(super) cpe: Option<String>,
    pub(super) npm: Option<String>,
}

/// A pattern of the form `regex\;version:\1\;confidence:50`. The regex is compiled on first use,
/// and one that does not compile never matches.
#[derive(Debug)]
pub(super) struct Pattern {
    pub(super) source: String,
    pub(super) confidence: u32,
    version: String,
    compiled: OnceLock<Option<Regex>>,
}

impl FingerprintRule {
    pub(super) fn read(fields: &Value) -> Self {
        let keyed = |name: &str| {
            let entries = fields[name].as_object().into_iter().flatten();
            entries
                .flat_map(|(key, value)| {
                    patterns(value)
                        .into_iter()
                        .map(|pattern| (key.clone(), pattern))
                })
                .collect()
        };
        let text = |name: &str| fields[name].as_str().map(|text| clean(text, 200));
        let numbered = fields["cats"]
            .as_array()
            .into_iter()
            .flatten()
            .find_map(|number| {
                let number = number.as_u64().or_else(|| number.as_str()?.parse().ok())?;
                CATEGORIES
                    .iter()
                    .find(|(known, _)| *known == number)
                    .map(|(_, name)| (*name).to_owned())
            });
        Self {
            headers: keyed("headers"),
            cookies: keyed("cookies"),
            meta: keyed("meta"),
            html: patterns(&fields["html"]),
            url: patterns(&fields["url"]),
            // Older files call this field `script`.
            script_src: ["scriptSrc", "script"]
                .iter()
                .flat_map(|name| patterns(&fields[name]))
                .collect(),
            scripts: patterns(&fields["scripts"]),
            implies: patterns(&fields["implies"]),
            requires: patterns(&fields["requires"]),
            excludes: patterns(&fields["excludes"]),
            category: text("category").or(numbered),
            cpe: text("cpe"),
            npm: text("npm"),
        }
    }
}

impl Pattern {
    /// Returns `None` if the pattern does not match, and otherwise the version that it captured, if
    /// any.
    pub(super) fn find(&self, text: &[u8]) -> Option<Option<String>> {
        let found = self
            .regex()
            .filter(|regex| regex.is_match(text))?
            .captures(text)?;
        // `\1?a:b` is `a` where the group matched, and `b` where it did not.
        let template = match self
            .version
            .split_once('?')
            .and_then(|(test, rest)| Some((test, rest.split_once(':')?)))
        {
            Some((test, (_, otherwise))) if fill_template(test, &found).is_empty() => otherwise,
            Some((_, (then, _))) => then,
            None => &self.version,
        };
        Some(
            Some(clean(&fill_template(template, &found), 40)).filter(|version| !version.is_empty()),
        )
    }

    pub(super) fn regex(&self) -> Option<&Regex> {
        let build = || {
            RegexBuilder::new(&self.source)
                .case_insensitive(true)
                .unicode(false)
                .build()
                .ok()
        };
        self.compiled.get_or_init(build).as_ref()
    }

    fn read(text: &str) -> Self {
        let tag = |name: &str| {
            text.split(r"\;")
                .skip(1)
                .find_map(|tag| tag.strip_prefix(name))
        };
        Self {
            source: text.split(r"\;").next().unwrap_or_default().to_owned(),
            confidence: tag("confidence:")
                .and_then(|number| number.parse().ok())
                .unwrap_or(100)
                .min(100),
            version: tag("version:").unwrap_or_default().to_owned(),
            compiled: OnceLock::new(),
        }
    }
}

/// Parses a field that holds either one pattern or a list of them.
fn patterns(field: &Value) -> Vec<Pattern> {
    let listed = field
        .as_array()
        .map_or(std::slice::from_ref(field), Vec::as_slice);
    listed
        .iter()
        .filter_map(Value::as_str)
        .map(Pattern::read)
        .collect()
}

/// Replaces `\1` to `\9` in a version template with the captured groups.
fn fill_template(template: &str, found: &Captures<'_>) -> String {
    (1..found.len().min(10)).fold(template.to_owned(), |text, group| {
        let matched = found
            .get(group)
            .map_or(&[][..], |matched| matched.as_bytes());
        text.replace(
            &format!(r"\{group}"),
            &String::from_utf8_lossy(matched.get(..80).unwrap_or(matched)),
        )
    })
}

/// Wappalyzer's category numbers, for the categories that the built-in rules name.
const CATEGORIES: [(u64, &str); 9] = [
    (1, "cms"),
    (6, "ecommerce"),
    (12, "javascript library"),
    (18, "framework"),
    (22, "web server"),
    (27, "language"),
    (31, "cdn"),
    (34, "database"),
    (59, "javascript library"),
];
