//! Which worker does which scope group of a run. Redis only carries the word that a job is on offer.

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::sql::{Row, args, json};
use super::{Project, ReadTx, Result, StoreError, WriteTx};
use crate::model::ProjectId;
use crate::model::RunId;
use crate::settings::Overrides;

#[derive(Clone, Debug)]
pub struct WorkerJob {
    pub id: String,
    pub project_id: String,
    pub run_id: String,
    pub group: String,
    /// The holder of the project's lease who offered it.
    pub conductor: String,
    pub terms: JobConfig,
    /// `None` while it is on offer.
    pub worker: Option<String>,
    /// Why its worker gave it up, if that one could still say.
    pub fault: Option<String>,
}

/// The conductor's configuration, as far as it decides where packets go. It stands in for a worker's own.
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
        self.all(
            "SELECT * FROM worker_jobs WHERE run_id = $1",
            args![run_id],
            WorkerJob::read,
        )
        .await
    }

    /// Whether the job still stands, and the process that offered it still holds the project.
    pub async fn is_job_live(&mut self, id: &str) -> Result<bool> {
        let sql = format!(
            "SELECT count(*) AS n FROM worker_jobs j JOIN leases l ON l.project_id = j.project_id
            WHERE j.id = $1 AND l.holder = j.conductor AND l.expires_at >= {}",
            self.clock()
        );
        Ok(self.number(sql, args![id]).await? > 0)
    }
}

impl WriteTx {
    pub async fn offer_job(&mut self, project: &Project, job: &WorkerJob) -> Result<()> {
        let sql = "INSERT INTO worker_jobs (org_id, project_id, id, run_id, scope_group, conductor, terms, worker, expires_at, fault)
            VALUES ($1, $2, $3, $4, $5, $6, $7, '', 0, '')";
        let own = args![
            &job.id,
            &job.run_id,
            &job.group,
            &job.conductor,
            json(&job.terms)
        ];
        self.run(sql, [project.tenant(), own].concat())
            .await
            .map(drop)
    }

    /// `None` if it is no longer on offer.
    pub async fn claim_job(&mut self, id: &str, worker: &str) -> Result<Option<WorkerJob>> {
        let sql = format!(
            "UPDATE worker_jobs SET worker = $2, expires_at = {} + $3 WHERE id = $1 AND worker = '' RETURNING *",
            self.clock()
        );
        self.first(sql, args![id, worker, JOB_LEASE_MS], WorkerJob::read)
            .await
    }

    /// Renews a job, and fails if its worker was taken for dead. A worker's every write begins with this.
    pub async fn renew_job(&mut self, id: &str) -> Result<()> {
        let sql = format!(
            "UPDATE worker_jobs SET expires_at = {} + $2 WHERE id = $1 AND fault = ''",
            self.clock()
        );
        match self.run(sql, args![id, JOB_LEASE_MS]).await? {
            0 => Err(StoreError::LeaseLost),
            _ => Ok(()),
        }
    }

    pub async fn end_job(&mut self, id: &str) -> Result<()> {
        self.run("DELETE FROM worker_jobs WHERE id = $1", args![id])
            .await
            .map(drop)
    }

    /// Leaves a job as a dead worker would, but at once and with the reason.
    pub async fn fail_job(&mut self, id: &str, fault: &str) -> Result<()> {
        self.run(
            "UPDATE worker_jobs SET expires_at = 0, fault = $2 WHERE id = $1",
            args![id, fault],
        )
        .await
        .map(drop)
    }

    /// Ends the jobs of a run whose workers have failed or fallen silent, and gives them.
    pub async fn reap_jobs(&mut self, run_id: &RunId) -> Result<Vec<WorkerJob>> {
        let sql = format!(
            "DELETE FROM worker_jobs WHERE run_id = $1 AND worker <> '' AND expires_at < {} RETURNING *",
            self.clock()
        );
        self.all(sql, args![run_id], WorkerJob::read).await
    }
}

const JOB_LEASE_MS: i64 = 7000;
