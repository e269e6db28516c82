//! Restores an older version.

use std::collections::HashMap;
use std::ops::ControlFlow;

use super::Edit;
use super::ledger::{self, ChangeReason};
use super::versions::{current, finalize, record_publication, trim};
use crate::model::{AssetType, FindingStatus, VersionId};
use crate::store::{CHUNK, Result, Version};

/// Makes a new current version with exactly the content of an older one. The version that was
/// current stays as history.
pub async fn restore(edit: &mut Edit<'_>, older: &Version, by: &str) -> Result<()> {
    let before = edit.project.version;
    let next = current(edit.tx, edit.project).await?.successor();
    edit.project.version += 1;
    edit.tx.save_project(edit.project).await?;
    let version = Version {
        restored_from: Some(older.number),
        run: older.run.clone(),
        ..next
    };
    edit.tx.save_version(edit.project, &version).await?;
    tracing::debug!(from = older.number, version = version.number, "restoring");
    let mut after = None;
    loop {
        let mut transitions = Vec::new();
        let gather = |transition| {
            transitions.push(transition);
            if transitions.len() < 20 * CHUNK {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        };
        edit.tx
            .each_transition(
                edit.project.id(),
                (VersionId(before), older.id()),
                true,
                after.as_ref(),
                gather,
            )
            .await?;
        let Some(last) = transitions.last() else {
            break;
        };
        after = Some(last.key.clone());
        let returning_findings = transitions.iter().filter(|transition| {
            transition.key.kind == AssetType::Finding && transition.before.is_none()
        });
        let returning_findings: Vec<i64> =
            returning_findings.map(|transition| transition.id).collect();
        edit.apply(transitions).await?;
        // A restore proves nothing: a fixed finding that comes back needs a retest, and a finding
        // that leaves is not marked as fixed.
        let require_retest = |status| {
            if status == FindingStatus::Fixed {
                FindingStatus::RetestRequired
            } else {
                status
            }
        };
        let reason = ChangeReason {
            by,
            why: "a version that holds it was restored",
        };
        ledger::move_status(
            edit,
            &returning_findings,
            require_retest,
            reason,
            &HashMap::new(),
        )
        .await?;
    }
    edit.tx.restore_edges(edit.project, older.id()).await?;
    edit.tx.clear_held_removals(edit.project.id(), None).await?;
    record_publication(edit.tx, edit.project).await?;
    finalize(edit.tx, edit.project).await?;
    trim(edit.tx, edit.project).await
}
