//! Decides which offered tasks a run takes: each once, if its stage is on, within its budget.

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
    /// Whether each is done, by its key.
    known: HashMap<i64, bool>,
    /// How many have been taken, by budget and by lot.
    spent: HashMap<String, u32>,
    last: QueuePosition,
    /// The tasks that another waits for, or has.
    followed: HashSet<i64>,
    /// The key that retries wait for, and whether any does.
    idle: i64,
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
            followed: HashSet::new(),
            idle: TaskRow::key_in_run(run_id, Task::IDLE),
            has_retries: false,
        };
        tx.each_task(run_id, |row| backlog.enter(&row)).await?;
        Ok(backlog)
    }

    /// Begins the next batch, and gives its number.
    pub(super) fn next_wave(&mut self) -> i64 {
        self.last.wave += 1;
        self.last.wave
    }

    pub(super) fn has_retries(&self) -> bool {
        self.has_retries
    }

    /// Gives the key to mark as done, which readies the retries so far.
    pub(super) fn release_retries(&mut self) -> i64 {
        self.has_retries = false;
        self.idle
    }

    pub(super) fn mark_done(&mut self, key: i64) {
        self.known.insert(key, true);
    }

    /// The row to store, if the task is taken.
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
            Some(after) => after == self.idle || !*self.known.get(&after)?,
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
                gaps.extend((gaps.last() != Some(&gap)).then_some(gap));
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
        // The first name on an address follows the scan of its ports. It is likelier than the others to show something
        // new, or something slow that is best waited for beside the rest, so it goes ahead of them.
        let is_further_name = after.is_some_and(|after| self.followed.contains(&after));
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
        self.enter(&row);
        Some(row)
    }

    fn enter(&mut self, row: &TaskRow) {
        self.known.insert(row.key, row.done);
        self.followed.extend(row.after);
        self.has_retries |= row.blocked && row.after == Some(self.idle);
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
