//! The `stop_recon`, `pause_recon` and `resume_recon` tools. Each stores the desired state of a
//! run, and the process that drives the run acts on it.

use std::time::Duration;

use super::get_recon_status::RunStatus;
use super::prelude::*;
use crate::model::RunState;
use crate::orchestrator::requested_tuning;
use crate::service::NextStep;
use crate::store::{Cause, DesiredState};

pub(super) fn stop() -> Tool {
    let metadata = ToolMetadata {
        name: "stop_recon",
        title: "Stop a run",
        description: "Call to end a run, or take one out of the queue. It falls silent within a \
             second, publishes what it found and removes nothing.",
        permission: Permission::Scan,
        effect: Effect::Adds,
    };
    Tool::new(metadata, |call, input| {
        set_desired_state(call, input, DesiredState::Stop)
    })
}

pub(super) fn pause() -> Tool {
    let metadata = ToolMetadata {
        name: "pause_recon",
        title: "Pause a run",
        description: "Call to make a run fall silent within a second, and keep its place.",
        permission: Permission::Scan,
        effect: Effect::Adds,
    };
    Tool::new(metadata, |call, input| {
        set_desired_state(call, input, DesiredState::Pause)
    })
}

pub(super) fn resume() -> Tool {
    let metadata = ToolMetadata {
        name: "resume_recon",
        title: "Resume a run",
        description: "Call to go on with a paused run, or to confirm a queued one that needs \
             review.",
        permission: Permission::Scan,
        effect: Effect::Scans,
    };
    Tool::new(metadata, |call, input| {
        set_desired_state(call, input, DesiredState::Run)
    })
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// By default, every run under way.
    #[schemars(length(max = 64))]
    run: Option<String>,
}

/// Sets the desired state of one run, or of all active runs, and waits briefly for it to take
/// effect. With no active run, it applies to the oldest queued one.
async fn set_desired_state(call: Call, input: Input, desired: DesiredState) -> Result<RunStatus> {
    let (mut tx, project) = if desired == DesiredState::Run {
        call.lock().await?
    } else {
        call.lock_to_narrow().await?
    };
    let mut runs = match &input.run {
        Some(id) => vec![lookup::run(&mut tx, &project, id).await?],
        None => tx.active_runs(project.id()).await?,
    };
    if runs.is_empty() {
        runs.extend(
            tx.runs_in(RunState::Queued)
                .await?
                .into_iter()
                .filter(|run| run.project_id == project.id)
                .min_by_key(|run| run.created_at),
        );
    }
    let conflict = |message: String, next_step| Error::new(Code::Conflict, message).then(next_step);
    let Some(first) = runs.first().map(|run| run.id.clone()) else {
        return Err(conflict(
            "no run is under way".into(),
            NextStep::LIST_PAST_RUNS,
        ));
    };
    for run in &mut runs {
        match (run.state, desired) {
            (state, _) if state.has_ended() => {
                let message = format!("{} is {state} already", run.id);
                return Err(conflict(message, NextStep::START_ANOTHER_RUN));
            }
            (RunState::Queued, DesiredState::Pause) => {
                let message = format!("{} is still queued", run.id);
                return Err(conflict(message, NextStep::LEAVE_QUEUE));
            }
            (RunState::Queued, DesiredState::Stop) => run.enter(RunState::Stopped),
            (RunState::Queued, DesiredState::Run) => {
                run.set_tuning(requested_tuning(&mut tx, &project, run.preset.as_deref()).await?);
                run.explain(
                    Cause::Capacity,
                    "it is confirmed with the settings as they now are",
                );
            }
            _ if run.wanted == DesiredState::Stop => {}
            _ => run.wanted = desired,
        }
        tx.save_run(run).await?;
    }
    tx.commit().await?;
    let orchestrator = &call.service.orchestrator;
    orchestrator.adopt_runs(Some(project.id())).await?;
    // The run stops sending long before this loop ends. The wait is only so that the result can
    // show the new state.
    let mut polls = 0;
    loop {
        orchestrator.sync_project(project.id()).await;
        let run = lookup::run(&mut call.read().await?.0, &project, &first).await?;
        let has_taken_effect = match run.state {
            RunState::Running => desired == DesiredState::Run,
            RunState::Paused => {
                desired == DesiredState::Pause
                    || (desired == DesiredState::Run && run.cause.is_some())
            }
            _ => true,
        };
        if has_taken_effect || polls == MAX_POLLS {
            return Ok(RunStatus::of(&run));
        }
        polls += 1;
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

const MAX_POLLS: u32 = 100;
