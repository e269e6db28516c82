//! The `retry_job` operation: runs the stage of an incomplete job again, as a partial run.

use super::super::get_recon_status::RunStatus;
use super::super::prelude::*;
use crate::model::Stage;
use crate::service::tenancy::unknown_job;
use crate::store::{JobState, PartialRun, Run};

pub(super) fn tool() -> Tool {
    let metadata = ToolMetadata {
        name: super::RETRY_JOB,
        title: "Retry a job",
        description: "Runs the stage of a job that is partial, failed or timed out again, alone, \
             as a new partial run.",
        permission: Permission::Partial,
        effect: Effect::Scans,
    };
    Tool::new(metadata, run).without_project()
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// The run's id, a dot and the stage.
    #[schemars(length(max = 100))]
    job: String,
}

/// The dispatcher has already set the call's project from the job id.
async fn run(call: Call, Input { job }: Input) -> Result<RunStatus> {
    let (mut tx, project) = call.read().await?;
    let (id, stage) = job.split_once('.').ok_or_else(|| unknown_job(&job))?;
    let stage: Stage = stage.parse().map_err(|_| unknown_job(&job))?;
    let earlier = lookup::run(&mut tx, &project, id).await?;
    drop(tx);
    let state = earlier
        .jobs
        .get(&stage)
        .ok_or_else(|| unknown_job(&job))?
        .state(earlier.state);
    if !matches!(
        state,
        JobState::Partial | JobState::Failed | JobState::Timeout
    ) {
        let message = format!(
            "this job's status is `{state}`, and only one that is partial, failed or timed out \
             is retried; start a partial run"
        );
        return Err(Error::new(Code::Conflict, message));
    }
    let whole_stage = PartialRun {
        stage,
        targets: Vec::new(),
        findings: Vec::new(),
        since_version: None,
    };
    let partial = Some(earlier.partial.unwrap_or(whole_stage));
    let run = Run {
        partial,
        preset: earlier.preset,
        ..Run::new(&project, &call.caller.name)
    };
    Ok(RunStatus::of(
        &call.service.orchestrator.start(run, false).await?,
    ))
}
