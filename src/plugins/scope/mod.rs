//! Reads a scope from the files that programmes and proxies export. An exclusion that cannot be read is never dropped.

mod bugcrowd;
mod burp;
mod table;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::model::text::{clean, pattern};
use crate::scope::{Entry, EntryError, list};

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
            r#""(?:inScope|in_scope|out_of_scope)"\s*:|"scope"\s*:\s*\{\s*"(?:advanced_mode|exclude|include)"|(?i)eligible.for.submission"#,
        )
    });
    SIGNS.is_match(head)
}

pub fn read(text: &str) -> Result<ScopeFile, EntryError> {
    let text = text.trim_start_matches('\u{feff}');
    let mut file = ScopeFile::default();
    let json = text.trim_start_matches("```json").trim_end().trim_matches('`');
    if json.trim_start_matches(|c: char| c == '[' || c.is_whitespace()).starts_with('{') {
        let document: Value = serde_json::from_str(json)
            .map_err(|error| EntryError::Invalid(format!("line {}: the JSON is broken", error.line())))?;
        match document.pointer("/target/scope").or_else(|| document.get("scope").filter(|scope| scope.is_object())) {
            Some(scope) => burp::read(scope, &mut file),
            None => bugcrowd::read(&document, &mut file),
        }
        .map_err(EntryError::Invalid)?;
    } else if !table::read(text, &mut file).map_err(EntryError::Invalid)? {
        (file.format, file.add) = ("list", list::parse(text)?);
    }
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
    fn target(&mut self, place: &str, text: &str, kind: &str, is_in: bool) {
        let kind = kind.to_lowercase();
        // An app's id looks like a domain.
        if kind.split(|c: char| !c.is_alphanumeric()).any(|word| OFF_THE_NETWORK.contains(&word)) {
            return self.skipped.push(format!("{place}: `{}` is of the type {}", clean(text, 80), clean(&kind, 40)));
        }
        match entries(text) {
            Ok(entries) if is_in => entries.into_iter().for_each(|entry| self.include(place, Ok(entry))),
            Ok(entries) => self.exclude.extend(entries),
            Err(why) if is_in => self.include(place, Err(why)),
            Err(why) => self.keep_out(place, Err(why)),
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
    let words = text.split(|c: char| c.is_whitespace() || c == ',' || c == ';').filter(|word| !word.is_empty());
    let is_org = text.trim_start().to_lowercase().starts_with("org:");
    let read = if is_org { list::parse(text).ok() } else { words.map(|word| list::parse(word).ok()?.pop()).collect() };
    read.filter(|entries: &Vec<Entry>| !entries.is_empty())
        .ok_or_else(|| format!("`{}` is not a name, wildcard, URL, address or range", clean(text, 120)))
}

const OFF_THE_NETWORK: [&str; 12] = [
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
