//! Tells the gates that a stop, or a change that narrows the scope, is waiting to be written.
//!
//! Such a change may queue behind a long write, such as an import. It therefore first takes a
//! [`PendingChangeLock`], outside any write, and the gates concerned send nothing while that lock
//! is held. Because it is a lock, it is released if its process dies.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use super::sql::{PendingChangeLock, args};
use super::{Project, ReadTx, Result, Store, StoreError, WriteTx};
use crate::model::{OrgId, ProjectId, sha256};

impl Store {
    /// Works like [`Self::lock_project`], and keeps the project's runs from sending anything until
    /// the write has ended.
    pub(crate) async fn lock_to_narrow(
        &self,
        project_id: &ProjectId,
    ) -> Result<(WriteTx, Project)> {
        let pending_change = self.lock_pending_change(project_id.as_str()).await?;
        let (tx, project) = self.lock_project(project_id).await?;
        Ok((tx.with_pending_change(pending_change), project))
    }

    /// Works like [`Self::begin_write`], and keeps all of the organisation's runs from sending
    /// anything until the write has ended.
    pub(crate) async fn write_to_narrow(&self, org_id: &OrgId) -> Result<WriteTx> {
        let pending_change = self.lock_pending_change(org_id.as_str()).await?;
        Ok(self
            .begin_write()
            .await?
            .with_pending_change(pending_change))
    }

    /// Returns a snapshot for a gate, and whether a change to the project is pending. The snapshot
    /// includes every change whose lock has been released.
    pub(crate) async fn read_for_gate(
        &self,
        org_id: &OrgId,
        project_id: &ProjectId,
    ) -> Result<(ReadTx, bool)> {
        let mut tx = self.begin_gate_read().await?;
        let has_pending_change = if tx.is_sqlite() {
            [org_id.as_str(), project_id.as_str()]
                .iter()
                .any(|owner_id| is_locked(&self.lock_file(owner_id)))
        } else {
            let sql = format!(
                "SELECT count(*) AS n FROM pg_locks WHERE locktype = 'advisory' \
                 AND classid = {ADVISORY_CLASS} AND CAST(objid AS BIGINT) IN ($1, $2) \
                 AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
            );
            let has_pending_change = tx
                .fetch_int(
                    sql,
                    args![lock_key(org_id.as_str()), lock_key(project_id.as_str())],
                )
                .await?
                > 0;
            // The query above fixed the snapshot, so a new one is needed to see a change that has
            // committed since.
            drop(tx);
            tx = self.begin_gate_read().await?;
            has_pending_change
        };
        Ok((tx, has_pending_change))
    }

    async fn lock_pending_change(&self, owner_id: &str) -> Result<Option<PendingChangeLock>> {
        if !self.is_sqlite() {
            let mut tx = self.begin_read().await?;
            let sql = format!(
                "SELECT 1 FROM pg_advisory_xact_lock_shared({ADVISORY_CLASS}, CAST($1 AS INTEGER))"
            );
            tx.fetch_all(sql, args![lock_key(owner_id)], |_| Ok(()))
                .await?;
            return Ok(Some(PendingChangeLock::Advisory {
                _transaction: Box::new(tx),
            }));
        }
        let path = self.lock_file(owner_id);
        let take_lock = move || {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            let file = File::create(path)?;
            file.lock_shared()
                .map(|()| PendingChangeLock::File { _file: file })
        };
        let locked = tokio::task::spawn_blocking(take_lock)
            .await
            .map_err(|error| StoreError::Open(error.to_string()))?;
        // A failure is only logged, because a full disk must not keep a run from being stopped.
        Ok(locked
            .inspect_err(|error| {
                tracing::warn!(%error, "running scans learn of this change only \
                once it is stored")
            })
            .ok())
    }

    fn lock_file(&self, owner_id: &str) -> PathBuf {
        self.home()
            .join("notices")
            .join(lock_key(owner_id).to_string())
    }
}

/// Returns whether the file is locked. Another gate that checks at the same moment also makes this
/// true, which only costs a pause until the next check.
fn is_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
}

/// Hashes an organisation's or a project's id to a number below 2^28.
fn lock_key(owner_id: &str) -> i64 {
    i64::from_str_radix(sha256(owner_id.as_bytes()).get(..7).unwrap_or_default(), 16)
        .unwrap_or_default()
}

const ADVISORY_CLASS: i32 = 7;
