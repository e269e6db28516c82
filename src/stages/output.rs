//! What a task gives.

use serde::{Deserialize, Serialize};

use super::note::Note;
use super::task_result::Notes;
use super::{Task, TaskResult};
use crate::model::{Gap, GapKind, Observations, Stage};

/// It is committed in one transaction with the task's done-mark.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct TaskOutput {
    pub found: Observations,
    pub tasks: Vec<Task>,
    pub gaps: Vec<Gap>,
    /// Entries for the operator to approve. They grant nothing.
    #[serde(default)]
    pub proposed: Vec<crate::scope::Entry>,
    /// Handed to the tasks that wait for this one.
    pub result: TaskResult,
}

impl TaskOutput {
    pub fn gap(
        &mut self,
        stage: Stage,
        kind: GapKind,
        subject: impl ToString,
        reason: impl ToString,
    ) {
        self.gaps.push(Gap {
            stage,
            kind,
            subject: subject.to_string(),
            reason: reason.to_string(),
        });
    }

    /// Makes a task's notes its result. They reach the board only once it is certain that the task is not done again.
    pub(super) fn leave_notes(&mut self, notes: &[Note]) {
        if !notes.is_empty() {
            self.result = TaskResult::Notes(Notes(notes.to_vec()));
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.found.merge(other.found);
        self.tasks.extend(other.tasks);
        self.gaps.extend(other.gaps);
    }
}
