//! Lays what a run reported over the current version.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{Ending, Publisher};
use crate::graph::ledger::{self, Reason};
use crate::graph::steady;
use crate::model::{AssetStatus, AssetType, Attributes, Observation, Presence};
use crate::store::{CHUNK, Drafted, Held, Identity, Result, State};

impl Publisher<'_, '_> {
    /// `reason` goes into the timeline of the findings that it reports.
    pub(super) async fn merge_draft(&mut self, reason: Reason<'_>) -> Result<()> {
        let rotating: HashSet<String> = self.edit.tx.rotating_in_draft(self.draft).await?.into_iter().collect();
        let mut after = None;
        loop {
            let reports = self.edit.tx.drafted(self.draft, after.as_ref()).await?;
            let Some(last) = reports.last() else { break };
            after = Some(last.key.clone());
            let known = self.edit.tx.held(&reports.iter().map(|report| report.id).collect::<Vec<_>>()).await?;
            let mut known: HashMap<i64, Held> = known.into_iter().map(|held| (held.identity.id, held)).collect();
            let (mut newcomers, mut returners, mut transitions) = (Vec::new(), Vec::new(), Vec::new());
            for mut report in reports {
                let identities = if known.contains_key(&report.id) { &mut returners } else { &mut newcomers };
                let mut held = known.remove(&report.id).unwrap_or_else(|| newcomer(&report));
                if report.key.kind == AssetType::Service {
                    report.observation.set("rotating", rotating.contains(&held.identity.host).then_some(true));
                }
                let state = self.next_state(&mut held, &report);
                if held.state.is_some() || state.is_some() {
                    transitions.push(held.becoming(state));
                    identities.push(held.identity);
                }
            }
            self.edit.tx.add_identities(self.edit.project, &newcomers).await?;
            self.edit.tx.put_identities(self.edit.project, &returners).await?;
            self.edit.apply(transitions).await?;
        }
        self.edit.tx.publish_edges(self.edit.project, self.draft).await?;
        self.edit.tx.unlink(self.edit.project, &self.unlinked).await?;
        for findings in self.findings.chunks(CHUNK) {
            ledger::report(self.edit, findings, reason).await?;
        }
        Ok(())
    }

    /// Marks as unconfirmed, and in the end as stale, what a full run neither saw nor showed to be gone.
    pub(super) async fn carry_forward(&mut self) -> Result<()> {
        let mut after = None;
        loop {
            let overlooked = self.edit.tx.overlooked(&self.edit.project.id, self.draft, after.as_ref()).await?;
            let Some(last) = overlooked.last() else { return Ok(()) };
            after = Some(last.identity.key.clone());
            let (mut identities, mut transitions) = (Vec::new(), Vec::new());
            for mut held in overlooked {
                let status = self.miss(&mut held);
                transitions.push(held.becoming(held.state.clone().map(|state| State { status, ..state })));
                identities.push(held.identity);
            }
            self.edit.tx.put_identities(self.edit.project, &identities).await?;
            self.edit.apply(transitions).await?;
        }
    }

    /// Whether this run's evidence may remove an asset: it must have been seen from the same vantage, if ever.
    pub(super) fn may_remove(&mut self, Held { identity, state }: &Held) -> bool {
        if self.spares_stale && state.as_ref().is_some_and(|state| state.status == AssetStatus::Stale) {
            return false;
        }
        let same =
            identity.vantages.is_empty() || identity.vantages.iter().any(|known| Some(known.as_str()) == self.vantage);
        if self.prunes && !same {
            self.held = Some("it was seen through other resolvers or another tunnel than this run's");
        }
        self.prunes && same
    }

    fn next_state(&mut self, held: &mut Held, report: &Drafted) -> Option<State> {
        let found = &report.observation;
        let known = held.state.as_ref().map(|state| state.attributes.clone()).unwrap_or_default();
        let is_new = held.state.is_none();
        let resolves = |attributes: &Attributes| attributes.get("resolves").and_then(Value::as_bool);
        let stops_resolving = resolves(&known) == Some(true) && resolves(&found.attributes) == Some(false);
        let shrinks = found.presence == Presence::Gone || stops_resolving;
        if !is_new && shrinks && !known.contains_key("gone") && !self.may_remove(held) {
            return held.state.clone();
        }
        if stops_resolving {
            self.unresolved.push(report.key.value.clone());
        }
        let identity = &mut held.identity;
        identity.sources.extend(found.sources.iter().cloned());
        if is_new || identity.origin.is_none() || found.attributes.contains_key("seed") {
            identity.origin = found.origin.clone().or(identity.origin.take());
        }
        let mut attributes = found.applied_to(known.clone());
        let is_hearsay = found.attributes.contains_key(Observation::SECOND_HAND);
        let is_first_hand = !is_new && !identity.vantages.is_empty() && !known.contains_key(Observation::SECOND_HAND);
        if is_hearsay && is_first_hand && found.presence == Presence::Lead {
            attributes.clone_from(&known);
        }
        steady::settle(&mut attributes, &known);
        let is_kept = found.kept && !is_hearsay;
        match found.presence {
            Presence::Seen => {
                attributes.shift_remove("gone");
                attributes.shift_remove(Observation::SECOND_HAND);
                identity.last_seen = report.seen_at;
                self.account_for(identity);
                self.findings.extend((report.key.kind == AssetType::Finding).then_some(report.id));
                Some(State { status: AssetStatus::Confirmed, attributes })
            }
            Presence::Gone if is_kept || (!is_new && (identity.judged || known.contains_key("seed"))) => {
                self.account_for(identity);
                self.unlinked.push(report.id);
                let status = if is_kept { AssetStatus::Confirmed } else { AssetStatus::Stale };
                Some(State { status, attributes: tombstone(&attributes, report.key.kind) })
            }
            Presence::Gone => held.state.clone().filter(|_| !self.prunes),
            Presence::Lead if found.kept => {
                self.findings
                    .extend((is_new && is_hearsay && report.key.kind == AssetType::Finding).then_some(report.id));
                Some(State { status: self.miss(held), attributes })
            }
            Presence::Lead => held.state.as_ref().map(|state| State { status: state.status, attributes }),
        }
    }

    fn account_for(&self, identity: &mut Identity) {
        (identity.last_run, identity.missed) = (self.draft.to_owned(), 0);
        let vantage = self.vantage.unwrap_or("unknown");
        identity.vantages.retain(|known| known != vantage);
        identity.vantages.insert(0, vantage.to_owned());
        identity.vantages.truncate(MAX_VANTAGES);
    }

    /// The status of an asset that this run did not see. Only whole runs count towards staleness.
    fn miss(&self, held: &mut Held) -> AssetStatus {
        held.identity.last_run = self.draft.to_owned();
        held.identity.missed += i64::from(self.ending == Ending::Whole);
        match held.state.as_ref().map(|state| state.status) {
            Some(status) if self.ending == Ending::Partial || status == AssetStatus::Stale => status,
            _ if held.identity.missed >= MISSES_TO_STALE => AssetStatus::Stale,
            _ => AssetStatus::Unconfirmed,
        }
    }
}

/// The attributes of an asset that is gone, but stays in the graph.
pub(super) fn tombstone(attributes: &Attributes, kind: AssetType) -> Attributes {
    let mut left = Attributes::from_iter([("gone".to_owned(), true.into())]);
    left.extend(kind.is_name().then(|| ("resolves".to_owned(), false.into())));
    left.extend(attributes.get("seed").map(|seed| ("seed".to_owned(), seed.clone())));
    left
}

fn newcomer(report: &Drafted) -> Held {
    let identity = Identity {
        id: report.id,
        key: report.key.clone(),
        host: report.host.clone(),
        sources: report.observation.sources.clone(),
        origin: None,
        first_seen: report.seen_at,
        last_seen: report.seen_at,
        last_run: String::new(),
        vantages: Vec::new(),
        missed: 0,
        judged: false,
    };
    Held { identity, state: None }
}

const MISSES_TO_STALE: i64 = 3;
const MAX_VANTAGES: usize = 4;
