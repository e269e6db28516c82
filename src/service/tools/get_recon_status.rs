//! The `get_recon_status` tool: reports a run's progress and coverage, and can wait for it to end.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::prelude::*;
use crate::archive::PendingFiles;
use crate::model::{GapKind, RunMode, RunState, Stage};
use crate::service::Caller;
use crate::service::NextStep;
use crate::store::{Cause, GapGroup, JobState, ReadTx, Retest, Run};

pub(super) fn tool() -> Tool {
    let metadata = ToolMetadata {
        name: "get_recon_status",
        title: "Follow a run",
        description: "Call after a start, with wait_seconds, until the state is completed, \
             failed or stopped. Also tells what a run did not cover.",
        permission: Permission::Read,
        effect: Effect::Reads,
    };
    Tool::new(metadata, run).quoting("subject")
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// By default the latest.
    #[schemars(length(max = 64))]
    run: Option<String>,
    /// Returns early when the run ends.
    #[serde(default)]
    #[schemars(range(min = 0, max = 50))]
    wait_seconds: u32,
    /// Shows many gaps of this kind, in place of a few of each.
    gaps: Option<GapKind>,
}

#[derive(Serialize, JsonSchema)]
struct Output {
    #[serde(flatten)]
    status: RunStatus,
    coverage: Coverage,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct RunStatus {
    run: String,
    state: RunState,
    /// Of a partial run.
    #[serde(skip_serializing_if = "Option::is_none")]
    stage: Option<Stage>,
    /// The first of a partial run's typed targets and findings.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    targets: Vec<String>,
    mode: RunMode,
    #[serde(skip_serializing_if = "Option::is_none")]
    preset: Option<String>,
    /// Why it waits, or ended as it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<Cause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    started_by: String,
    #[schemars(with = "Option<String>")]
    started_at: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    ended_at: Option<Timestamp>,
    /// Spent running, without pauses.
    seconds: u64,
    /// The version that it made or amended.
    version: Option<i64>,
    /// One job a stage. Tasks are added as names are found.
    stages: Vec<JobItem>,
    /// The verdict on each finding of a retest that has ended. Those that do not fit are in each
    /// finding's history.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    retests: Vec<Retest>,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub(super) next: &'static str,
}

#[derive(Serialize, JsonSchema)]
struct JobItem {
    stage: Stage,
    /// The stage inside whose tasks it is done. It shares that job's status, tasks and time.
    #[serde(skip_serializing_if = "Option::is_none")]
    within: Option<Stage>,
    status: JobState,
    tasks: u64,
    done: u64,
    failed: u64,
    /// Reports of assets. One asset may be reported several times. A client is not told, since
    /// findings count.
    #[serde(skip_serializing_if = "Option::is_none")]
    found: Option<u64>,
    seconds: u64,
}

/// What lies behind a gap is carried forward, never removed.
#[derive(Serialize, JsonSchema)]
pub(super) struct Coverage {
    /// Whether the run ran to its end and left no gap.
    complete: bool,
    /// Given if the run was stopped or failed, and so did not look at everything, whatever the gaps
    /// say.
    #[serde(skip_serializing_if = "Option::is_none")]
    cut_short: Option<RunState>,
    gaps: Vec<GapGroup>,
}

async fn run(call: Call, input: Input) -> Result<Output> {
    let deadline = Instant::now() + Duration::from_secs(input.wait_seconds.into());
    let (mut id, mut last_reported) = (input.run, 0);
    loop {
        let (mut tx, project) = call.read().await?;
        let no_run = || {
            Error::new(Code::NotFound, "this project has had no run")
                .then(NextStep::START_FIRST_RUN)
        };
        let run = match &id {
            Some(id) => lookup::run(&mut tx, &project, id).await?,
            None => tx
                .runs(project.id(), 0, 1)
                .await?
                .pop()
                .ok_or_else(no_run)?,
        };
        let is_over =
            run.state.has_ended() && !PendingFiles::is_imminent(&mut tx, &project, &run).await?;
        if is_over || Instant::now() >= deadline {
            let status = RunStatus::seen_by(&call.caller, &run);
            let coverage = Coverage::of(
                &mut tx,
                &run,
                input.gaps,
                PAGE_BUDGET.saturating_sub(json_size(&status)),
            )
            .await?;
            return Ok(Output { status, coverage });
        }
        drop(tx);
        let (done, all) = run.jobs.values().fold((0, 0), |(done, all), job| {
            (done + job.done + job.failed, all + job.tasks)
        });
        if let Some(progress) = call.progress.as_ref().filter(|_| done > last_reported) {
            let busy = run
                .jobs
                .iter()
                .filter(|(_, job)| job.state(run.state) == JobState::Running);
            let line = busy
                .map(|(stage, job)| format!("{stage} {}/{}", job.done + job.failed, job.tasks))
                .collect::<Vec<_>>()
                .join(", ");
            // Sending fails if the client has stopped listening, which does no harm.
            let _ = progress.send((done, all, line));
            last_reported = done;
        }
        id = Some(run.id);
        tokio::time::sleep_until(deadline.min(Instant::now() + POLL_INTERVAL)).await;
    }
}

impl RunStatus {
    /// Describes a run for this caller. A client is shown nothing that reveals findings.
    pub(super) fn seen_by(caller: &Caller, run: &Run) -> Self {
        let mut status = Self::of(run);
        if !caller.sees_unvetted() {
            status.retests.clear();
            for job in &mut status.stages {
                job.found = None;
            }
            status.targets.retain(|target| {
                run.partial
                    .iter()
                    .all(|partial| !partial.findings.contains(target))
            });
        }
        status
    }

    /// Describes a run as an item of a list, without retests or advice.
    pub(super) fn listed_for(caller: &Caller, run: &Run) -> Self {
        Self {
            next: "",
            retests: Vec::new(),
            ..Self::seen_by(caller, run)
        }
    }

    pub(super) fn of(run: &Run) -> Self {
        let job = |(stage, job): (&Stage, &crate::store::Job)| JobItem {
            stage: *stage,
            within: run
                .jobs
                .iter()
                .find(|(_, job)| job.parts.contains_key(stage))
                .map(|(outer, _)| *outer),
            status: job.state(run.state),
            tasks: job.tasks,
            done: job.done,
            failed: job.failed,
            found: Some(job.found),
            seconds: job.spent_ms / 1000,
        };
        let stages: Vec<JobItem> = run.jobs_with_parts().iter().map(job).collect();
        let requested_targets = run.partial.iter().flat_map(|partial| {
            partial
                .targets
                .iter()
                .map(ToString::to_string)
                .chain(partial.findings.clone())
        });
        let next = match run.state {
            RunState::Queued | RunState::Running => {
                "Call get_recon_status with wait_seconds: 50. Read tools take `run`, for what is \
                 found so far."
            }
            RunState::Paused => {
                "Nothing is being sent. resume_recon goes on, and stop_recon publishes what was \
                 found."
            }
            RunState::Stopped | RunState::Failed => {
                "The run did not reach its end, so its results are incomplete and nothing was \
                 removed. Call graph_summary."
            }
            _ if !run.retests.is_empty() => {
                "`retests` gives the verdicts. Only `fixed` closes a finding."
            }
            _ if stages
                .iter()
                .any(|job| matches!(job.status, JobState::Failed | JobState::Timeout)) =>
            {
                "Call graph_summary. A job that failed can be retried alone: start_partial_recon \
                 with its stage."
            }
            _ if stages.iter().any(|job| job.status == JobState::Partial) => {
                "Call graph_summary. A `partial` job has results, and `coverage` says what it \
                 lacks. That is usual where providers are asked."
            }
            _ => "Call graph_summary.",
        };
        Self {
            run: run.id.clone(),
            state: run.state,
            stage: run.partial.as_ref().map(|partial| partial.stage),
            targets: take_within(requested_targets, 500),
            mode: run.mode,
            preset: run.preset.clone(),
            cause: run.cause,
            message: run.message.clone(),
            started_by: run.started_by.clone(),
            started_at: run.started_at,
            ended_at: run.ended_at,
            seconds: run.spent_ms / 1000,
            version: run.version,
            stages,
            retests: take_within(run.retests.iter().cloned(), PAGE_BUDGET / 2),
            next,
        }
    }
}

impl Coverage {
    pub(super) fn is_cut_short(&self) -> bool {
        self.cut_short.is_some()
    }

    /// Counts every kind of coverage gap, with as many examples as fit into `budget` bytes.
    pub(super) async fn of(
        tx: &mut ReadTx,
        run: &Run,
        kind: Option<GapKind>,
        budget: usize,
    ) -> Result<Self> {
        let complete =
            run.state == RunState::Completed && tx.gaps(run.id(), None, 0).await?.is_empty();
        let mut gaps = tx
            .gaps(run.id(), kind, if kind.is_some() { 200 } else { 24 })
            .await?;
        while json_size(&gaps) > budget {
            let Some(longest) = gaps.iter_mut().max_by_key(|group| group.examples.len()) else {
                break;
            };
            if longest.examples.pop().is_none() {
                break;
            }
        }
        let cut_short =
            Some(run.state).filter(|state| matches!(state, RunState::Stopped | RunState::Failed));
        Ok(Self {
            complete,
            cut_short,
            gaps,
        })
    }
}

const POLL_INTERVAL: Duration = Duration::from_millis(200);
