//! Evaluates mute rules against findings. When in doubt, it leaves a finding visible.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::condition::CompiledCondition;
use super::{Facts, Kind, Mode, MuteRules, MuteState};
use crate::model::FindingStatus;

/// A mute rules document, compiled for evaluating many findings.
#[derive(Debug)]
pub struct MuteEvaluator {
    mode: Mode,
    /// Whether the rules do not apply to this trigger.
    is_disabled: bool,
    /// The enabled kinds, with `*` last.
    kinds: Vec<CompiledKind>,
    exempt: BTreeSet<String>,
    now: Timestamp,
}

/// What caused the rules to be evaluated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MuteTrigger {
    /// The end of a scan, which `apply_to_scans` governs.
    Scan,
    /// Someone requested that the rules be applied, or requested a dry run.
    Request,
}

/// What to do with a finding's mute state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// Mute the finding. `rule` is a rule's id, or `allowlist:KIND` if no rule of an allowlist
    /// matched.
    Mute { rule: String },
    /// Lift the mute that the rules set earlier.
    Release,
    /// Change nothing.
    Leave,
}

#[derive(Debug)]
struct CompiledKind {
    name: String,
    /// The id and the conditions of each rule that is enabled and valid.
    rules: Vec<(String, Vec<CompiledCondition>)>,
    /// Whether an enabled rule was left out because it is invalid.
    has_invalid_rule: bool,
}

impl MuteEvaluator {
    pub fn new(document: &MuteRules, trigger: MuteTrigger, now: Timestamp) -> Self {
        let readable = document.check_document().is_ok();
        let enabled = document
            .kinds
            .iter()
            .filter(|(_, kind)| readable && kind.enabled);
        let mut kinds: Vec<_> = enabled
            .map(|(name, kind)| CompiledKind::new(name, kind, document.mode))
            .collect();
        kinds.sort_by_key(|kind| kind.name == "*");
        Self {
            mode: document.mode,
            is_disabled: trigger == MuteTrigger::Scan && !document.apply_to_scans,
            kinds,
            exempt: document
                .exemptions
                .iter()
                .map(|exemption| exemption.key.clone())
                .collect(),
            now,
        }
    }

    /// Decides on one finding. A mute or unmute by a person or an agent is never overridden.
    pub fn decide(&self, facts: &Facts) -> Decision {
        if self.is_disabled {
            return Decision::Leave;
        }
        let earlier = match &facts.mute {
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

    /// Returns the rule that mutes a finding. None does if the finding has a verdict, is proven or
    /// is exempt.
    fn muting_rule(&self, facts: &Facts) -> Option<String> {
        use FindingStatus::{AcceptedRisk, Confirmed, FalsePositive, RetestRequired};
        let has_verdict = matches!(
            facts.status,
            Confirmed | FalsePositive | AcceptedRisk | RetestRequired
        );
        if has_verdict || facts.judged || facts.proven || self.exempt.contains(&facts.id) {
            return None;
        }
        let kinds = || {
            self.kinds
                .iter()
                .filter(|kind| kind.name == "*" || kind.name.eq_ignore_ascii_case(&facts.check))
        };
        let matched = kinds()
            .flat_map(|kind| &kind.rules)
            .find(|(_, conditions)| {
                conditions
                    .iter()
                    .all(|condition| condition.matches(facts, self.now))
            });
        match self.mode {
            Mode::Denylist => matched.map(|(id, _)| id.clone()),
            // An invalid rule may be the very one that would have kept this finding visible.
            Mode::Allowlist if matched.is_some() || kinds().any(|kind| kind.has_invalid_rule) => {
                None
            }
            Mode::Allowlist => kinds()
                .find(|kind| !kind.rules.is_empty())
                .map(|kind| format!("allowlist:{}", kind.name)),
        }
    }
}

impl CompiledKind {
    fn new(name: &str, kind: &Kind, mode: Mode) -> Self {
        let is_valid = kind.check(name).is_ok();
        let enabled = || kind.rules.iter().filter(|rule| rule.enabled);
        let rules: Vec<_> = enabled()
            .filter(|_| is_valid)
            .filter_map(|rule| Some((rule.id.clone(), rule.compile(mode).ok()?)))
            .collect();
        Self {
            name: name.to_owned(),
            has_invalid_rule: rules.len() < enabled().count(),
            rules,
        }
    }
}
