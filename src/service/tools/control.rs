//! Stops, pauses and resumes runs, by telling the store what is wanted of them.

use std::time::Duration;

use super::get_recon_status::Status;
use super::prelude::*;
use crate::model::RunState;
use crate::orchestrator::requested_tuning;
use crate::service::NextStep;
use crate::store::{Cause, DesiredState};

pub(super) fn stop() -> Tool {
    let about = About {
        name: "stop_recon",
        title: "Stop a run",
        description: "Call to end a run, or take one out of the queue. It falls silent within a second, publishes what it found and removes nothing.",
        permission: Permission::Scan,
        effect: Effect::Adds,
    };
    Tool::new(about, |call, input| ask(call, input, DesiredState::Stop))
}

pub(super) fn pause() -> Tool {
    let about = About {
        name: "pause_recon",
        title: "Pause a run",
        description: "Call to make a run fall silent within a second, and keep its place.",
        permission: Permission::Scan,
        effect: Effect::Adds,
    };
    Tool::new(about, |call, input| ask(call, input, DesiredState::Pause))
}

pub(super) fn resume() -> Tool {
    let about = About {
        name: "resume_recon",
        title: "Resume a run",
        description: "Call to go on with a paused run, or to confirm a queued one that needs review.",
        permission: Permission::Scan,
        effect: Effect::Scans,
    };
    Tool::new(about, |call, input| ask(call, input, DesiredState::Run))
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// By default, every run under way.
    #[schemars(length(max = 64))]
    run: Option<String>,
}

async fn ask(call: Call, input: Input, wanted: DesiredState) -> Result<Status> {
    let (mut tx, project) = if wanted == DesiredState::Run {
        call.lock().await?
    } else {
        call.lock_to_narrow().await?
    };
    let mut runs = match &input.run {
        Some(id) => vec![view::run(&mut tx, &project, id).await?],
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
    let conflict = |message: String| Err(Error::new(Code::Conflict, message));
    let Some(first) = runs.first().map(|run| run.id.clone()) else {
        return conflict("no run is under way".into())
            .map_err(|error: Error| error.then(NextStep::LIST_PAST_RUNS));
    };
    for run in &mut runs {
        match (run.state, wanted) {
            (state, _) if state.has_ended() => {
                return conflict(format!("{} is {state} already", run.id))
                    .map_err(|error: Error| error.then(NextStep::START_ANOTHER_RUN));
            }
            (RunState::Queued, DesiredState::Pause) => {
                return conflict(format!("{} is still queued", run.id))
                    .map_err(|error: Error| error.then(NextStep::LEAVE_QUEUE));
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
            _ => run.wanted = wanted,
        }
        tx.save_run(run).await?;
    }
    tx.commit().await?;
    let orchestrator = &call.service.orchestrator;
    orchestrator.adopt_runs(Some(project.id())).await?;
    // It is silent long before this ends. The wait is only so that the answer can show the new state.
    let mut waits = 0;
    loop {
        orchestrator.sync_project(project.id()).await;
        let run = view::run(&mut call.read().await?.0, &project, &first).await?;
        let is_there = match run.state {
            RunState::Running => wanted == DesiredState::Run,
            RunState::Paused => {
                wanted == DesiredState::Pause
                    || (wanted == DesiredState::Run && run.cause.is_some())
            }
            _ => true,
        };
        if is_there || waits == MAX_WAITS {
            return Ok(Status::of(&run));
        }
        waits += 1;
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

const MAX_WAITS: u32 = 100;
