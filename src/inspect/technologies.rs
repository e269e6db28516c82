//! Recognises the technologies behind a site. Fingerprints are data, in Wappalyzer's file format.

use std::collections::BTreeMap;
use std::sync::{LazyLock, OnceLock};

use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use super::headers::cookies;
use super::html::Page;
use crate::model::text::{clean, glob_matches};
use crate::net::http::Response;

/// Rules by the name of their technology.
#[derive(Debug, Default, Deserialize)]
pub struct Fingerprints(BTreeMap<String, Rule>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Technology {
    pub name: String,
    pub version: Option<String>,
    pub cpe: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    headers: BTreeMap<String, Pattern>,
    cookies: BTreeMap<String, Pattern>,
    meta: BTreeMap<String, Pattern>,
    html: Vec<Pattern>,
    script_src: Vec<Pattern>,
    implies: Vec<String>,
    cpe: Option<String>,
}

/// `regex\;version:\1`, compiled when it is first needed.
#[derive(Debug, Deserialize)]
#[serde(from = "String")]
struct Pattern {
    source: String,
    version_group: Option<usize>,
    compiled: OnceLock<Option<Regex>>,
}

impl Fingerprints {
    pub fn built_in() -> &'static Self {
        static BUILT_IN: LazyLock<Fingerprints> =
            LazyLock::new(|| serde_json::from_str(include_str!("../../data/technologies.json")).unwrap_or_default());
        &BUILT_IN
    }

    /// The technologies that an answer shows, and those that they imply, by name.
    pub fn recognise(&self, response: &Response, page: &Page) -> Vec<Technology> {
        let cookies: Vec<(String, String)> = cookies(response).collect();
        let markup = response.body.get(..MAX_MARKUP).unwrap_or(&response.body);
        let mut versions: BTreeMap<&str, Option<String>> = BTreeMap::new();
        for (name, rule) in &self.0 {
            let mut hits: Vec<Option<String>> = rule.html.iter().filter_map(|pattern| pattern.find(markup)).collect();
            for (header, pattern) in &rule.headers {
                hits.extend(response.headers.get_all(header).iter().filter_map(|value| pattern.find(value.as_bytes())));
            }
            for (patterns, pairs) in [(&rule.cookies, &cookies), (&rule.meta, &page.meta)] {
                for (wanted, pattern) in patterns {
                    let named = pairs
                        .iter()
                        .filter(|(name, _)| name.eq_ignore_ascii_case(wanted) || glob_matches(wanted, name));
                    hits.extend(named.filter_map(|(_, value)| pattern.find(value.as_bytes())));
                }
            }
            for pattern in &rule.script_src {
                hits.extend(
                    page.scripts.iter().take(100).filter_map(|script| pattern.find(script.as_str().as_bytes())),
                );
            }
            versions.extend(hits.into_iter().max().map(|version| (name.as_str(), version)));
        }
        let mut unexplored: Vec<&str> = versions.keys().copied().collect();
        while let Some(rule) = unexplored.pop().and_then(|name| self.0.get(name)) {
            for implied in rule.implies.iter().filter(|implied| self.0.contains_key(*implied)) {
                versions.entry(implied).or_insert_with(|| {
                    unexplored.push(implied);
                    None
                });
            }
        }
        let cpe = |name: &str| self.0.get(name)?.cpe.clone();
        versions
            .into_iter()
            .map(|(name, version)| Technology { name: name.to_owned(), version, cpe: cpe(name) })
            .collect()
    }
}

impl Pattern {
    /// On a match, the version that it shows, if any.
    fn find(&self, text: &[u8]) -> Option<Option<String>> {
        let found = self.regex()?.captures(text)?;
        let version = self.version_group.and_then(|group| found.get(group));
        Some(
            version
                .map(|version| clean(&String::from_utf8_lossy(version.as_bytes()), 40))
                .filter(|version| !version.is_empty()),
        )
    }

    fn regex(&self) -> Option<&Regex> {
        self.compiled
            .get_or_init(|| RegexBuilder::new(&self.source).case_insensitive(true).unicode(false).build().ok())
            .as_ref()
    }
}

impl From<String> for Pattern {
    fn from(text: String) -> Self {
        let mut parts = text.split(r"\;");
        let source = parts.next().unwrap_or_default().to_owned();
        let version_group = parts.find_map(|tag| tag.strip_prefix(r"version:\")?.get(..1)?.parse().ok());
        Self { source, version_group, compiled: OnceLock::new() }
    }
}

const MAX_MARKUP: usize = 256 * 1024;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_pattern_compiles() {
        let rules = &Fingerprints::built_in().0;
        assert!(rules.len() >= 200);
        for (name, rule) in rules {
            let keyed = [&rule.headers, &rule.cookies, &rule.meta].into_iter().flat_map(BTreeMap::values);
            assert!(keyed.chain(&rule.html).chain(&rule.script_src).all(|pattern| pattern.regex().is_some()), "{name}");
        }
    }

    #[test]
    fn headers_and_markup_give_names_versions_and_what_they_imply() {
        let body = r#"<meta name="generator" content="WordPress 6.4.2"><p>We moved from Drupal and Apache.</p>"#;
        let response = Response::made_up("https://acme.test", 200, &[("server", "nginx/1.22.1")], body);
        let found = Fingerprints::built_in().recognise(&response, &Page::read(&response));
        let version =
            |name: &str| found.iter().find(|technology| technology.name == name).map(|found| found.version.as_deref());
        assert_eq!(
            [version("nginx"), version("WordPress"), version("PHP")],
            [Some(Some("1.22.1")), Some(Some("6.4.2")), Some(None)]
        );
        assert_eq!(version("Drupal"), None);
    }
}
