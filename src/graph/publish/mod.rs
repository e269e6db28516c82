//! Turns a run's draft into a version, in the one transaction of its caller.
//!
//! Nothing is removed without evidence: see docs/versions.md.

mod merge;
mod prune;

use super::ledger::Reason;
use super::{Edit, versions};
use crate::model::{AssetKey, AssetType, RunMode};
use crate::store::{Lens, NodeFilter, Result, Run, Version};

/// How much of the estate a run can speak for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// A full run that ran to its end. It alone removes.
    Whole,
    /// A full run that was stopped or failed.
    Broken,
    Partial,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Published {
    pub version: i64,
    /// Why something that seemed gone was carried forward all the same.
    pub held: Option<&'static str>,
}

pub(super) struct Publisher<'a, 'e> {
    edit: &'a mut Edit<'e>,
    draft: &'a str,
    /// `None` if it is not known where the run looked from.
    vantage: Option<&'a str>,
    ending: Ending,
    prunes: bool,
    /// Most of the estate has been out of sight for so long that it is stale. It stays, and the rest is pruned as usual.
    spares_stale: bool,
    held: Option<&'static str>,
    /// Assets that are shown to be gone, but stay: what they linked to is cut off.
    unlinked: Vec<i64>,
    /// Names that no longer lead to an address.
    unresolved: Vec<String>,
    findings: Vec<i64>,
}

/// Publishes a run, and clears its draft.
pub async fn publish(edit: &mut Edit<'_>, run: &Run, ending: Ending) -> Result<Published> {
    let has_seen = edit.tx.draft_has_seen(&run.id).await?;
    if run.is_full() && (has_seen || ending == Ending::Whole) {
        open_version(edit, run, has_seen).await?;
    }
    let ending = if ending == Ending::Broken && !has_seen { Ending::Partial } else { ending };
    let mut publisher = Publisher::new(edit, &run.id, run.vantage.as_deref().filter(|_| !run.vantage_moved), ending);
    if ending == Ending::Whole {
        let is_most = |(known, gone): (i64, i64)| gone * 2 > known && gone >= FEWEST_TO_HOLD;
        publisher.prunes = !is_most(publisher.edit.tx.vanished(&run.project_id, &run.id, false).await?);
        publisher.spares_stale = is_most(publisher.edit.tx.vanished(&run.project_id, &run.id, true).await?);
        let holds = !publisher.prunes || publisher.spares_stale;
        publisher.held = holds.then_some("most of the estate seemed gone at once");
    }
    tracing::debug!(run = run.id, version = publisher.edit.project.version, "publishing");
    publisher.merge_draft(Reason { by: "scan", why: "its check failed" }).await?;
    if publisher.prunes {
        publisher.prune().await?;
    }
    if let Some(partial) = &run.partial {
        let retested = partial.findings.iter().map(|id| AssetKey::new(AssetType::Finding, id));
        let ids: Vec<i64> = retested.map(|key| publisher.edit.project.asset_id(&key)).collect();
        publisher.close_retested(&ids).await?;
    }
    if ending != Ending::Partial {
        publisher.carry_forward().await?;
    }
    let held = publisher.held;
    edit.tx.clear_draft(&run.id).await?;
    versions::conclude(edit.tx, edit.project).await?;
    versions::trim(edit.tx, edit.project).await?;
    Ok(Published { version: edit.project.version, held })
}

/// Lays a draft that is no run's over the current version, and clears it. Nothing is removed.
/// `reason` goes into the timeline of the findings that it reports.
pub async fn amend(edit: &mut Edit<'_>, draft: &str, reason: Reason<'_>) -> Result<()> {
    Publisher::new(edit, draft, None, Ending::Partial).merge_draft(reason).await?;
    edit.tx.clear_draft(draft).await?;
    versions::conclude(edit.tx, edit.project).await
}

impl<'a, 'e> Publisher<'a, 'e> {
    pub(super) fn new(edit: &'a mut Edit<'e>, draft: &'a str, vantage: Option<&'a str>, ending: Ending) -> Self {
        let (unlinked, unresolved, findings) = Default::default();
        Self {
            edit,
            draft,
            vantage,
            ending,
            prunes: false,
            spares_stale: false,
            held: None,
            unlinked,
            unresolved,
            findings,
        }
    }
}

/// Makes the next version current, unless the run overwrites or the current one holds nothing worth keeping.
async fn open_version(edit: &mut Edit<'_>, run: &Run, has_seen: bool) -> Result<()> {
    let number = edit.project.version;
    let current = versions::current(edit.tx, edit.project).await?;
    let reused = match number {
        0 => !has_seen,
        _ => !current.pinned && (run.mode == RunMode::Overwrite || holds_only_seeds(edit, &current).await?),
    };
    let mut version = if reused { current } else { current.successor() };
    version.run = Some(run.id.clone());
    edit.project.version = version.number;
    edit.tx.save_version(edit.project, &version).await?;
    edit.tx.save_project(edit.project).await
}

async fn holds_only_seeds(edit: &mut Edit<'_>, current: &Version) -> Result<bool> {
    const FEW: usize = 300;
    if current.counts.values().sum::<i64>() > FEW as i64 {
        return Ok(false);
    }
    let nodes = edit.tx.nodes(&Lens::current(edit.project), &NodeFilter::default(), None, FEW).await?;
    Ok(nodes.iter().all(|node| node.asset.attributes.contains_key("gone") || node.asset.attributes.keys().eq(["seed"])))
}

/// In a tiny estate, half is no sign of anything.
const FEWEST_TO_HOLD: i64 = 4;
