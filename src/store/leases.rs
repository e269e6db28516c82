//! Leases, which record the process that runs a project's scans.
//!
//! Only one process holds a project's lease, so that one gate sees all of the project's traffic.

use super::sql::args;
use super::{Project, ReadTx, Result, StoreError, WriteTx};
use crate::model::ProjectId;

impl ReadTx {
    pub async fn holds_lease(&mut self, project_id: &ProjectId, holder: &str) -> Result<bool> {
        let sql = "SELECT count(*) AS n FROM leases WHERE project_id = $1 AND holder = $2";
        Ok(self.fetch_int(sql, args![project_id, holder]).await? > 0)
    }

    /// Returns whether any live process holds the lease.
    pub async fn is_leased(&mut self, project_id: &ProjectId) -> Result<bool> {
        let sql = format!(
            "SELECT count(*) AS n FROM leases WHERE project_id = $1 AND expires_at >= {}",
            self.now_sql()
        );
        Ok(self.fetch_int(sql, args![project_id]).await? > 0)
    }

    /// Returns the projects that have an active run and that no other process supervises.
    pub async fn unsupervised_projects(&mut self, holder: &str) -> Result<Vec<ProjectId>> {
        let sql = format!(
            "SELECT DISTINCT project_id FROM runs r WHERE state IN ('running', 'paused') \
             AND NOT EXISTS (SELECT 1 FROM leases l WHERE l.project_id = r.project_id \
             AND l.holder <> $1 AND l.expires_at >= {})",
            self.now_sql()
        );
        self.fetch_all(sql, args![holder], |row| {
            row.text("project_id").map(ProjectId::new)
        })
        .await
    }
}

impl WriteTx {
    /// Takes or renews the lease. Returns `false` if another process holds it.
    pub async fn take_lease(&mut self, project: &Project, holder: &str) -> Result<bool> {
        let now = self.now_sql();
        let sql = format!(
            "INSERT INTO leases (org_id, project_id, holder, expires_at) \
             VALUES ($1, $2, $3, {now} + $4) ON CONFLICT (project_id) DO UPDATE \
             SET holder = excluded.holder, expires_at = excluded.expires_at \
             WHERE leases.holder = excluded.holder OR leases.expires_at < {now}"
        );
        Ok(self
            .execute(sql, [project.tenant(), args![holder, LEASE_MS]].concat())
            .await?
            == 1)
    }

    /// Renews the lease, and fails if another process has taken it over. Every write of a run calls
    /// this before it commits.
    pub async fn renew_lease(&mut self, project_id: &ProjectId, holder: &str) -> Result<()> {
        let sql = format!(
            "UPDATE leases SET expires_at = {} + $3 WHERE project_id = $1 AND holder = $2",
            self.now_sql()
        );
        match self
            .execute(sql, args![project_id, holder, LEASE_MS])
            .await?
        {
            0 => Err(StoreError::LeaseLost),
            _ => Ok(()),
        }
    }

    pub async fn release_lease(&mut self, project_id: &ProjectId, holder: &str) -> Result<()> {
        self.execute(
            "DELETE FROM leases WHERE project_id = $1 AND holder = $2",
            args![project_id, holder],
        )
        .await?;
        Ok(())
    }
}

const LEASE_MS: i64 = 4000;
