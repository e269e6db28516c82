//! Names and signatures of earlier releases, kept so that programs written against them compile.

use super::{ArtifactSink, Context, Task, TaskOutput};
use crate::model::{OrgId, RunId};
use crate::settings::Config;

impl Task {
    #[deprecated(note = "use `execute`")]
    pub async fn run(self, cx: &Context, input: &str) -> TaskOutput {
        self.execute(cx, &input.parse().unwrap_or_default()).await
    }
}

impl Context {
    #[deprecated(note = "use `for_stored_run`")]
    pub fn for_run(
        self,
        config: &Config,
        org_id: &str,
        run_id: &str,
        shelf: Box<dyn ArtifactSink>,
    ) -> Self {
        self.for_stored_run(config, &OrgId::new(org_id), &RunId::new(run_id), shelf)
    }
}

#[deprecated(note = "renamed to `ArtifactSink`")]
pub use super::ArtifactSink as Shelf;

#[deprecated(note = "renamed to `TaskBudget`")]
pub type Budget = super::TaskBudget;

#[deprecated(note = "renamed to `PreviousVersion`")]
pub use super::PreviousVersion as Memory;

#[deprecated(note = "renamed to `TaskOutput`")]
pub type Output = super::TaskOutput;
