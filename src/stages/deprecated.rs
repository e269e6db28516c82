//! Names and signatures of earlier releases, kept so that programs written against them compile.

use std::collections::BTreeMap;

use super::{ArtifactSink, Context, Task, TaskOutput};
use crate::model::{Host, OrgId, RunId, Stage};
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

impl Context {
    #[deprecated(note = "renamed to `share_facts`")]
    pub async fn post_relayed(&self, kind: &str, out: &mut TaskOutput) {
        self.share_facts(kind, out).await;
    }
}

#[deprecated(note = "renamed to `seed_host`")]
pub fn aim(cx: &Context, host: &Host, out: &mut TaskOutput) {
    super::seed_host(cx, host, out);
}

#[deprecated(note = "renamed to `count_substages`")]
pub fn count_parts(output: &TaskOutput, counts: &mut BTreeMap<Stage, u64>) {
    super::count_substages(output, counts);
}

#[deprecated(note = "renamed to `list_substages`")]
pub fn list_parts(cx: &Context, counts: &mut BTreeMap<Stage, u64>) {
    super::list_substages(cx, counts);
}

#[deprecated(note = "renamed to `report_if_idle`")]
pub fn note_if_idle(cx: &Context, stage: Stage, out: &mut TaskOutput) {
    super::report_if_idle(cx, stage, out);
}
