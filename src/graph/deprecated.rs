//! Names and signatures of earlier releases, kept so that programs written against them compile.

use std::io::Write;
use std::ops::ControlFlow;

use ipnet::IpNet;

use super::diff::{self, Difference};
use super::ledger::{self, ChangeReason};
use super::{Edit, export};
use crate::model::{AssetKey, ProjectId, RunId, VersionId};
use crate::store::{self, ArtefactError, FindingRecord, Project, ReadTx, VersionView};
use crate::triage::mute::MuteRules;

#[deprecated(note = "renamed to `rescore`")]
pub async fn weigh(
    tx: &mut ReadTx,
    view: &VersionView,
    routable: &[IpNet],
    records: &mut [FindingRecord],
) -> store::Result<()> {
    ledger::rescore(tx, view, routable, records).await
}

#[deprecated(note = "renamed to `preview_mute_rules`")]
pub async fn sweep(
    tx: &mut ReadTx,
    project: &Project,
    rules: &MuteRules,
) -> store::Result<Vec<(Option<FindingRecord>, FindingRecord)>> {
    ledger::preview_mute_rules(tx, project, rules).await
}

#[deprecated(note = "use `amend_version`")]
pub async fn amend(
    edit: &mut Edit<'_>,
    draft: &str,
    reason: ChangeReason<'_>,
) -> store::Result<()> {
    super::amend_version(edit, &RunId::new(draft), reason).await
}

#[deprecated(note = "use `each_difference`")]
pub async fn each(
    tx: &mut ReadTx,
    project_id: &str,
    (from, to): (i64, i64),
    with_muted: bool,
    after: Option<&AssetKey>,
    visit: impl FnMut(Difference) -> ControlFlow<()> + Send,
) -> store::Result<()> {
    let versions = (VersionId(from), VersionId(to));
    diff::each_difference(
        tx,
        &ProjectId::new(project_id),
        versions,
        with_muted,
        after,
        visit,
    )
    .await
}

#[deprecated(note = "use `write_findings`")]
pub async fn findings(
    tx: &mut ReadTx,
    project_id: &str,
    version: i64,
    out: &mut (impl Write + Send),
) -> Result<(), ArtefactError> {
    export::write_findings(tx, &ProjectId::new(project_id), VersionId(version), out).await
}

#[deprecated(note = "use `write_changes`")]
pub async fn changes(
    tx: &mut ReadTx,
    project_id: &str,
    run_id: &str,
    out: &mut (impl Write + Send),
) -> Result<(), ArtefactError> {
    export::write_changes(tx, &ProjectId::new(project_id), &RunId::new(run_id), out).await
}

#[deprecated(note = "use `run_changed_anything`")]
pub async fn has_changes(
    tx: &mut ReadTx,
    project_id: &str,
    run_id: &str,
) -> Result<bool, ArtefactError> {
    export::run_changed_anything(tx, &ProjectId::new(project_id), &RunId::new(run_id)).await
}

#[deprecated(note = "renamed to `EvidenceLink`")]
pub type Link = super::EvidenceLink;

#[deprecated(note = "renamed to `RunCoverage`")]
pub use super::RunCoverage as Ending;

#[deprecated(note = "renamed to `WalkStep`")]
pub type Step = super::WalkStep;

#[deprecated(note = "renamed to `WalkResult`")]
pub type Walked = super::WalkResult;
