//! Applies a document to findings. Where there is doubt, a finding stays in view.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::condition::Test;
use super::{Facts, Kind, Mode, MuteRules, MuteState};
use crate::model::FindingStatus;

/// A document made ready to judge many findings.
#[derive(Debug)]
pub struct Sweep {
    mode: Mode,
    /// The rules are not to be applied on this occasion.
    idle: bool,
    /// The enabled kinds, with `*` last.
    kinds: Vec<ReadyKind>,
    exempt: BTreeSet<String>,
    now: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    /// The end of a scan, which `apply_to_scans` governs.
    Scan,
    /// Someone asked for the rules to be applied, or for a dry run.
    Request,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// `rule` is a rule's id, or `allowlist:KIND` for a finding that no rule of an allowlist matched.
    Mute {
        rule: String,
    },
    /// Lift the mute that the rules set earlier.
    Release,
    Leave,
}

#[derive(Debug)]
struct ReadyKind {
    name: String,
    /// The enabled rules that are sound, by id.
    rules: Vec<(String, Vec<Test>)>,
    /// Some enabled rule is not among them.
    broken: bool,
}

impl Sweep {
    pub fn new(document: &MuteRules, occasion: Occasion, now: Timestamp) -> Self {
        let readable = document.check_whole().is_ok();
        let enabled = document.kinds.iter().filter(|(_, kind)| readable && kind.enabled);
        let mut kinds: Vec<_> = enabled.map(|(name, kind)| ReadyKind::new(name, kind, document.mode)).collect();
        kinds.sort_by_key(|kind| kind.name == "*");
        Self {
            mode: document.mode,
            idle: occasion == Occasion::Scan && !document.apply_to_scans,
            kinds,
            exempt: document.exemptions.iter().map(|exemption| exemption.key.clone()).collect(),
            now,
        }
    }

    pub fn decide(&self, facts: &Facts) -> Decision {
        let earlier = match &facts.mute {
            _ if self.idle => return Decision::Leave,
            MuteState::ByHand | MuteState::UnmutedByHand => return Decision::Leave,
            MuteState::ByRule(rule) => Some(rule),
            MuteState::NotMuted => None,
        };
        match self.muting_rule(facts) {
            rule if rule.as_ref() == earlier => Decision::Leave,
            Some(rule) => Decision::Mute { rule },
            None => Decision::Release,
        }
    }

    fn muting_rule(&self, facts: &Facts) -> Option<String> {
        use FindingStatus::{AcceptedRisk, Confirmed, FalsePositive, RetestRequired};
        let verdict = matches!(facts.status, Confirmed | FalsePositive | AcceptedRisk | RetestRequired);
        if verdict || facts.judged || facts.proven || self.exempt.contains(&facts.id) {
            return None;
        }
        let kinds =
            || self.kinds.iter().filter(|kind| kind.name == "*" || kind.name.eq_ignore_ascii_case(&facts.check));
        let matched = kinds()
            .flat_map(|kind| &kind.rules)
            .find(|(_, tests)| tests.iter().all(|test| test.holds(facts, self.now)));
        match self.mode {
            Mode::Denylist => matched.map(|(id, _)| id.clone()),
            // The broken rule may be the very one that would have kept this finding.
            Mode::Allowlist if matched.is_some() || kinds().any(|kind| kind.broken) => None,
            Mode::Allowlist => {
                kinds().find(|kind| !kind.rules.is_empty()).map(|kind| format!("allowlist:{}", kind.name))
            }
        }
    }
}

impl ReadyKind {
    fn new(name: &str, kind: &Kind, mode: Mode) -> Self {
        let sound = kind.check(name).is_ok();
        let enabled = || kind.rules.iter().filter(|rule| rule.enabled);
        let rules: Vec<_> =
            enabled().filter(|_| sound).filter_map(|rule| Some((rule.id.clone(), rule.compile(mode).ok()?))).collect();
        Self { name: name.to_owned(), broken: rules.len() < enabled().count(), rules }
    }
}
