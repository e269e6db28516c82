//! Records which worker handles which scope group of a run. Redis only announces that a job is on
//! offer.

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::sql::{Row, args, json};
use super::{Project, ReadTx, Result, StoreError, WriteTx};
use crate::model::{ProjectId, RunId};
use crate::settings::Overrides;

#[derive(Clone, Debug)]
pub struct WorkerJob {
    pub id: String,
    pub project_id: String,
    pub run_id: String,
    pub group: String,
    /// The run driver that offered the job, named as the holder of the project's lease.
    pub conductor: String,
    /// The configuration that the worker must use.
    pub terms: JobConfig,
    /// This is `None` while the job is on offer.
    pub worker: Option<String>,
    /// The error with which the worker gave up, if it was still able to report one.
    pub fault: Option<String>,
}

/// The part of the run driver's configuration that decides where packets go. It overrides the
/// worker's own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobConfig {
    pub defaults: Overrides,
    pub routable_nets: Vec<IpNet>,
}

impl WorkerJob {
    pub fn project_id(&self) -> &ProjectId {
        ProjectId::from_field(&self.project_id)
    }

    pub fn run_id(&self) -> &RunId {
        RunId::from_field(&self.run_id)
    }

    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            id: row.text("id")?,
            project_id: row.text("project_id")?,
            run_id: row.text("run_id")?,
            group: row.text("scope_group")?,
            conductor: row.text("conductor")?,
            terms: row.json("terms")?,
            worker: row.maybe_text("worker")?,
            fault: row.maybe_text("fault")?,
        })
    }
}

impl ReadTx {
    pub async fn worker_jobs(&mut self, run_id: &RunId) -> Result<Vec<WorkerJob>> {
        self.fetch_all(
            "SELECT * FROM worker_jobs WHERE run_id = $1",
            args![run_id],
            WorkerJob::read,
        )
        .await
    }

    /// Returns whether the job still exists, and the process that offered it still holds the
    /// project's lease.
    pub async fn is_job_live(&mut self, id: &str) -> Result<bool> {
        let sql = format!(
            "SELECT count(*) AS n FROM worker_jobs j JOIN leases l ON l.project_id = j.project_id
            WHERE j.id = $1 AND l.holder = j.conductor AND l.expires_at >= {}",
            self.now_sql()
        );
        Ok(self.fetch_int(sql, args![id]).await? > 0)
    }
}

impl WriteTx {
    pub async fn offer_job(&mut self, project: &Project, job: &WorkerJob) -> Result<()> {
        let sql = "INSERT INTO worker_jobs (org_id, project_id, id, run_id, scope_group, \
            conductor, terms, worker, expires_at, fault) \
            VALUES ($1, $2, $3, $4, $5, $6, $7, '', 0, '')";
        let values = args![
            &job.id,
            &job.run_id,
            &job.group,
            &job.conductor,
            json(&job.terms)
        ];
        self.execute(sql, [project.tenant(), values].concat())
            .await?;
        Ok(())
    }

    /// Claims a job for a worker. Returns `None` if the job is no longer on offer.
    pub async fn claim_job(&mut self, id: &str, worker: &str) -> Result<Option<WorkerJob>> {
        let sql = format!(
            "UPDATE worker_jobs SET worker = $2, expires_at = {} + $3 \
             WHERE id = $1 AND worker = '' RETURNING *",
            self.now_sql()
        );
        self.fetch_first(sql, args![id, worker, JOB_LEASE_MS], WorkerJob::read)
            .await
    }

    /// Renews a job's lease, and fails if its worker has been presumed dead. Every write of a
    /// worker begins with this.
    pub async fn renew_job(&mut self, id: &str) -> Result<()> {
        let sql = format!(
            "UPDATE worker_jobs SET expires_at = {} + $2 WHERE id = $1 AND fault = ''",
            self.now_sql()
        );
        match self.execute(sql, args![id, JOB_LEASE_MS]).await? {
            0 => Err(StoreError::LeaseLost),
            _ => Ok(()),
        }
    }

    pub async fn end_job(&mut self, id: &str) -> Result<()> {
        self.execute("DELETE FROM worker_jobs WHERE id = $1", args![id])
            .await?;
        Ok(())
    }

    /// Abandons a job as a dead worker would, but at once and with the reason.
    pub async fn fail_job(&mut self, id: &str, reason: &str) -> Result<()> {
        self.execute(
            "UPDATE worker_jobs SET expires_at = 0, fault = $2 WHERE id = $1",
            args![id, reason],
        )
        .await?;
        Ok(())
    }

    /// Deletes and returns the jobs of a run whose workers have failed or stopped renewing.
    pub async fn reap_jobs(&mut self, run_id: &RunId) -> Result<Vec<WorkerJob>> {
        let sql = format!(
            "DELETE FROM worker_jobs WHERE run_id = $1 AND worker <> '' AND expires_at < {} \
             RETURNING *",
            self.now_sql()
        );
        self.fetch_all(sql, args![run_id], WorkerJob::read).await
    }
}

const JOB_LEASE_MS: i64 = 7000;
