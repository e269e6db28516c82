//! Decides which proposed tasks a run accepts: each task once, if its stage is on and its budget is
//! not spent.

use std::collections::{HashMap, HashSet};

use crate::model::RunId;
use crate::model::{Gap, GapKind};
use crate::orchestrator::plan::Focus;
use crate::stages::{Context, Task};
use crate::store::{QueuePosition, ReadTx, Result, TaskRow};

/// An index of the run's tasks. The tasks themselves wait in the store.
pub(super) struct Backlog {
    run_id: RunId,
    focus: Focus,
    /// Maps the key of each accepted task to whether it is done.
    known: HashMap<i64, bool>,
    /// The number of accepted tasks, by budget and by share of a budget (a "lot").
    spent: HashMap<String, u32>,
    /// The highest wave and serial number so far.
    last: QueuePosition,
    /// The keys of the tasks that some other task depends on.
    depended_on: HashSet<i64>,
    /// Retries depend on this pseudo-task, which is marked as done when the run becomes idle.
    idle_key: i64,
    has_retries: bool,
}

impl Backlog {
    pub(super) async fn load(tx: &mut ReadTx, run_id: &RunId, focus: Focus) -> Result<Self> {
        let mut backlog = Self {
            run_id: run_id.to_owned(),
            focus,
            known: HashMap::new(),
            spent: HashMap::new(),
            last: QueuePosition::default(),
            depended_on: HashSet::new(),
            idle_key: TaskRow::key_in_run(run_id, Task::IDLE),
            has_retries: false,
        };
        tx.each_task(run_id, |row| backlog.index(&row)).await?;
        Ok(backlog)
    }

    /// Begins the next batch (a "wave"), and returns its number.
    pub(super) fn next_wave(&mut self) -> i64 {
        self.last.wave += 1;
        self.last.wave
    }

    pub(super) fn has_retries(&self) -> bool {
        self.has_retries
    }

    /// Returns the key that must be marked as done to unblock the retries accepted so far.
    pub(super) fn release_retries(&mut self) -> i64 {
        self.has_retries = false;
        self.idle_key
    }

    pub(super) fn mark_done(&mut self, key: i64) {
        self.known.insert(key, true);
    }

    /// Returns the row to store if the task is accepted. If a budget refuses it, a gap is added to
    /// `gaps`.
    pub(super) fn offer(
        &mut self,
        cx: &Context,
        task: &Task,
        gaps: &mut Vec<Gap>,
    ) -> Option<TaskRow> {
        let key = TaskRow::key_in_run(&self.run_id, &task.key());
        if self.known.contains_key(&key)
            || !task.is_wanted(&cx.settings)
            || !self.focus.admits(task)
        {
            return None;
        }
        let after = task
            .after()
            .map(|after| TaskRow::key_in_run(&self.run_id, &after));
        let blocked = match after {
            Some(after) => after == self.idle_key || !*self.known.get(&after)?,
            None => false,
        };
        let (mut budget, mut lot) = (String::new(), String::new());
        if let Some(cap) = task.budget(cx) {
            let is_spent = |name: &str, most| self.spent.get(name).copied().unwrap_or(0) >= most;
            let mut cut = |subject: &str, reason| {
                let gap = Gap {
                    stage: task.stage(),
                    kind: GapKind::CapHit,
                    subject: subject.to_owned(),
                    reason,
                };
                if gaps.last() != Some(&gap) {
                    gaps.push(gap);
                }
                None
            };
            if is_spent(cap.setting, cap.most) {
                return cut(
                    cap.setting,
                    format!(
                        "its cap of {} was reached; raise that setting to cover more",
                        cap.most
                    ),
                );
            }
            budget = cap.setting.to_owned();
            if let Some((part, most)) = cap.lot {
                lot = format!("{} {part}", task.kind());
                if is_spent(&lot, most) {
                    return cut(&part, format!("it took its share of {most} tasks"));
                }
            }
        }
        // Several names may wait for the port scan of one address. The first is the likeliest to
        // show something new, or something slow that is best started early, so the others go to the
        // second queue.
        let is_further_name = after.is_some_and(|after| self.depended_on.contains(&after));
        let wave = self.last.wave
            + if is_further_name {
                QueuePosition::SECOND_QUEUE.wave
            } else {
                0
            };
        let place = QueuePosition {
            wave,
            serial: self.last.serial + 1,
        };
        let body = serde_json::to_string(task).ok()?;
        let row = TaskRow {
            key,
            kind: task.kind().to_owned(),
            stage: task.stage(),
            place,
            after,
            blocked,
            done: false,
            budget,
            lot,
            body,
        };
        self.index(&row);
        Some(row)
    }

    /// Adds a stored or newly accepted task to the index.
    fn index(&mut self, row: &TaskRow) {
        self.known.insert(row.key, row.done);
        self.depended_on.extend(row.after);
        self.has_retries |= row.blocked && row.after == Some(self.idle_key);
        let wave = self
            .last
            .wave
            .max(row.place.wave % QueuePosition::SECOND_QUEUE.wave);
        self.last = QueuePosition {
            wave,
            serial: self.last.serial.max(row.place.serial),
        };
        for name in [&row.budget, &row.lot]
            .into_iter()
            .filter(|name| !name.is_empty())
        {
            *self.spent.entry(name.clone()).or_default() += 1;
        }
    }
}
