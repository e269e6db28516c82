//! The document that holds a project's mute rules, and its validation.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Condition;
use super::condition::CompiledCondition;
use crate::model::text::quoted;
use crate::model::vocabulary;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MuteRules {
    /// Of the document's format: 1.
    pub version: i64,
    /// Counts the saves. If given, the save is refused unless it is still the stored one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "i64")]
    pub revision: Option<i64>,
    pub mode: Mode,
    /// Whether the rules are applied at the end of each scan.
    pub apply_to_scans: bool,
    /// Rules by the id of the check whose findings they judge, or by `*` for all findings.
    pub kinds: BTreeMap<String, Kind>,
    /// Findings that no rule may mute.
    pub exemptions: Vec<Exemption>,
}

vocabulary! {
    /// `denylist` mutes what a rule matches. `allowlist` mutes what no rule matches.
    pub enum Mode { Denylist, Allowlist }
}

vocabulary! {
    pub enum Action { Mute }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Kind {
    pub enabled: bool,
    pub action: Action,
    /// One that matches is enough.
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// 6 to 12 lower-case letters and digits.
    pub id: String,
    #[serde(default)]
    pub name: String,
    #[serde(default = "enabled_by_default")]
    pub enabled: bool,
    /// All must hold.
    #[serde(default)]
    pub all: Vec<Condition>,
    /// Matches every finding of the kind. In place of `all`, and in a denylist only.
    #[serde(default)]
    pub match_all: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exemption {
    /// The finding's id.
    pub key: String,
    /// For people to recognise it by.
    #[serde(default)]
    pub label: String,
}

/// The first few errors in a document, each with its location.
#[derive(Clone, Debug, thiserror::Error, PartialEq, Eq)]
#[error("{}", .0.join(". "))]
pub struct InvalidRules(pub Vec<String>);

impl MuteRules {
    /// Checks the document, every rule and every exemption.
    pub fn validate(&self) -> Result<(), InvalidRules> {
        self.check_document()
            .map_err(|error| InvalidRules(vec![error]))?;
        let mut errors = Vec::new();
        let mut ids = BTreeSet::new();
        for (name, kind) in &self.kinds {
            if let Err(error) = kind.check(name) {
                errors.push(format!("kind {}: {error}", quoted(name)));
            }
            for rule in &kind.rules {
                let is_duplicate = !ids.insert(&rule.id);
                let error = match rule.compile(self.mode) {
                    Err(error) => error,
                    Ok(_) if is_duplicate => {
                        "another rule has this id; each needs its own".to_owned()
                    }
                    Ok(_) => continue,
                };
                errors.push(format!(
                    "rule {} of kind {}: {error}",
                    quoted(&rule.id),
                    quoted(name)
                ));
            }
        }
        for exemption in &self.exemptions {
            if !exemption.key.starts_with("fnd_")
                || exemption.key.len() > 64
                || exemption.label.chars().count() > MAX_NAME
            {
                let key = quoted(&exemption.key);
                errors.push(format!(
                    "exemption {key}: `key` is a finding's id, and `label` at most {MAX_NAME} characters"
                ));
            }
        }
        errors.truncate(MAX_ERRORS);
        if errors.is_empty() {
            Ok(())
        } else {
            Err(InvalidRules(errors))
        }
    }

    /// Returns this document as the next revision after `stored`, or `None` if it was edited from
    /// an older revision.
    pub fn following(self, stored: &Self) -> Option<Self> {
        let current = stored.revision.unwrap_or_default();
        let is_current = self.revision.is_none_or(|edited| edited == current);
        is_current.then(|| Self {
            revision: Some(current.saturating_add(1)),
            ..self
        })
    }

    /// Checks the version and the size, either of which can make the whole document unusable.
    pub(super) fn check_document(&self) -> Result<(), String> {
        if self.version != VERSION {
            return Err(format!(
                "`version` is {}; only {VERSION} is known",
                self.version
            ));
        }
        // The revision is left out, so that saving cannot push a document past the limit.
        match serde_json::to_vec(&(&self.kinds, &self.exemptions)) {
            Ok(json) if json.len() <= MAX_BYTES => Ok(()),
            _ => Err(format!(
                "the rules are larger than {} KiB",
                MAX_BYTES / 1024
            )),
        }
    }
}

impl Kind {
    pub(super) fn check(&self, name: &str) -> Result<(), String> {
        let in_id = |c: char| c.is_ascii_alphanumeric() || "_-.:/".contains(c);
        if name != "*" && !((1..=128).contains(&name.len()) && name.chars().all(in_id)) {
            return Err("a kind is a check's id, as in `tls_expired`, or `*`".into());
        }
        if self.rules.len() > MAX_RULES {
            return Err(format!(
                "it has {} rules; at most {MAX_RULES} are allowed",
                self.rules.len()
            ));
        }
        Ok(())
    }
}

impl Rule {
    /// Validates the rule, and returns the conditions that must all match. `match_all` has none.
    pub(super) fn compile(&self, mode: Mode) -> Result<Vec<CompiledCondition>, String> {
        if !(6..=12).contains(&self.id.len())
            || !self
                .id
                .chars()
                .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
        {
            return Err("`id` must be 6 to 12 lower-case letters and digits".into());
        }
        if self.name.chars().count() > MAX_NAME {
            return Err(format!("`name` must be at most {MAX_NAME} characters"));
        }
        match (self.match_all, self.all.len()) {
            (true, _) if mode == Mode::Allowlist => {
                Err("`match_all` is for a denylist only".into())
            }
            (true, 0) | (false, 1..=MAX_CONDITIONS) => {
                self.all.iter().map(Condition::compile).collect()
            }
            (true, _) => Err("give `match_all` or `all`, not both".into()),
            (false, _) => Err(format!("`all` must hold 1 to {MAX_CONDITIONS} conditions")),
        }
    }
}

impl Default for MuteRules {
    fn default() -> Self {
        Self {
            version: VERSION,
            revision: None,
            mode: Mode::Denylist,
            apply_to_scans: true,
            kinds: BTreeMap::new(),
            exemptions: Vec::new(),
        }
    }
}

impl Default for Kind {
    fn default() -> Self {
        Self {
            enabled: true,
            action: Action::Mute,
            rules: Vec::new(),
        }
    }
}

fn enabled_by_default() -> bool {
    true
}

const VERSION: i64 = 1;
const MAX_BYTES: usize = 64 * 1024;
const MAX_RULES: usize = 40;
const MAX_CONDITIONS: usize = 8;
const MAX_NAME: usize = 80;
const MAX_ERRORS: usize = 10;
