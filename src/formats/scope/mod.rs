//! Reads a scope from the files that bug bounty programmes and proxies export.
//!
//! [`read`] detects the format. `burp` parses Burp Suite's JSON, `programme` a platform's JSON and
//! `table` CSV, and each adds to one [`ScopeFile`]. An exclusion that cannot be parsed is never
//! dropped silently: it goes into [`ScopeFile::unread`].

mod burp;
mod programme;
mod table;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::model::json::{RECORD, check_size};
use crate::model::text::{clean, pattern};
use crate::model::{DomainName, Host};
use crate::scope::{Entry, EntryError, Grant, Rules, WEB_PORTS, list};

/// The entries of a scope file, and whatever in it could not be converted.
#[derive(Debug, Default)]
pub struct ScopeFile {
    pub format: &'static str,
    pub add: Vec<Entry>,
    pub exclude: Vec<Entry>,
    /// In-scope targets that no entry can express, each with the reason.
    pub skipped: Vec<String>,
    /// Exclusions that no entry can express, each with the reason.
    pub unread: Vec<String>,
    /// Rules in prose, which a person must apply.
    pub notes: Vec<String>,
}

/// Whether the start of a file looks like a programme's or Burp's scope.
pub fn is_scope(head: &str) -> bool {
    static MARKERS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#""(?:inScope|in_scope|out_of_scope)"\s*:|"tier"\s*:\s*\{|"scope"\s*:\s*\{\s*"(?:advanced_mode|exclude|include)"|(?i)eligible.for.submission"#,
        )
    });
    MARKERS.is_match(head)
}

/// Parses a scope file of any supported format, or a plain list of entries.
pub fn read(text: &str) -> Result<ScopeFile, EntryError> {
    let text = text.trim_start_matches('\u{feff}');
    let mut file = ScopeFile::default();
    let json = text
        .trim_start_matches("```json")
        .trim_end()
        .trim_matches('`');
    if json
        .trim_start_matches(|c: char| c == '[' || c.is_whitespace())
        .starts_with('{')
    {
        check_size(json.as_bytes(), RECORD)
            .map_err(|error| EntryError::Invalid(error.to_string()))?;
        let document: Value = serde_json::from_str(json).map_err(|error| {
            EntryError::Invalid(format!("line {}: the JSON is broken", error.line()))
        })?;
        match document
            .pointer("/target/scope")
            .or_else(|| document.get("scope").filter(|scope| scope.is_object()))
        {
            Some(scope) => burp::read(scope, &mut file),
            None => programme::read(&document, &mut file),
        }
        .map_err(EntryError::Invalid)?;
    } else if !table::read(text, &mut file).map_err(EntryError::Invalid)? {
        file.format = "list";
        file.add = list::parse(text)?;
        file.notes = list::titles(text);
    }
    file.widen_excluded_sites();
    for entries in [&mut file.add, &mut file.exclude] {
        let mut seen = HashSet::new();
        entries.retain(|entry| seen.insert(entry.clone()));
    }
    Ok(file)
}

impl ScopeFile {
    /// Fails if any exclusion could not be parsed.
    pub fn check_exclusions_parsed(&self) -> Result<(), EntryError> {
        let shown = self
            .unread
            .iter()
            .take(20)
            .map(|why| format!("\n  {why}"))
            .collect::<String>();
        match self.unread.len() {
            0 => Ok(()),
            count => Err(EntryError::Invalid(format!(
                "nothing was changed, since {count} of the exclusions cannot be read:{shown}\n"
            ))),
        }
    }

    pub(crate) fn add_inclusion(&mut self, location: &str, parsed: Result<Entry, String>) {
        match parsed.and_then(|entry| {
            entry
                .check_includable()
                .map(|()| entry)
                .map_err(|error| error.to_string())
        }) {
            Ok(entry) => self.add.push(entry),
            Err(why) => self.skipped.push(format!("{location}: {why}")),
        }
    }

    pub(crate) fn add_exclusion(&mut self, location: &str, parsed: Result<Entry, String>) {
        match parsed {
            Ok(entry) => self.exclude.push(entry),
            Err(why) => self.unread.push(format!("{location}: {why}")),
        }
    }

    /// Adds a programme's target, which may name several hosts. `kind` is the programme's asset
    /// type.
    fn include_target(&mut self, location: &str, text: &str, kind: &str) {
        match entries(text) {
            // A mobile app's id looks like a domain, so the asset type is tested first.
            _ if is_non_network_asset(kind) => self.skip_for_its_kind(location, text, kind),
            Ok(entries) => {
                for entry in entries {
                    self.add_inclusion(location, Ok(entry));
                }
            }
            Err(why) => self.add_inclusion(location, Err(why)),
        }
    }

    /// Excludes everything that any field of a target names. A field in prose is ignored only if
    /// every host in it is already excluded by another field.
    fn exclude_target(&mut self, location: &str, identifiers: &[String], kind: &str) {
        let read: Vec<Entry> = identifiers
            .iter()
            .flat_map(|text| entries(text))
            .flatten()
            .collect();
        let is_covered = |word: &str| {
            let named = entries(word).unwrap_or_default();
            !named.is_empty()
                && named
                    .iter()
                    .all(|entry| read.iter().any(|known| covers(known, entry)))
        };
        let names_more =
            |text: &&String| entries(text).is_err() && !host_like_words(text).all(is_covered);
        let unread = if read.is_empty() {
            identifiers.first()
        } else {
            identifiers.iter().find(names_more)
        };
        match unread
            .map(String::as_str)
            .or(identifiers.is_empty().then_some(""))
        {
            Some(text) if is_non_network_asset(kind) => {
                self.skip_for_its_kind(location, text, kind)
            }
            Some(text) => self
                .unread
                .extend(entries(text).err().map(|why| format!("{location}: {why}"))),
            None => {}
        }
        self.exclude.extend(read);
    }

    fn skip_for_its_kind(&mut self, location: &str, text: &str, kind: &str) {
        let (text, kind) = (clean(text, 80), clean(&kind.to_lowercase(), 40));
        self.skipped
            .push(format!("{location}: `{text}` is of the type {kind}"));
    }

    /// Widens the exclusion of a whole site to its host. A programme that excludes a site means the
    /// host, while a wildcard here would still admit the host's other ports.
    ///
    /// Excluding a host also excludes its subdomains. The exclusion therefore stays as it is if
    /// nothing admits the host's other ports, and the host or a subdomain is in scope.
    fn widen_excluded_sites(&mut self) {
        let mut rules = Rules::default();
        for entry in &self.add {
            rules.approve(Grant {
                entry: entry.clone(),
                by_operator: true,
            });
        }
        let at_or_above: HashSet<Host> = self
            .add
            .iter()
            .filter_map(Entry::root)
            .flat_map(DomainName::lineage)
            .map(Host::Name)
            .collect();
        for exclusion in &mut self.exclude {
            let Entry::Url { site, prefix } = exclusion else {
                continue;
            };
            let is_whole_site = prefix == "/" && WEB_PORTS.contains(&site.port);
            let has_other_ports = rules.check_host_port(&site.host, 1).is_ok();
            if is_whole_site && (has_other_ports || !at_or_above.contains(&site.host)) {
                *exclusion = Entry::Host(site.host.clone());
            }
        }
    }

    /// Keeps a text as a note if it seems to state a restriction, such as a rate limit.
    fn note_restrictions(&mut self, location: &str, text: &str) {
        static RESTRICTIONS: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r"(?i)\brate\b|requests? ?(per|/|a )|\brps\b|automat|scanner|header|user.agent|out.of.scope|except|exclud|do not|don't",
            )
        });
        if RESTRICTIONS.is_match(text) {
            self.notes.push(format!("{location}: {}", clean(text, 400)));
        }
    }
}

/// Parses a field into entries. Every word must be an entry, so that "all but a.acme.com" is never
/// read as that name.
fn entries(text: &str) -> Result<Vec<Entry>, String> {
    let words = text
        .split(|c: char| c.is_whitespace() || ",;|".contains(c))
        .filter(|word| !word.is_empty());
    let is_org = text.trim_start().to_lowercase().starts_with("org:");
    let read = if is_org {
        list::parse(text).ok()
    } else {
        words.map(|word| list::parse(word).ok()?.pop()).collect()
    };
    read.filter(|entries: &Vec<Entry>| !entries.is_empty())
        .ok_or_else(|| {
            format!(
                "`{}` is not a name, wildcard, URL, address or range",
                clean(text, 120)
            )
        })
}

/// Returns the words of a text that look like a host, a wildcard or a URL.
fn host_like_words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| c.is_whitespace() || ",;|()[]<>\"'`".contains(c));
    words
        .map(|word| word.trim_end_matches(['.', ':']))
        .filter(|word| {
            let has_ending = word
                .split('.')
                .skip(1)
                .any(|label| label.len() > 1 && label.starts_with(char::is_alphabetic));
            has_ending || word.matches('.').count() >= 3 || (word.contains('*') && word.len() > 1)
        })
}

/// Whether excluding `known` also excludes `named`. A whole site counts as its host.
fn covers(known: &Entry, named: &Entry) -> bool {
    let is_whole = |entry: &Entry| {
        matches!(entry, Entry::Host(_))
            || matches!(entry, Entry::Url { prefix, .. } if prefix == "/")
    };
    known == named || (is_whole(known) && known.host() == named.host())
}

fn is_non_network_asset(kind: &str) -> bool {
    kind.to_lowercase()
        .split(|c: char| !c.is_alphanumeric())
        .any(|word| NON_NETWORK_TYPES.contains(&word))
}

const NON_NETWORK_TYPES: [&str; 14] = [
    "mobile",
    "device",
    "play",
    "store",
    "apk",
    "ipa",
    "android",
    "ios",
    "testflight",
    "hardware",
    "iot",
    "executables",
    "source",
    "contract",
];
