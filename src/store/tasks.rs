//! The work that waits, and the done-marks of the work that is over.

use std::ops::ControlFlow;

use super::projects::digest;
use super::sql::{args, list};
use super::{CHUNK, Project, ReadTx, Result, WriteTx};
use crate::model::RunId;
use crate::model::Stage;

#[derive(Clone, Debug)]
pub struct TaskRow {
    pub key: i64,
    pub kind: String,
    pub stage: Stage,
    pub place: QueuePosition,
    /// The task whose result it takes.
    pub after: Option<i64>,
    pub blocked: bool,
    pub done: bool,
    /// The setting whose cap it counts against, and the smaller lot within that. Either may be empty.
    pub budget: String,
    pub lot: String,
    pub body: String,
}

/// A task's place in its stage's queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueuePosition {
    pub wave: i64,
    pub serial: i64,
}

#[derive(Debug)]
pub struct ReadyTask {
    pub key: i64,
    pub place: QueuePosition,
    pub body: String,
    /// The result of the task that it waited for.
    pub input: String,
}

impl QueuePosition {
    /// The waves from this one on are a second queue, which is served when the first is empty.
    pub const SECOND_QUEUE: Self = Self {
        wave: 1 << 40,
        serial: 0,
    };

    pub fn queue(self) -> usize {
        usize::from(self >= Self::SECOND_QUEUE)
    }
}

impl TaskRow {
    pub fn key_in_run(run_id: &RunId, key: &str) -> i64 {
        digest(&[run_id.as_str(), key])
    }
}

impl ReadTx {
    /// The next ready tasks of a stage, behind a place and in its queue.
    pub async fn ready_tasks(
        &mut self,
        run_id: &RunId,
        stage: Stage,
        behind: QueuePosition,
        limit: usize,
    ) -> Result<Vec<ReadyTask>> {
        let sql = "SELECT t.task_key, t.wave, t.serial, t.body, p.body AS input
            FROM tasks t LEFT JOIN tasks p ON p.run_id = t.run_id AND p.task_key = t.after_key
            WHERE t.state = 'ready' AND t.run_id = $1 AND t.stage = $2 AND (t.wave, t.serial) > ($3, $4) AND t.wave < $6 ORDER BY t.wave, t.serial LIMIT $5";
        let end = [QueuePosition::SECOND_QUEUE.wave, i64::MAX][behind.queue()];
        let rows = self.all(
            sql,
            args![
                run_id,
                stage.as_str(),
                behind.wave,
                behind.serial,
                limit as i64,
                end
            ],
            |row| {
                let place = QueuePosition {
                    wave: row.int("wave")?,
                    serial: row.int("serial")?,
                };
                Ok(ReadyTask {
                    key: row.int("task_key")?,
                    place,
                    body: row.text("body")?,
                    input: row.text("input")?,
                })
            },
        );
        rows.await
    }

    /// The results of a run's finished tasks of one kind.
    pub async fn task_results(&mut self, run_id: &RunId, kind: &str) -> Result<Vec<String>> {
        let sql = "SELECT body FROM tasks WHERE run_id = $1 AND kind = $2 AND state = 'done' AND body <> '' ORDER BY serial";
        self.all(sql, args![run_id, kind], |row| row.text("body"))
            .await
    }

    /// Visits every task of a run, without its body.
    pub async fn each_task(
        &mut self,
        run_id: &RunId,
        mut visit: impl FnMut(TaskRow) + Send,
    ) -> Result<()> {
        let sql = "SELECT task_key, kind, stage, state, wave, serial, after_key, budget, lot FROM tasks WHERE run_id = $1";
        let visits = self.each(sql, args![run_id], |row| {
            let state = row.text("state")?;
            visit(TaskRow {
                key: row.int("task_key")?,
                kind: row.text("kind")?,
                stage: row.parsed("stage")?,
                place: QueuePosition {
                    wave: row.int("wave")?,
                    serial: row.int("serial")?,
                },
                after: row.maybe_int("after_key")?,
                blocked: state == "blocked",
                done: state == "done",
                budget: row.text("budget")?,
                lot: row.text("lot")?,
                body: String::new(),
            });
            Ok(ControlFlow::Continue(()))
        });
        visits.await
    }
}

impl WriteTx {
    pub async fn add_tasks(
        &mut self,
        project: &Project,
        run_id: &RunId,
        tasks: Vec<TaskRow>,
    ) -> Result<()> {
        let rows = tasks.into_iter().map(|task| {
            let (state, place) = (if task.blocked { "blocked" } else { "ready" }, task.place);
            args![
                task.key,
                task.kind,
                task.stage.as_str(),
                state,
                place.wave,
                place.serial,
                task.after,
                task.budget,
                task.lot,
                task.body
            ]
        });
        let into = "tasks (org_id, project_id, run_id, task_key, kind, stage, state, wave, serial, after_key, budget, lot, body)";
        self.insert(
            into,
            [project.tenant(), args![run_id]].concat(),
            rows.collect(),
            "",
        )
        .await
    }

    /// Marks tasks as done, each with its result, and readies in `wave` those that waited for them.
    pub async fn finish_tasks(
        &mut self,
        run_id: &RunId,
        finished: &[(i64, String)],
        wave: i64,
    ) -> Result<()> {
        for chunk in finished.chunks(CHUNK) {
            let keys = list(&chunk.iter().map(|(key, _)| *key).collect::<Vec<_>>());
            let sql = format!(
                "UPDATE tasks SET state = 'done', body = '' WHERE run_id = $1 AND task_key IN {keys}"
            );
            self.run(sql, args![run_id]).await?;
            let sql = format!(
                "UPDATE tasks SET state = 'ready', wave = $2 + wave / $3 * $3 WHERE state = 'blocked' AND run_id = $1 AND after_key IN {keys}"
            );
            self.run(sql, args![run_id, wave, QueuePosition::SECOND_QUEUE.wave])
                .await?;
        }
        for (key, result) in finished.iter().filter(|(_, result)| !result.is_empty()) {
            self.run(
                "UPDATE tasks SET body = $3 WHERE run_id = $1 AND task_key = $2",
                args![run_id, *key, result],
            )
            .await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Config;
    use crate::store::{DEFAULT_ORG, Run, Store};

    #[tokio::test]
    async fn a_task_that_is_unblocked_stays_in_its_queue() {
        let home = tempfile::tempdir().unwrap();
        let store = Store::open(&Config {
            home: home.path().to_owned(),
            ..Config::default()
        })
        .await
        .unwrap();
        let (mut tx, project) = (
            store.begin_write().await.unwrap(),
            Project::new(DEFAULT_ORG, "acme"),
        );
        let run = Run::new(&project, "test");
        tx.create_project(&project).await.unwrap();
        tx.create_run(&project, &run).await.unwrap();
        let rows = [(1, QueuePosition::SECOND_QUEUE.wave + 3), (2, 3)].map(|(key, wave)| TaskRow {
            key,
            kind: "sites".into(),
            stage: Stage::Sites,
            place: QueuePosition { wave, serial: key },
            after: Some(9),
            blocked: true,
            done: false,
            budget: String::new(),
            lot: String::new(),
            body: String::new(),
        });
        tx.add_tasks(&project, run.id(), rows.into()).await.unwrap();
        tx.finish_tasks(run.id(), &[(9, String::new())], 7)
            .await
            .unwrap();
        for (behind, key) in [
            (QueuePosition::default(), 2),
            (QueuePosition::SECOND_QUEUE, 1),
        ] {
            let ready = tx
                .ready_tasks(run.id(), Stage::Sites, behind, 10)
                .await
                .unwrap();
            assert_eq!(
                Vec::from_iter(
                    ready
                        .iter()
                        .map(|task| (task.key, task.place.wave - behind.wave))
                ),
                [(key, 7)]
            );
        }
    }
}
