//! Adds the address ranges that registries report to the scope as pending entries, for the operator
//! to approve.

use std::collections::HashSet;

use crate::model::{GapKind, Stage};
use crate::scope::list::MAX_ENTRIES;
use crate::stages::TaskOutput;
use crate::store::{EntryState, Owner, Project, Result, ScopeRequest, ScopeRow, WriteTx};

/// Stores the entries that `batch` proposes. An entry that the scope already has keeps its state,
/// so a rejected range is not proposed again.
pub(super) async fn add_pending(
    tx: &mut WriteTx,
    project: &Project,
    batch: &mut TaskOutput,
) -> Result<()> {
    if batch.proposed.is_empty() {
        return Ok(());
    }
    let owner = Owner::from(project);
    let mut known: HashSet<ScopeRequest> = tx
        .scope_rows(&owner)
        .await?
        .into_iter()
        .map(|row| row.request)
        .collect();
    // Half of a scope stays free for what people add.
    let room = (MAX_ENTRIES / 2).saturating_sub(known.len());
    let new = batch
        .proposed
        .drain(..)
        .map(ScopeRequest::Include)
        .filter(|request| known.insert(request.clone()));
    let row = |request| ScopeRow {
        request,
        state: EntryState::Pending,
        requested_by: "registry".into(),
        decided_by: String::new(),
    };
    let mut rows: Vec<ScopeRow> = new.map(row).collect();
    if rows.len() > room {
        batch.gap(
            Stage::Registry,
            GapKind::CapHit,
            "ranges",
            "there are more than the scope has room for",
        );
        rows.truncate(room);
    }
    if rows.is_empty() {
        Ok(())
    } else {
        tx.change_scope(&owner, &rows, &[]).await
    }
}
