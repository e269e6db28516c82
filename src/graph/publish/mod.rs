//! Turns a run's draft into a version, within its caller's transaction.
//!
//! `merge` first applies everything that the run saw, and sets aside what it denied. `losses`
//! gathers the facts about those assets, with help from `mass_loss`, and `decision` decides each
//! one. `prune` carries out the decisions of a full run, and `retest` those of a retest. `accept`
//! carries out the held removals that a person later accepts.
//!
//! Nothing is removed without evidence: see docs/reference/proof.md.

mod accept;
mod decision;
mod losses;
mod mass_loss;
mod merge;
mod prune;
mod retest;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub(crate) use accept::accept_removals;

use super::ledger::ChangeReason;
use super::{Edit, versions};
use crate::model::{Attribute, AttributeMap, Gap, GapKind, RunId, RunMode, Stage};
use crate::store::{
    HeldRemoval, NodeFilter, Result, Retest, Run, StoredAsset, Version, VersionView,
};

/// How much of the attack surface a run has covered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunCoverage {
    /// A full run that completed. Only such a run removes assets.
    Whole,
    /// A full run that was stopped or failed.
    Broken,
    /// A run that looked at only part of the graph.
    Partial,
}

/// The result of publishing a run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Published {
    pub version: i64,
    /// This is set if something that seemed gone was carried forward anyway. The run's gaps give
    /// the causes.
    pub held: Option<&'static str>,
    /// For a retest, the verdict on each of its findings.
    pub retests: Vec<Retest>,
}

/// The state of one publication.
pub(super) struct Publisher<'a, 'e> {
    edit: &'a mut Edit<'e>,
    draft: &'a RunId,
    /// This is `None` if the run's vantage is not known.
    vantage: Option<&'a str>,
    coverage: RunCoverage,
    /// Whether a person vouches for the removals, in place of a run.
    is_accepting: bool,
    /// The removals that are held back for a person to accept.
    holds: Vec<HeldRemoval>,
    /// The assets that are proved gone but stay in the graph. Their outgoing edges are to be ended.
    unlinked: Vec<i64>,
    /// The findings that are to be entered into the ledger.
    findings: Vec<i64>,
}

/// Publishes a run, and clears its draft.
pub async fn publish(edit: &mut Edit<'_>, run: &Run, coverage: RunCoverage) -> Result<Published> {
    let has_seen = edit.tx.draft_has_seen(run.id()).await?;
    let makes_version = run.is_full() && (has_seen || coverage == RunCoverage::Whole);
    if makes_version {
        open_version(edit, run, has_seen).await?;
    }
    let coverage = if coverage == RunCoverage::Broken && !has_seen {
        RunCoverage::Partial
    } else {
        coverage
    };
    let mut publisher = Publisher::new(
        edit,
        run.id(),
        run.vantage.as_deref().filter(|_| !run.vantage_moved),
        coverage,
    );
    tracing::debug!(
        run = run.id,
        version = publisher.edit.project.version,
        "publishing"
    );
    let denied = publisher
        .merge_draft(ChangeReason {
            by: "scan",
            why: "its check failed",
        })
        .await?;
    let mut retests = Vec::new();
    if coverage == RunCoverage::Whole {
        publisher
            .edit
            .tx
            .clear_held_removals(run.project_id(), None)
            .await?;
        publisher.prune(denied).await?;
    } else if let Some(partial) = run
        .partial
        .as_ref()
        .filter(|partial| !partial.findings.is_empty())
    {
        retests = publisher
            .conclude_retest(&partial.findings, &denied)
            .await?;
    } else {
        publisher.holds.clear();
    }
    if coverage != RunCoverage::Partial {
        publisher.carry_forward().await?;
    }
    let held = publisher
        .record_holds()
        .await?
        .then_some("what seemed gone lacks proof");
    edit.tx.clear_draft(run.id()).await?;
    if makes_version {
        versions::record_publication(edit.tx, edit.project).await?;
    }
    versions::finalize(edit.tx, edit.project).await?;
    versions::trim(edit.tx, edit.project).await?;
    Ok(Published {
        version: edit.project.version,
        held,
        retests,
    })
}

/// Merges a draft that belongs to no run into the current version, and clears the draft. Nothing is
/// removed. `reason` goes into the timeline of the findings that the draft reports.
pub async fn amend_version(
    edit: &mut Edit<'_>,
    draft: &RunId,
    reason: ChangeReason<'_>,
) -> Result<()> {
    Publisher::new(edit, draft, None, RunCoverage::Partial)
        .merge_draft(reason)
        .await?;
    edit.tx.clear_draft(draft).await?;
    versions::finalize(edit.tx, edit.project).await
}

impl<'a, 'e> Publisher<'a, 'e> {
    pub(super) fn new(
        edit: &'a mut Edit<'e>,
        draft: &'a RunId,
        vantage: Option<&'a str>,
        coverage: RunCoverage,
    ) -> Self {
        Self {
            edit,
            draft,
            vantage,
            coverage,
            is_accepting: false,
            holds: Vec::new(),
            unlinked: Vec::new(),
            findings: Vec::new(),
        }
    }

    /// Returns whether this run has observed an asset. It is valid only once the draft is merged.
    fn has_seen(&self, asset: &StoredAsset) -> bool {
        asset.identity.last_run == self.draft.as_str() && asset.identity.missed == 0
    }

    /// Returns whether an asset has been seen from this run's vantage. One that no run has seen,
    /// such as an imported one, belongs to every vantage.
    fn is_same_vantage(&self, asset: &StoredAsset) -> bool {
        let vantages = &asset.identity.vantages;
        self.is_accepting
            || vantages.is_empty()
            || vantages
                .iter()
                .any(|known| Some(known.as_str()) == self.vantage)
    }

    /// Stores the held removals, with one coverage gap for each cause. Returns `false` if there are
    /// none.
    async fn record_holds(&mut self) -> Result<bool> {
        let by_asset: BTreeMap<i64, HeldRemoval> = self
            .holds
            .drain(..)
            .map(|hold| (hold.asset_id, hold))
            .collect();
        let holds = Vec::from_iter(by_asset.into_values());
        self.edit
            .tx
            .hold_removals(self.edit.project, self.draft, &holds)
            .await?;
        let mut by_cause = BTreeMap::<&str, Vec<i64>>::new();
        for hold in &holds {
            by_cause.entry(&hold.cause).or_default().push(hold.asset_id);
        }
        let mut gaps = Vec::new();
        for (cause, ids) in by_cause {
            let Some(first) = self
                .edit
                .tx
                .stored_assets(ids.get(..1).unwrap_or_default())
                .await?
                .pop()
            else {
                continue;
            };
            // The example is a site or a host, because a client can read the gaps but must not see
            // a finding's id.
            let example = self
                .site_of(&first)
                .await?
                .map_or(first.identity.host, |site| site.value);
            let others = if ids.len() > 1 {
                format!(" and {} more", ids.len() - 1)
            } else {
                String::new()
            };
            let subject = format!("{example}{others}");
            let reason = format!(
                "kept as unconfirmed, since {cause}; if the change is real, a person can run \
                 `vedette accept`"
            );
            gaps.push(Gap {
                stage: Stage::Scope,
                kind: GapKind::RemovalsHeld,
                subject,
                reason,
            });
        }
        self.edit
            .tx
            .add_gaps(self.edit.project, self.draft, &gaps)
            .await?;
        Ok(!holds.is_empty())
    }
}

/// Starts a new version, unless the run overwrites the current one or that contains nothing worth
/// keeping.
async fn open_version(edit: &mut Edit<'_>, run: &Run, has_seen: bool) -> Result<()> {
    let number = edit.project.version;
    let current = versions::current(edit.tx, edit.project).await?;
    let reused = match number {
        0 => !has_seen,
        _ => {
            !current.pinned
                && (run.mode == RunMode::Overwrite || contains_only_seeds(edit, &current).await?)
        }
    };
    let mut version = if reused { current } else { current.successor() };
    version.run = Some(run.id.clone());
    edit.project.version = version.number;
    edit.tx.save_version(edit.project, &version).await?;
    edit.tx.save_project(edit.project).await
}

async fn contains_only_seeds(edit: &mut Edit<'_>, current: &Version) -> Result<bool> {
    const MAX_SEEDS: usize = 300;
    if current.counts.values().sum::<i64>() > MAX_SEEDS as i64 {
        return Ok(false);
    }
    let nodes = edit
        .tx
        .nodes(
            &VersionView::current(edit.project),
            &NodeFilter::default(),
            None,
            MAX_SEEDS,
        )
        .await?;
    Ok(nodes.iter().all(|node| {
        node.asset.attributes.has(Attribute::Gone)
            || node.asset.attributes.keys().eq([Attribute::Seed.as_str()])
    }))
}

/// A limit on the number of edges that is never reached.
const ALL_LINKS: usize = 1 << 40;
