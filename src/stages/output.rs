//! What a task gives.

use serde::{Deserialize, Serialize};

use super::Task;
use crate::inspect::secrets;
use crate::model::{AssetType, Gap, GapKind, Observations, Stage};

/// It is committed in one transaction with the task's done-mark.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Output {
    pub found: Observations,
    pub tasks: Vec<Task>,
    pub gaps: Vec<Gap>,
    /// Entries for the operator to approve. They grant nothing.
    #[serde(default)]
    pub proposed: Vec<crate::scope::Entry>,
    /// Handed to the tasks that wait for this one.
    pub result: String,
}

impl Output {
    pub fn gap(&mut self, stage: Stage, kind: GapKind, subject: impl ToString, reason: impl ToString) {
        self.gaps.push(Gap { stage, kind, subject: subject.to_string(), reason: reason.to_string() });
    }

    /// Hides secrets in every attribute, whichever stage set it. Findings were masked when they were made.
    pub(super) fn mask(&mut self) {
        let assets = self.found.assets.iter_mut().filter(|(key, _)| key.kind != AssetType::Finding);
        assets.flat_map(|(_, observation)| observation.attributes.values_mut()).for_each(secrets::mask_value);
    }
}
