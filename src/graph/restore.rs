//! Going back to an older version.

use std::collections::HashMap;
use std::ops::ControlFlow;

use super::Edit;
use super::ledger::{self, ChangeReason};
use super::versions::{conclude, current, note_publication, trim};
use crate::model::VersionId;
use crate::model::{AssetType, FindingStatus};
use crate::store::{CHUNK, Result, Version};

/// Makes a new current version that holds just what an older one does. The one that was current stays as history.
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
        let back = transitions
            .iter()
            .filter(|it| it.key.kind == AssetType::Finding && it.before.is_none());
        let back: Vec<i64> = back.map(|transition| transition.id).collect();
        edit.apply(transitions).await?;
        // A restore is no evidence either way: what comes back wants a retest, and what leaves is not fixed.
        let unsettle = |status| {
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
        ledger::move_status(edit, &back, unsettle, reason, &HashMap::new()).await?;
    }
    edit.tx.restore_edges(edit.project, older.id()).await?;
    edit.tx.clear_held_removals(edit.project.id(), None).await?;
    note_publication(edit.tx, edit.project).await?;
    conclude(edit.tx, edit.project).await?;
    trim(edit.tx, edit.project).await
}
