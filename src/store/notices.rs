//! Notices that a stop or a narrower scope is waiting for its turn to write.
//!
//! Such a change may queue behind a long write, such as an import. It posts a notice first, outside any write, and
//! the gates that it concerns send nothing while the notice stands. A notice is a lock, so it ends with its process.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use super::sql::{PendingChangeLock, args};
use super::{Project, ReadTx, Result, Store, StoreError, WriteTx};
use crate::model::OrgId;
use crate::model::ProjectId;
use crate::model::sha256;

impl Store {
    /// As [`Self::lock_project`], and the project's runs are silent until the write has ended.
    pub(crate) async fn lock_to_narrow(
        &self,
        project_id: &ProjectId,
    ) -> Result<(WriteTx, Project)> {
        let notice = self.post_notice(project_id.as_str()).await?;
        let (tx, project) = self.lock_project(project_id).await?;
        Ok((tx.keeping(notice), project))
    }

    /// As [`Self::begin_write`], and all the organisation's runs are silent until the write has ended.
    pub(crate) async fn write_to_narrow(&self, org_id: &OrgId) -> Result<WriteTx> {
        let notice = self.post_notice(org_id.as_str()).await?;
        Ok(self.begin_write().await?.keeping(notice))
    }

    /// A snapshot for a gate, with whether a notice concerns the project. A change whose notice has ended is in it.
    pub(crate) async fn read_for_gate(
        &self,
        org_id: &OrgId,
        project_id: &ProjectId,
    ) -> Result<(ReadTx, bool)> {
        let mut tx = self.begin_gate_read().await?;
        let has_notice = if tx.is_sqlite() {
            [org_id.as_str(), project_id.as_str()]
                .iter()
                .any(|subject| is_locked(&self.notice_file(subject)))
        } else {
            let sql = format!(
                "SELECT count(*) AS n FROM pg_locks WHERE locktype = 'advisory' AND classid = {ADVISORY_CLASS}
                 AND CAST(objid AS BIGINT) IN ($1, $2)
                 AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
            );
            let has_notice = tx
                .number(sql, args![key(org_id.as_str()), key(project_id.as_str())])
                .await?
                > 0;
            drop(tx);
            tx = self.begin_gate_read().await?;
            has_notice
        };
        Ok((tx, has_notice))
    }

    async fn post_notice(&self, subject: &str) -> Result<Option<PendingChangeLock>> {
        if !self.is_sqlite() {
            let mut tx = self.begin_read().await?;
            let sql = format!(
                "SELECT 1 FROM pg_advisory_xact_lock_shared({ADVISORY_CLASS}, CAST($1 AS INTEGER))"
            );
            tx.all(sql, args![key(subject)], |_| Ok(())).await?;
            return Ok(Some(PendingChangeLock::Advisory {
                _holding: Box::new(tx),
            }));
        }
        let path = self.notice_file(subject);
        let post = move || {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            let file = File::create(path)?;
            file.lock_shared()
                .map(|()| PendingChangeLock::File { _locked: file })
        };
        let posted = tokio::task::spawn_blocking(post)
            .await
            .map_err(|error| StoreError::Open(error.to_string()))?;
        // A full disk must not keep a run from being stopped.
        Ok(posted
            .inspect_err(|error| tracing::warn!(%error, "running scans learn of this change only once it is stored"))
            .ok())
    }

    fn notice_file(&self, subject: &str) -> PathBuf {
        self.home().join("notices").join(key(subject).to_string())
    }
}

/// Another gate that looks in the same moment makes this true too, which only costs a pause until the next look.
fn is_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
}

/// A number below 2^28 for an organisation's or a project's id.
fn key(subject: &str) -> i64 {
    i64::from_str_radix(sha256(subject.as_bytes()).get(..7).unwrap_or_default(), 16)
        .unwrap_or_default()
}

const ADVISORY_CLASS: i32 = 7;
