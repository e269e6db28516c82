//! Maintains each version's stored counts, and deletes the versions that are no longer kept.

use super::diff;
use crate::model::{AssetType, VersionId};
use crate::store::{
    AsPublished, Change, ChangeCounts, FindingFilter, LARGE_GRAPH, Project, ReadTx, Result,
    Version, VersionView, WriteTx,
};

/// The number of past versions that are kept, in addition to the pinned ones.
pub const KEPT: usize = 20;

/// Recounts and finalises a version whose rows were written without an [`Edit`](super::Edit), and
/// so have not been counted.
pub async fn recount(tx: &mut WriteTx, project: &Project) -> Result<()> {
    let mut version = current(tx, project).await?;
    count(tx, &VersionView::current(project), &mut version).await?;
    tx.save_version(project, &version).await?;
    finalize(tx, project).await
}

/// Stores what has changed in the current version, so that a summary need not compute it. It also
/// queues the project for the mirror, and builds the Bloom index of a large graph.
pub(super) async fn finalize(tx: &mut WriteTx, project: &Project) -> Result<()> {
    tx.queue_project_for_mirror(project).await?;
    let version = Version {
        change: change(tx, project, project.version).await?,
        ..current(tx, project).await?
    };
    if version.total(None) >= LARGE_GRAPH {
        tx.ensure_bloom_index(project).await?;
    }
    tx.save_version(project, &version).await
}

/// Records the current version's totals as published, so that later triage cannot rewrite the past.
pub(super) async fn record_publication(tx: &mut WriteTx, project: &Project) -> Result<()> {
    let version = current(tx, project).await?;
    let findings = tx
        .count_findings(project.id(), &FindingFilter::open(version.number))
        .await?
        .into_iter()
        .collect();
    let as_published = Some(AsPublished {
        assets: version.total(None),
        findings,
    });
    tx.save_version(
        project,
        &Version {
            as_published,
            ..version
        },
    )
    .await
}

pub(super) async fn current(tx: &mut ReadTx, project: &Project) -> Result<Version> {
    Ok(tx
        .version(project.id(), project.version())
        .await?
        .unwrap_or_else(|| Version::new(project.version)))
}

/// Recomputes the changes of each kept version. It is needed after triage, because the counts leave
/// out muted findings and false positives.
pub(super) async fn recount_changes(tx: &mut WriteTx, project: &Project) -> Result<()> {
    for mut version in tx.versions(project.id()).await? {
        if version.change.is_some() {
            version.change = change(tx, project, version.number).await?;
            tx.save_version(project, &version).await?;
        }
    }
    Ok(())
}

/// Counts the changes from the previous kept version to version `number`. Returns `None` if there
/// is no previous one but version 0.
async fn change(tx: &mut ReadTx, project: &Project, number: i64) -> Result<Option<ChangeCounts>> {
    let before = tx.version_before(project.id(), VersionId(number)).await?;
    let Some(since) = tx
        .version(project.id(), before)
        .await?
        .filter(|_| before > VersionId(0))
    else {
        return Ok(None);
    };
    let mut change = diff::count(tx, project.id(), before, VersionId(number)).await?;
    let findings = tx
        .finding_changes_since(project.id(), &since, VersionId(number))
        .await?;
    let counts = change.counts.entry(AssetType::Finding).or_default();
    counts.extend([
        (Change::Added, findings.new.len() as i64),
        (Change::Removed, findings.fixed.len() as i64),
    ]);
    counts.retain(|_, count| *count > 0);
    change.counts.retain(|_, counts| !counts.is_empty());
    Ok(Some(change))
}

/// Sets a version's asset counts to those of a view.
pub async fn count(tx: &mut ReadTx, view: &VersionView, version: &mut Version) -> Result<()> {
    (version.counts, version.unconfirmed, version.stale) = Default::default();
    for (kind, status, count) in tx.count_nodes(view).await? {
        version.count(kind, status, count);
    }
    Ok(())
}

/// Deletes the versions beyond those that are kept, and the leftovers of old runs.
pub async fn trim(tx: &mut WriteTx, project: &Project) -> Result<()> {
    let versions = tx.versions(project.id()).await?;
    let past = versions
        .iter()
        .filter(|version| !version.pinned && version.number != project.version);
    let surplus: Vec<VersionId> = past.skip(KEPT).map(Version::id).collect();
    tx.delete_versions(project.id(), &surplus).await?;
    let mut kept = Vec::from_iter(
        versions
            .into_iter()
            .filter(|version| !surplus.contains(&version.id())),
    );
    for version in &mut kept {
        if version
            .change
            .as_ref()
            .is_some_and(|change| surplus.contains(&VersionId(change.since_version)))
        {
            version.change = change(tx, project, version.number).await?;
            tx.save_version(project, version).await?;
        }
    }
    let spared: Vec<String> = kept.into_iter().filter_map(|version| version.run).collect();
    let month_ago = crate::model::now() - jiff::SignedDuration::from_hours(30 * 24);
    tx.clear_old_runs(project.id(), month_ago, &spared).await
}
