//! The tasks that are assigned to workers, and the reports that workers send back. They are stored
//! in the table `handouts`.

use super::sql::{args, id_list};
use super::{CHUNK, Project, QueuePosition, ReadTx, ReadyTask, Result, WorkerJob, WriteTx};
use crate::model::{RunId, Stage};

/// A task that is offered to the worker of one scope group.
#[derive(Debug)]
pub struct Assignment {
    pub key: i64,
    pub group: String,
}

impl ReadTx {
    /// Returns the reports that workers have sent for a run, each with its task's key.
    pub async fn reports(&mut self, run_id: &RunId) -> Result<Vec<(i64, String)>> {
        let sql = "SELECT task_key, report FROM handouts WHERE run_id = $1 AND report <> ''";
        self.fetch_all(sql, args![run_id], |row| {
            Ok((row.int("task_key")?, row.text("report")?))
        })
        .await
    }
}

impl WriteTx {
    /// Adds assignments. One that already exists is left as it is, with its report if it has one.
    pub async fn add_assignments(
        &mut self,
        project: &Project,
        run_id: &RunId,
        assignments: Vec<Assignment>,
    ) -> Result<()> {
        let rows = assignments
            .into_iter()
            .map(|assignment| args![assignment.key, assignment.group])
            .collect();
        let into = "handouts (org_id, project_id, run_id, task_key, scope_group)";
        self.insert(
            into,
            [project.tenant(), args![run_id]].concat(),
            rows,
            "ON CONFLICT DO NOTHING",
        )
        .await
    }

    /// Claims the tasks of a job's group that have no report and that this job has not claimed
    /// before. Returns them oldest first.
    pub async fn claim_assignments(&mut self, job: &WorkerJob) -> Result<Vec<(Stage, ReadyTask)>> {
        let sql = "UPDATE handouts SET job_id = $3 WHERE run_id = $1 AND scope_group = $2 \
            AND job_id <> $3 AND report = '' RETURNING task_key";
        let keys = self
            .fetch_all(sql, args![&job.run_id, &job.group, &job.id], |row| {
                row.int("task_key")
            })
            .await?;
        let mut tasks = Vec::new();
        for chunk in keys.chunks(CHUNK) {
            let sql = format!(
                "SELECT t.task_key, t.stage, t.wave, t.serial, t.body, p.body AS input
                 FROM tasks t LEFT JOIN tasks p ON p.run_id = t.run_id AND p.task_key = t.after_key
                 WHERE t.run_id = $1 AND t.task_key IN {} AND t.state <> 'done'",
                id_list(chunk)
            );
            let rows = self.fetch_all(sql, args![&job.run_id], |row| {
                let place = QueuePosition {
                    wave: row.int("wave")?,
                    serial: row.int("serial")?,
                };
                let (key, body, input) =
                    (row.int("task_key")?, row.text("body")?, row.text("input")?);
                Ok((
                    row.parsed("stage")?,
                    ReadyTask {
                        key,
                        place,
                        body,
                        input,
                    },
                ))
            });
            tasks.extend(rows.await?);
        }
        tasks.sort_by_key(|(_, task): &(Stage, ReadyTask)| task.place);
        Ok(tasks)
    }

    /// Stores a task's result. The report also marks the task as done, so no worker claims it
    /// again.
    pub async fn add_report(&mut self, job: &WorkerJob, key: i64, report: String) -> Result<()> {
        let sql =
            "UPDATE handouts SET report = $4 WHERE run_id = $1 AND task_key = $2 AND job_id = $3";
        self.execute(sql, args![&job.run_id, key, &job.id, report])
            .await?;
        Ok(())
    }

    pub async fn remove_assignments(&mut self, run_id: &RunId, keys: &[i64]) -> Result<()> {
        for chunk in keys.chunks(CHUNK) {
            let sql = format!(
                "DELETE FROM handouts WHERE run_id = $1 AND task_key IN {}",
                id_list(chunk)
            );
            self.execute(sql, args![run_id]).await?;
        }
        Ok(())
    }
}
