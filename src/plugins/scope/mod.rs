//! Reads a scope from the files that programmes and proxies export. An exclusion that cannot be read is never dropped.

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

#[derive(Debug, Default)]
pub struct ScopeFile {
    pub format: &'static str,
    pub add: Vec<Entry>,
    pub exclude: Vec<Entry>,
    /// What is in scope there, and cannot be here.
    pub skipped: Vec<String>,
    /// Exclusions that no entry can stand for.
    pub unread: Vec<String>,
    /// Rules in words, for a person to apply.
    pub notes: Vec<String>,
}

/// Whether the beginning of a file shows it to be a programme's or Burp's scope.
pub fn is_scope(head: &str) -> bool {
    static SIGNS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#""(?:inScope|in_scope|out_of_scope)"\s*:|"tier"\s*:\s*\{|"scope"\s*:\s*\{\s*"(?:advanced_mode|exclude|include)"|(?i)eligible.for.submission"#,
        )
    });
    SIGNS.is_match(head)
}

pub fn read(text: &str) -> Result<ScopeFile, EntryError> {
    let text = text.trim_start_matches('\u{feff}');
    let mut file = ScopeFile::default();
    let json = text.trim_start_matches("```json").trim_end().trim_matches('`');
    if json.trim_start_matches(|c: char| c == '[' || c.is_whitespace()).starts_with('{') {
        check_size(json.as_bytes(), RECORD).map_err(|error| EntryError::Invalid(error.to_string()))?;
        let document: Value = serde_json::from_str(json)
            .map_err(|error| EntryError::Invalid(format!("line {}: the JSON is broken", error.line())))?;
        match document.pointer("/target/scope").or_else(|| document.get("scope").filter(|scope| scope.is_object())) {
            Some(scope) => burp::read(scope, &mut file),
            None => programme::read(&document, &mut file),
        }
        .map_err(EntryError::Invalid)?;
    } else if !table::read(text, &mut file).map_err(EntryError::Invalid)? {
        (file.format, file.add, file.notes) = ("list", list::parse(text)?, list::titles(text));
    }
    file.widen_excluded_sites();
    for entries in [&mut file.add, &mut file.exclude] {
        let mut seen = HashSet::new();
        entries.retain(|entry| seen.insert(entry.clone()));
    }
    Ok(file)
}

impl ScopeFile {
    /// Fails unless every exclusion was read.
    pub fn check_whole(&self) -> Result<(), EntryError> {
        let shown = self.unread.iter().take(20).map(|why| format!("\n  {why}")).collect::<String>();
        match self.unread.len() {
            0 => Ok(()),
            count => Err(EntryError::Invalid(format!(
                "nothing was changed, since {count} of the exclusions cannot be read:{shown}\n"
            ))),
        }
    }

    pub(crate) fn include(&mut self, place: &str, read: Result<Entry, String>) {
        match read.and_then(|entry| entry.check_includable().map(|()| entry).map_err(|error| error.to_string())) {
            Ok(entry) => self.add.push(entry),
            Err(why) => self.skipped.push(format!("{place}: {why}")),
        }
    }

    pub(crate) fn keep_out(&mut self, place: &str, read: Result<Entry, String>) {
        match read {
            Ok(entry) => self.exclude.push(entry),
            Err(why) => self.unread.push(format!("{place}: {why}")),
        }
    }

    /// Takes a programme's target, which may name several hosts. `kind` is the programme's word for it.
    fn include_target(&mut self, place: &str, text: &str, kind: &str) {
        match entries(text) {
            // An app's id looks like a domain.
            _ if is_off_the_network(kind) => self.skip_for_its_kind(place, text, kind),
            Ok(entries) => entries.into_iter().for_each(|entry| self.include(place, Ok(entry))),
            Err(why) => self.include(place, Err(why)),
        }
    }

    /// Excludes all that any field of a target names. A label beside an entry is passed over only if it names no more.
    fn exclude_target(&mut self, place: &str, spellings: &[String], kind: &str) {
        let read: Vec<Entry> = spellings.iter().flat_map(|text| entries(text)).flatten().collect();
        let is_read = |word: &str| {
            let named = entries(word).unwrap_or_default();
            !named.is_empty() && named.iter().all(|it| read.iter().any(|known| is_as_wide(known, it)))
        };
        let names_more = |text: &&String| entries(text).is_err() && !host_like_words(text).all(is_read);
        let unread = if read.is_empty() { spellings.first() } else { spellings.iter().find(names_more) };
        match unread.map(String::as_str).or(spellings.is_empty().then_some("")) {
            Some(text) if is_off_the_network(kind) => self.skip_for_its_kind(place, text, kind),
            Some(text) => self.unread.extend(entries(text).err().map(|why| format!("{place}: {why}"))),
            None => {}
        }
        self.exclude.extend(read);
    }

    fn skip_for_its_kind(&mut self, place: &str, text: &str, kind: &str) {
        let (text, kind) = (clean(text, 80), clean(&kind.to_lowercase(), 40));
        self.skipped.push(format!("{place}: `{text}` is of the type {kind}"));
    }

    /// A programme that puts a site out of scope means its host, while a wildcard here admits every port of that host.
    /// Since a host's exclusion covers all below it, the host is left alone if nothing admits its other ports and
    /// something at or below it is in scope.
    fn widen_excluded_sites(&mut self) {
        let mut rules = Rules::default();
        self.add.iter().for_each(|entry| rules.approve(Grant { entry: entry.clone(), by_operator: true }));
        let at_or_above: HashSet<Host> =
            self.add.iter().filter_map(Entry::root).flat_map(DomainName::lineage).map(Host::Name).collect();
        for exclusion in &mut self.exclude {
            let Entry::Url { site, prefix } = exclusion else { continue };
            let is_whole_site = prefix == "/" && WEB_PORTS.contains(&site.port);
            let has_other_ports = rules.check_host_port(&site.host, 1).is_ok();
            if is_whole_site && (has_other_ports || !at_or_above.contains(&site.host)) {
                *exclusion = Entry::Host(site.host.clone());
            }
        }
    }

    /// Passes on words that may set a limit.
    fn remark(&mut self, place: &str, text: &str) {
        static LIMITS: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r"(?i)\brate\b|requests? ?(per|/|a )|\brps\b|automat|scanner|header|user.agent|out.of.scope|except|exclud|do not|don't",
            )
        });
        self.notes.extend(LIMITS.is_match(text).then(|| format!("{place}: {}", clean(text, 400))));
    }
}

/// Every word must be an entry, so that "all but a.acme.com" is never read as that name.
fn entries(text: &str) -> Result<Vec<Entry>, String> {
    let words = text.split(|c: char| c.is_whitespace() || ",;|".contains(c)).filter(|word| !word.is_empty());
    let is_org = text.trim_start().to_lowercase().starts_with("org:");
    let read = if is_org { list::parse(text).ok() } else { words.map(|word| list::parse(word).ok()?.pop()).collect() };
    read.filter(|entries: &Vec<Entry>| !entries.is_empty())
        .ok_or_else(|| format!("`{}` is not a name, wildcard, URL, address or range", clean(text, 120)))
}

/// The words of a label that look like a host, a wildcard or a URL.
fn host_like_words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| c.is_whitespace() || ",;|()[]<>\"'`".contains(c));
    words.map(|word| word.trim_end_matches(['.', ':'])).filter(|word| {
        let has_ending = word.split('.').skip(1).any(|label| label.len() > 1 && label.starts_with(char::is_alphabetic));
        has_ending || word.matches('.').count() >= 3 || (word.contains('*') && word.len() > 1)
    })
}

/// Whether excluding `known` also keeps out what `named` stands for. A whole site stands for its host.
fn is_as_wide(known: &Entry, named: &Entry) -> bool {
    let is_whole =
        |entry: &Entry| matches!(entry, Entry::Host(_)) || matches!(entry, Entry::Url { prefix, .. } if prefix == "/");
    known == named || (is_whole(known) && known.host() == named.host())
}

fn is_off_the_network(kind: &str) -> bool {
    kind.to_lowercase().split(|c: char| !c.is_alphanumeric()).any(|word| OFF_THE_NETWORK.contains(&word))
}

const OFF_THE_NETWORK: [&str; 14] = [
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
