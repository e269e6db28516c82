//! The output of a task.

use serde::{Deserialize, Serialize};

use super::shared_fact::SharedFact;
use super::task_result::SharedFacts;
use super::{Task, TaskResult};
use crate::model::{Gap, GapKind, Observations, Stage};

/// Everything that a task produced. It is committed in the same transaction that marks the task as
/// done.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct TaskOutput {
    pub found: Observations,
    pub tasks: Vec<Task>,
    pub gaps: Vec<Gap>,
    /// Scope entries for the operator to approve. Proposing one does not widen the scope.
    #[serde(default)]
    pub proposed: Vec<crate::scope::Entry>,
    /// The value that is passed to the tasks that wait for this one.
    pub result: TaskResult,
}

impl TaskOutput {
    /// Records a coverage gap: something that the stage could not examine, and why.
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

    /// Makes `facts` the task's result. They reach the shared state only once it is certain that
    /// the task will not be repeated.
    pub(super) fn set_facts(&mut self, facts: &[SharedFact]) {
        if !facts.is_empty() {
            self.result = TaskResult::Facts(SharedFacts(facts.to_vec()));
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.found.merge(other.found);
        self.tasks.extend(other.tasks);
        self.gaps.extend(other.gaps);
    }
}
