//! A run's task queue. A finished task stays in it, marked as done, so that a resumed run does not
//! repeat it.

use std::ops::ControlFlow;

use super::projects::digest;
use super::sql::{args, id_list};
use super::{CHUNK, Project, ReadTx, Result, WriteTx};
use crate::model::{RunId, Stage};

#[derive(Clone, Debug)]
pub struct TaskRow {
    pub key: i64,
    pub kind: String,
    pub stage: Stage,
    pub place: QueuePosition,
    /// The key of the task whose result this one needs.
    pub after: Option<i64>,
    pub blocked: bool,
    pub done: bool,
    /// The setting whose cap the task counts against. It may be empty.
    pub budget: String,
    /// The subdivision of `budget` that the task also counts against. It may be empty.
    pub lot: String,
    pub body: String,
}

/// A task's position in its stage's queue, ordered by batch (`wave`) and then by serial number.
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
    /// The result of the task that this one waited for.
    pub input: String,
}

impl QueuePosition {
    /// The waves from this one on form a second queue, which is served only when the first is
    /// empty.
    pub const SECOND_QUEUE: Self = Self {
        wave: 1 << 40,
        serial: 0,
    };

    /// Returns 0 for the first queue and 1 for the second.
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
    /// Returns the next ready tasks of a stage that follow `after_position` in the same queue.
    pub async fn ready_tasks(
        &mut self,
        run_id: &RunId,
        stage: Stage,
        after_position: QueuePosition,
        limit: usize,
    ) -> Result<Vec<ReadyTask>> {
        let sql = "SELECT t.task_key, t.wave, t.serial, t.body, p.body AS input FROM tasks t \
            LEFT JOIN tasks p ON p.run_id = t.run_id AND p.task_key = t.after_key \
            WHERE t.state = 'ready' AND t.run_id = $1 AND t.stage = $2 \
            AND (t.wave, t.serial) > ($3, $4) AND t.wave < $6 ORDER BY t.wave, t.serial LIMIT $5";
        let end = [QueuePosition::SECOND_QUEUE.wave, i64::MAX][after_position.queue()];
        self.fetch_all(
            sql,
            args![
                run_id,
                stage.as_str(),
                after_position.wave,
                after_position.serial,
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
        )
        .await
    }

    /// Returns the results of a run's finished tasks of one kind.
    pub async fn task_results(&mut self, run_id: &RunId, kind: &str) -> Result<Vec<String>> {
        let sql = "SELECT body FROM tasks WHERE run_id = $1 AND kind = $2 AND state = 'done' \
            AND body <> '' ORDER BY serial";
        self.fetch_all(sql, args![run_id, kind], |row| row.text("body"))
            .await
    }

    /// Visits every task of a run, without its body.
    pub async fn each_task(
        &mut self,
        run_id: &RunId,
        mut visit: impl FnMut(TaskRow) + Send,
    ) -> Result<()> {
        let sql = "SELECT task_key, kind, stage, state, wave, serial, after_key, budget, lot \
            FROM tasks WHERE run_id = $1";
        self.for_each_row(sql, args![run_id], |row| {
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
        })
        .await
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
        let into = "tasks (org_id, project_id, run_id, task_key, kind, stage, state, wave, \
            serial, after_key, budget, lot, body)";
        self.insert(
            into,
            [project.tenant(), args![run_id]].concat(),
            rows.collect(),
            "",
        )
        .await
    }

    /// Marks tasks as done, each with its result. The tasks that waited for them become ready in
    /// `wave`, and stay in their own queue.
    pub async fn finish_tasks(
        &mut self,
        run_id: &RunId,
        finished: &[(i64, String)],
        wave: i64,
    ) -> Result<()> {
        for chunk in finished.chunks(CHUNK) {
            let keys = id_list(&chunk.iter().map(|(key, _)| *key).collect::<Vec<_>>());
            let sql = format!(
                "UPDATE tasks SET state = 'done', body = '' \
                 WHERE run_id = $1 AND task_key IN {keys}"
            );
            self.execute(sql, args![run_id]).await?;
            let sql = format!(
                "UPDATE tasks SET state = 'ready', wave = $2 + wave / $3 * $3 \
                 WHERE state = 'blocked' AND run_id = $1 AND after_key IN {keys}"
            );
            self.execute(sql, args![run_id, wave, QueuePosition::SECOND_QUEUE.wave])
                .await?;
        }
        for (key, result) in finished.iter().filter(|(_, result)| !result.is_empty()) {
            self.execute(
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
        for (after_position, key) in [
            (QueuePosition::default(), 2),
            (QueuePosition::SECOND_QUEUE, 1),
        ] {
            let ready = tx
                .ready_tasks(run.id(), Stage::Sites, after_position, 10)
                .await
                .unwrap();
            assert_eq!(
                Vec::from_iter(
                    ready
                        .iter()
                        .map(|task| (task.key, task.place.wave - after_position.wave))
                ),
                [(key, 7)]
            );
        }
    }
}
