//! Merges what a run reported into the current version.

use std::collections::{HashMap, HashSet};

use super::losses::Denied;
use super::{Publisher, RunCoverage};
use crate::graph::ledger::{self, ChangeReason};
use crate::model::{
    Answers, AssetStatus, AssetType, Attribute, AttributeMap, Attributes, Flags, Observation,
    Places, Presence,
};
use crate::store::{
    AssetIdentity, AssetState, CHUNK, DraftAsset, HeldRemoval, Loss, Result, StoredAsset,
};

impl Publisher<'_, '_> {
    /// Merges the draft, except for the reports that would take something away, which it returns.
    /// `reason` goes into the timeline of the findings that the draft reports.
    pub(super) async fn merge_draft(&mut self, reason: ChangeReason<'_>) -> Result<Vec<Denied>> {
        let rotating: HashSet<String> = self
            .edit
            .tx
            .rotating_in_draft(self.draft)
            .await?
            .into_iter()
            .collect();
        let (mut after, mut denied) = (None, Vec::new());
        loop {
            let reports = self
                .edit
                .tx
                .draft_assets(self.draft, after.as_ref())
                .await?;
            let Some(last) = reports.last() else { break };
            after = Some(last.key.clone());
            let known = self
                .edit
                .tx
                .stored_assets(&reports.iter().map(|report| report.id).collect::<Vec<_>>())
                .await?;
            let mut known: HashMap<i64, StoredAsset> = known
                .into_iter()
                .map(|stored| (stored.identity.id, stored))
                .collect();
            let mut new_identities = Vec::new();
            let mut known_identities = Vec::new();
            let mut transitions = Vec::new();
            for mut report in reports {
                let is_known = known.contains_key(&report.id);
                let mut stored = known
                    .remove(&report.id)
                    .unwrap_or_else(|| first_sighting(&report));
                if let Some(loss) = loss(&stored, &report.observation).filter(|_| is_known) {
                    denied.push(Denied {
                        known: stored,
                        report,
                        loss,
                    });
                    continue;
                }
                if report.key.kind == AssetType::Service
                    && report.observation.presence == Presence::Seen
                {
                    report.observation.set_attribute(
                        Attribute::Rotating,
                        rotating.contains(&stored.identity.host).then_some(true),
                    );
                }
                let state = self.next_state(&mut stored, &report);
                if stored.state.is_some() || state.is_some() {
                    transitions.push(stored.becoming(state));
                    if is_known {
                        known_identities.push(stored.identity);
                    } else {
                        new_identities.push(stored.identity);
                    }
                }
            }
            self.edit
                .tx
                .add_identities(self.edit.project, &new_identities)
                .await?;
            self.edit
                .tx
                .put_identities(self.edit.project, &known_identities)
                .await?;
            self.edit.apply(transitions).await?;
        }
        self.edit
            .tx
            .publish_edges(self.edit.project, self.draft)
            .await?;
        self.edit
            .tx
            .unlink(self.edit.project, &std::mem::take(&mut self.unlinked))
            .await?;
        for findings in self.findings.chunks(CHUNK) {
            ledger::report(self.edit, findings, reason).await?;
        }
        Ok(denied)
    }

    /// Merges the reports of assets whose loss is proved, but which stay in the graph.
    pub(super) async fn merge_proven(
        &mut self,
        assets: Vec<(StoredAsset, DraftAsset)>,
    ) -> Result<()> {
        let (mut identities, mut transitions) = (Vec::new(), Vec::new());
        for (mut stored, report) in assets {
            let state = self.next_state(&mut stored, &report);
            transitions.push(stored.becoming(state));
            identities.push(stored.identity);
        }
        self.edit
            .tx
            .put_identities(self.edit.project, &identities)
            .await?;
        self.edit.apply(transitions).await?;
        self.edit
            .tx
            .unlink(self.edit.project, &std::mem::take(&mut self.unlinked))
            .await
    }

    /// Marks the assets that a full run neither saw nor proved gone as unconfirmed, and eventually
    /// as stale.
    pub(super) async fn carry_forward(&mut self) -> Result<()> {
        let mut after = None;
        loop {
            let unobserved = self
                .edit
                .tx
                .unobserved_assets(self.edit.project.id(), self.draft, after.as_ref())
                .await?;
            let Some(last) = unobserved.last() else {
                return Ok(());
            };
            after = Some(last.identity.key.clone());
            let (mut identities, mut transitions) = (Vec::new(), Vec::new());
            for mut stored in unobserved {
                let status = self.mark_missed(&mut stored);
                let state = stored
                    .state
                    .clone()
                    .map(|state| AssetState { status, ..state });
                transitions.push(stored.becoming(state));
                identities.push(stored.identity);
            }
            self.edit
                .tx
                .put_identities(self.edit.project, &identities)
                .await?;
            self.edit.apply(transitions).await?;
        }
    }

    /// Updates an asset's identity from a report, and returns its next state. `None` means that the
    /// version is not to contain it.
    fn next_state(&mut self, stored: &mut StoredAsset, report: &DraftAsset) -> Option<AssetState> {
        let found = &report.observation;
        let known = stored
            .state
            .as_ref()
            .map(|state| state.attributes.clone())
            .unwrap_or_default();
        let is_new = stored.state.is_none();
        let before = stored.flags();
        let reported = Flags::of(&found.attributes);
        let identity = &mut stored.identity;
        identity.sources.extend(found.sources.iter().cloned());
        if is_new || identity.origin.is_none() || reported.seed {
            identity.origin = found.origin.clone().or(identity.origin.take());
        }
        if is_new {
            identity.places.clear();
        }
        update_places(&mut identity.places, &found.answers);
        if let Some(cause) = found.answers.unrecognised.clone().filter(|_| !is_new) {
            self.holds.push(HeldRemoval {
                asset_id: report.id,
                loss: Loss::Replaced,
                cause,
            });
        }
        let is_first_hand = !is_new && !identity.vantages.is_empty() && !before.second_hand;
        let mut attributes = match found.presence {
            Presence::Lead if reported.second_hand && is_first_hand => known,
            _ => found.applied_to(known),
        };
        match found.presence {
            Presence::Seen => {
                attributes.unset(Attribute::Gone);
                attributes.unset(Attribute::SecondHand);
                identity.last_seen = report.seen_at;
                self.mark_observed(identity);
                if report.key.kind == AssetType::Finding {
                    self.findings.push(report.id);
                }
                Some(AssetState {
                    status: AssetStatus::Confirmed,
                    attributes,
                })
            }
            Presence::Gone
                if (found.kept && !reported.second_hand)
                    || (!is_new && (identity.judged || before.seed)) =>
            {
                self.mark_observed(identity);
                self.unlinked.push(report.id);
                Some(AssetState {
                    status: AssetStatus::Stale,
                    attributes: tombstone(&attributes, report.key.kind),
                })
            }
            // The asset was already gone, and was kept only for a certificate that no longer names
            // it.
            Presence::Gone => stored
                .state
                .clone()
                .filter(|_| self.coverage != RunCoverage::Whole),
            Presence::Lead if found.kept => {
                let is_imported_finding =
                    is_new && reported.second_hand && report.key.kind == AssetType::Finding;
                if is_imported_finding {
                    self.findings.push(report.id);
                }
                Some(AssetState {
                    status: self.mark_missed(stored),
                    attributes,
                })
            }
            Presence::Lead => stored.state.as_ref().map(|state| AssetState {
                status: state.status,
                attributes,
            }),
        }
    }

    /// Records that this run, from its vantage, has observed an asset.
    fn mark_observed(&self, identity: &mut AssetIdentity) {
        (identity.last_run, identity.missed) = (self.draft.to_string(), 0);
        let vantage = self.vantage.unwrap_or("unknown");
        identity.vantages.retain(|known| known != vantage);
        identity.vantages.insert(0, vantage.to_owned());
        identity.vantages.truncate(MAX_VANTAGES);
    }

    /// Records that this run did not see an asset, and returns its new status. Only complete runs
    /// count towards staleness.
    fn mark_missed(&self, stored: &mut StoredAsset) -> AssetStatus {
        stored.identity.last_run = self.draft.to_string();
        stored.identity.missed += i64::from(self.coverage == RunCoverage::Whole);
        match stored.state.as_ref().map(|state| state.status) {
            Some(status)
                if self.coverage == RunCoverage::Partial || status == AssetStatus::Stale =>
            {
                status
            }
            _ if stored.identity.missed >= MISSES_TO_STALE => AssetStatus::Stale,
            _ => AssetStatus::Unconfirmed,
        }
    }
}

/// Returns what a report would take away from a known asset, if anything.
fn loss(known: &StoredAsset, found: &Observation) -> Option<Loss> {
    let before = known.flags();
    // After a restore, the ledger may list a finding as open although the current version lacks it.
    let is_current = known.state.is_some() || known.identity.key.kind == AssetType::Finding;
    match found.presence {
        Presence::Gone if is_current && !before.gone => Some(Loss::Gone),
        _ if before.resolves == Some(true)
            && Flags::of(&found.attributes).resolves == Some(false) =>
        {
            Some(Loss::Unresolved)
        }
        _ => None,
    }
}

/// Updates the servers that showed an asset. A server is kept until it denies the asset. The number
/// of silent ones is capped, because a rotating pool would make it grow without limit.
fn update_places(places: &mut Places, answers: &Answers) {
    let has_denied = |place| {
        answers
            .denials
            .iter()
            .any(|proof| proof.by() == Some(place) && proof.doubt().is_none())
    };
    let silent = places
        .keys()
        .copied()
        .filter(|place| !answers.places.contains_key(place) && !has_denied(*place));
    let silent: Vec<_> = silent.take(MAX_SILENT_PLACES).collect();
    places.retain(|place, _| answers.places.contains_key(place) || silent.contains(place));
    for (place, notes) in &answers.places {
        places.entry(*place).or_default().extend(notes.clone());
    }
}

/// Returns the attributes of an asset that is gone, but stays in the graph.
pub(super) fn tombstone(attributes: &Attributes, kind: AssetType) -> Attributes {
    let mut kept = Attributes::from_iter([(Attribute::Gone.to_string(), true.into())]);
    if kind.is_name() {
        kept.insert(Attribute::Resolves.to_string(), false.into());
    }
    if let Some(seed) = attributes.value(Attribute::Seed) {
        kept.insert(Attribute::Seed.to_string(), seed.clone());
    }
    kept
}

/// Builds the record of an asset that no version has contained.
fn first_sighting(report: &DraftAsset) -> StoredAsset {
    let identity = AssetIdentity {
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
        places: Places::new(),
    };
    StoredAsset {
        identity,
        state: None,
    }
}

const MISSES_TO_STALE: i64 = 3;
const MAX_VANTAGES: usize = 4;
const MAX_SILENT_PLACES: usize = 16;
