//! Recognises the technologies behind a site.
//!
//! Fingerprints are data, in Wappalyzer's file format. `rule` parses one fingerprint, and
//! [`Fingerprints`] matches all of them against pages and scripts.

mod rule;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::rule::{FingerprintRule, Pattern};
use super::headers::cookies;
use super::html::Page;
use crate::model::text::{clean, glob_matches};
use crate::net::http::Response;

/// A set of fingerprint rules, keyed by the name of their technology.
#[derive(Clone, Debug, Default)]
pub struct Fingerprints(BTreeMap<String, Arc<FingerprintRule>>);

/// A technology that was recognised on a site.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Technology {
    pub name: String,
    pub version: Option<String>,
    pub cpe: Option<String>,
    /// The name of its package in the npm registry.
    pub npm: Option<String>,
    pub category: Option<String>,
    /// Where the version was read or, if there is none, where the technology was recognised.
    pub seen_in: SeenIn,
}

crate::model::vocabulary! {
    /// Where a technology was seen, ordered from the weakest evidence to the strongest. Only
    /// `script` is the served code itself.
    pub enum SeenIn { Implied, Header, Page, ScriptUrl, Script }
}

impl Fingerprints {
    /// Returns the rules in `data/technologies.json`.
    pub fn built_in() -> &'static Self {
        static BUILT_IN: LazyLock<Fingerprints> = LazyLock::new(|| {
            let mut rules = Fingerprints::default();
            rules
                .add(include_str!("../../../data/technologies.json"))
                .map(|()| rules)
                .unwrap_or_default()
        });
        &BUILT_IN
    }

    /// Adds the rules of a JSON file. Each replaces any existing rule with the same name.
    pub fn add(&mut self, json: &str) -> Result<(), serde_json::Error> {
        let file: serde_json::Map<String, Value> =
            serde_json::from_str(json.trim_start_matches('\u{feff}'))?;
        let rules = ["technologies", "apps"]
            .iter()
            .find_map(|key| file.get(*key)?.as_object())
            .unwrap_or(&file);
        let named = rules.iter().filter(|(_, fields)| fields.is_object());
        self.0.extend(
            named.map(|(name, fields)| (clean(name, 100), Arc::new(FingerprintRule::read(fields)))),
        );
        Ok(())
    }

    /// Returns the technologies that a response reveals and those that they imply, sorted by name.
    pub fn recognise(&self, response: &Response, page: &Page) -> Vec<Technology> {
        let cookies: Vec<(String, String)> = cookies(response).collect();
        let markup = response
            .body
            .get(..MAX_MARKUP_BYTES)
            .unwrap_or(&response.body);
        let recognised = self.0.iter().filter_map(|(name, rule)| {
            let mut matches = Matches::default();
            for pattern in &rule.html {
                matches.test(pattern, [markup], SeenIn::Page);
            }
            for pattern in &rule.url {
                matches.test(pattern, [response.url.as_str()], SeenIn::Page);
            }
            for (header, pattern) in &rule.headers {
                matches.test(pattern, response.headers.get_all(header), SeenIn::Header);
            }
            for (patterns, pairs, seen_in) in [
                (&rule.cookies, &cookies, SeenIn::Header),
                (&rule.meta, &page.meta, SeenIn::Page),
            ] {
                for (wanted, pattern) in patterns {
                    let named = pairs.iter().filter(|(name, _)| {
                        name.eq_ignore_ascii_case(wanted) || glob_matches(wanted, name)
                    });
                    matches.test(pattern, named.map(|(_, value)| value), seen_in);
                }
            }
            for pattern in &rule.script_src {
                matches.test(
                    pattern,
                    page.scripts.iter().take(100).map(url::Url::as_str),
                    SeenIn::ScriptUrl,
                );
            }
            matches.into_technology(name, rule)
        });
        self.combine(recognised.collect())
    }

    /// Returns the technologies that a script's URL and code reveal, without those that they imply.
    pub fn recognise_script(&self, url: &str, code: &str) -> Vec<Technology> {
        let recognised = self.0.iter().filter_map(|(name, rule)| {
            let mut matches = Matches::default();
            for pattern in &rule.script_src {
                matches.test(pattern, [url], SeenIn::ScriptUrl);
            }
            for pattern in &rule.scripts {
                matches.test(pattern, [code], SeenIn::Script);
            }
            matches.into_technology(name, rule)
        });
        recognised.collect()
    }

    /// Keeps the best evidence for each technology, adds the implied ones, and drops those that a
    /// rule's `requires` or `excludes` rules out.
    pub fn combine(&self, mut recognised: Vec<Technology>) -> Vec<Technology> {
        recognised.sort_by_key(|technology| {
            (
                technology.version.is_some(),
                technology.seen_in,
                technology.version.clone(),
            )
        });
        let mut all: BTreeMap<String, Technology> = recognised
            .into_iter()
            .map(|found| (found.name.clone(), found))
            .collect();
        let mut unexplored: Vec<String> = all.keys().cloned().collect();
        while let Some(name) = unexplored.pop() {
            let implied = self.0.get(&name).into_iter().flat_map(|rule| &rule.implies);
            let confident = implied.filter(|pattern| pattern.confidence >= MIN_CONFIDENCE);
            for (name, rule) in
                confident.filter_map(|pattern| self.0.get_key_value(&pattern.source))
            {
                all.entry(name.clone()).or_insert_with(|| {
                    unexplored.push(name.clone());
                    Technology::new(name, rule, None, SeenIn::Implied)
                });
            }
        }
        let rules: Vec<(&String, &Arc<FingerprintRule>)> = all
            .keys()
            .filter_map(|name| self.0.get_key_value(name))
            .collect();
        let unmet = rules.iter().filter(|(_, rule)| {
            !rule
                .requires
                .iter()
                .all(|needed| all.contains_key(&needed.source))
        });
        let excluded = rules
            .iter()
            .flat_map(|(_, rule)| &rule.excludes)
            .map(|excluded| &excluded.source);
        let dropped: Vec<&String> = unmet.map(|(name, _)| *name).chain(excluded).collect();
        all.into_values()
            .filter(|technology| !dropped.contains(&&technology.name))
            .collect()
    }
}

impl Technology {
    /// Returns whether the technology is a CDN or WAF in front of the site's own server.
    pub fn is_edge(&self) -> bool {
        matches!(self.category.as_deref(), Some("cdn" | "waf")) && self.seen_in == SeenIn::Header
    }

    fn new(name: &str, rule: &FingerprintRule, version: Option<String>, seen_in: SeenIn) -> Self {
        let (cpe, npm, category) = (rule.cpe.clone(), rule.npm.clone(), rule.category.clone());
        Self {
            name: name.to_owned(),
            version,
            cpe,
            npm,
            category,
            seen_in,
        }
    }
}

/// The matches of one rule's patterns so far.
#[derive(Default)]
struct Matches {
    confidence: u32,
    /// The strongest match: whether it has a version, where it was seen, and the version.
    best: Option<(bool, SeenIn, Option<String>)>,
}

impl Matches {
    fn test(
        &mut self,
        pattern: &Pattern,
        texts: impl IntoIterator<Item = impl AsRef<[u8]>>,
        seen_in: SeenIn,
    ) {
        let Some(version) = texts
            .into_iter()
            .filter_map(|text| pattern.find(text.as_ref()))
            .max()
        else {
            return;
        };
        self.confidence += pattern.confidence;
        self.best = self
            .best
            .take()
            .max(Some((version.is_some(), seen_in, version)));
    }

    fn into_technology(self, name: &str, rule: &FingerprintRule) -> Option<Technology> {
        let (_, seen_in, version) = self.best.filter(|_| self.confidence >= MIN_CONFIDENCE)?;
        Some(Technology::new(name, rule, version, seen_in))
    }
}

const MAX_MARKUP_BYTES: usize = 256 * 1024;
/// The confidence that the matching patterns of a rule must add up to.
const MIN_CONFIDENCE: u32 = 50;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_pattern_compiles() {
        let rules = &Fingerprints::built_in().0;
        assert!(rules.len() >= 200);
        for (name, rule) in rules {
            let keyed = [&rule.headers, &rule.cookies, &rule.meta]
                .into_iter()
                .flatten()
                .map(|(_, pattern)| pattern);
            let mut patterns = keyed
                .chain(&rule.html)
                .chain(&rule.script_src)
                .chain(&rule.scripts);
            assert!(patterns.all(|pattern| pattern.regex().is_some()), "{name}");
        }
    }

    #[test]
    fn headers_and_markup_give_names_versions_and_what_they_imply() {
        let body = r#"<meta name="generator" content="WordPress 6.4.2"><p>We moved from Drupal and Apache.</p>"#;
        let response = Response::made_up(
            "https://acme.test",
            200,
            &[("server", "nginx/1.22.1")],
            body,
        );
        let found = Fingerprints::built_in().recognise(&response, &Page::read(&response));
        let version = |name: &str| {
            found
                .iter()
                .find(|technology| technology.name == name)
                .map(|found| found.version.as_deref())
        };
        assert_eq!(
            [version("nginx"), version("WordPress"), version("PHP")],
            [Some(Some("1.22.1")), Some(Some("6.4.2")), Some(None)]
        );
        assert_eq!(version("Drupal"), None);
    }

    #[test]
    fn a_scripts_code_outweighs_its_name() {
        let found = Fingerprints::built_in()
            .recognise_script("/jquery-3.7.1.min.js", "/*! jQuery v1.12.4 */");
        let [jquery] = found.as_slice() else {
            panic!("{found:?}")
        };
        assert_eq!(
            (
                jquery.version.as_deref(),
                jquery.npm.as_deref(),
                jquery.seen_in
            ),
            (Some("1.12.4"), Some("jquery"), SeenIn::Script)
        );
    }

    #[test]
    fn a_file_in_any_of_the_formats_forms_loads() {
        let rules = r#"{
            "Kiln": {"cats": [1], "html": "kiln-(pro)?\\;version:\\1?Pro:Free", "implies": "Clay\\;confidence:75", "js": {"k": ""}},
            "Clay": {"headers": {"X-Clay": "(?<=v)1"}, "dom": ["a"]},
            "Glaze": {"meta": {"generator": ["other", "Glaze (\\d+)\\;version:v\\1"]}, "requires": "Kiln"},
            "Hunch": {"html": ["kiln\\;confidence:25"]},
            "Orphan": {"html": "kiln", "requires": ["Hunch"]}}"#;
        let body = "<meta name=generator content='Glaze 7'>kiln-pro";
        let response = Response::made_up("https://acme.test", 200, &[("x-clay", "v1")], body);
        for file in [
            rules.to_owned(),
            format!(r#"{{"technologies":{rules}}}"#),
            format!(r#"{{"$schema":"","apps":{rules}}}"#),
        ] {
            let mut fingerprints = Fingerprints::default();
            fingerprints.add(&file).unwrap();
            let found = fingerprints.recognise(&response, &Page::read(&response));
            let found: Vec<_> = found
                .iter()
                .map(|found| (found.name.as_str(), found.version.as_deref()))
                .collect();
            assert_eq!(
                found,
                [("Clay", None), ("Glaze", Some("v7")), ("Kiln", Some("Pro"))]
            );
        }
    }
}
