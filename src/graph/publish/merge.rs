//! Lays what a run reported over the current version.

use std::collections::{HashMap, HashSet};

use super::losses::Denied;
use super::{Publisher, RunCoverage};
use crate::graph::ledger::{self, ChangeReason};
use crate::model::Attribute;
use crate::model::AttributeMap;
use crate::model::{
    Answers, AssetStatus, AssetType, Attributes, Flags, Observation, Places, Presence,
};
use crate::store::{
    AssetIdentity, AssetState, CHUNK, DraftAsset, HeldRemoval, Loss, Result, StoredAsset,
};

impl Publisher<'_, '_> {
    /// Gives back, unmerged, the reports that would take something away. `reason` goes into the timeline of the
    /// findings that it reports.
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
                .map(|held| (held.identity.id, held))
                .collect();
            let (mut newcomers, mut returners, mut transitions) =
                (Vec::new(), Vec::new(), Vec::new());
            for mut report in reports {
                let is_known = known.contains_key(&report.id);
                let mut held = known
                    .remove(&report.id)
                    .unwrap_or_else(|| newcomer(&report));
                if let Some(loss) = loss(&held, &report.observation).filter(|_| is_known) {
                    denied.push(Denied {
                        known: held,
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
                        rotating.contains(&held.identity.host).then_some(true),
                    );
                }
                let state = self.next_state(&mut held, &report);
                if held.state.is_some() || state.is_some() {
                    transitions.push(held.becoming(state));
                    if is_known {
                        &mut returners
                    } else {
                        &mut newcomers
                    }
                    .push(held.identity);
                }
            }
            self.edit
                .tx
                .add_identities(self.edit.project, &newcomers)
                .await?;
            self.edit
                .tx
                .put_identities(self.edit.project, &returners)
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

    /// Merges the reports of assets whose loss is proved, and which stay in the graph all the same.
    pub(super) async fn merge_proven(
        &mut self,
        assets: Vec<(StoredAsset, DraftAsset)>,
    ) -> Result<()> {
        let (mut identities, mut transitions) = (Vec::new(), Vec::new());
        for (mut held, report) in assets {
            let state = self.next_state(&mut held, &report);
            transitions.push(held.becoming(state));
            identities.push(held.identity);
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

    /// Marks as unconfirmed, and in the end as stale, what a full run neither saw nor showed to be gone.
    pub(super) async fn carry_forward(&mut self) -> Result<()> {
        let mut after = None;
        loop {
            let overlooked = self
                .edit
                .tx
                .unobserved_assets(self.edit.project.id(), self.draft, after.as_ref())
                .await?;
            let Some(last) = overlooked.last() else {
                return Ok(());
            };
            after = Some(last.identity.key.clone());
            let (mut identities, mut transitions) = (Vec::new(), Vec::new());
            for mut held in overlooked {
                let status = self.miss(&mut held);
                transitions.push(
                    held.becoming(
                        held.state
                            .clone()
                            .map(|state| AssetState { status, ..state }),
                    ),
                );
                identities.push(held.identity);
            }
            self.edit
                .tx
                .put_identities(self.edit.project, &identities)
                .await?;
            self.edit.apply(transitions).await?;
        }
    }

    fn next_state(&mut self, held: &mut StoredAsset, report: &DraftAsset) -> Option<AssetState> {
        let found = &report.observation;
        let known = held
            .state
            .as_ref()
            .map(|state| state.attributes.clone())
            .unwrap_or_default();
        let (is_new, before, reported) = (
            held.state.is_none(),
            held.flags(),
            Flags::of(&found.attributes),
        );
        let identity = &mut held.identity;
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
                self.account_for(identity);
                self.findings
                    .extend((report.key.kind == AssetType::Finding).then_some(report.id));
                Some(AssetState {
                    status: AssetStatus::Confirmed,
                    attributes,
                })
            }
            Presence::Gone
                if (found.kept && !reported.second_hand)
                    || (!is_new && (identity.judged || before.seed)) =>
            {
                self.account_for(identity);
                self.unlinked.push(report.id);
                Some(AssetState {
                    status: AssetStatus::Stale,
                    attributes: tombstone(&attributes, report.key.kind),
                })
            }
            // It was gone already, and stayed for a certificate that no longer names it.
            Presence::Gone => held
                .state
                .clone()
                .filter(|_| self.ending != RunCoverage::Whole),
            Presence::Lead if found.kept => {
                let is_imported_finding =
                    is_new && reported.second_hand && report.key.kind == AssetType::Finding;
                self.findings
                    .extend(is_imported_finding.then_some(report.id));
                Some(AssetState {
                    status: self.miss(held),
                    attributes,
                })
            }
            Presence::Lead => held.state.as_ref().map(|state| AssetState {
                status: state.status,
                attributes,
            }),
        }
    }

    fn account_for(&self, identity: &mut AssetIdentity) {
        (identity.last_run, identity.missed) = (self.draft.to_string(), 0);
        let vantage = self.vantage.unwrap_or("unknown");
        identity.vantages.retain(|known| known != vantage);
        identity.vantages.insert(0, vantage.to_owned());
        identity.vantages.truncate(MAX_VANTAGES);
    }

    /// The status of an asset that this run did not see. Only whole runs count towards staleness.
    fn miss(&self, held: &mut StoredAsset) -> AssetStatus {
        held.identity.last_run = self.draft.to_string();
        held.identity.missed += i64::from(self.ending == RunCoverage::Whole);
        match held.state.as_ref().map(|state| state.status) {
            Some(status) if self.ending == RunCoverage::Partial || status == AssetStatus::Stale => {
                status
            }
            _ if held.identity.missed >= MISSES_TO_STALE => AssetStatus::Stale,
            _ => AssetStatus::Unconfirmed,
        }
    }
}

/// What a report would take from an asset that the store knows.
fn loss(known: &StoredAsset, found: &Observation) -> Option<Loss> {
    let before = known.flags();
    // The ledger may hold a finding as open that the current version lacks, after a restore.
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

/// A place is kept until it denies the asset. Of those that said nothing, a rotating pool would leave ever more.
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

/// The attributes of an asset that is gone, but stays in the graph.
pub(super) fn tombstone(attributes: &Attributes, kind: AssetType) -> Attributes {
    let mut left = Attributes::from_iter([(Attribute::Gone.to_string(), true.into())]);
    left.extend(
        kind.is_name()
            .then(|| (Attribute::Resolves.to_string(), false.into())),
    );
    left.extend(
        attributes
            .value(Attribute::Seed)
            .map(|seed| (Attribute::Seed.to_string(), seed.clone())),
    );
    left
}

fn newcomer(report: &DraftAsset) -> StoredAsset {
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
