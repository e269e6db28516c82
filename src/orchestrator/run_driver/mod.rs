//! Drives one run from its stored state to its end or to a pause, writing under the project's
//! lease.
//!
//! [`RunDriver`] prepares the run and publishes it. In between, the `executor` loops over the run's
//! tasks. The `backlog` decides which tasks are accepted, and they run in this process or, with
//! Redis, in the `worker_pool`. `proposals` stores the address ranges that tasks suggest for the
//! scope.

mod backlog;
mod executor;
mod proposals;
mod worker_pool;

use std::sync::Arc;
use std::time::Duration;

use executor::Executor;
pub(super) use executor::{run_task, slots};
use tokio_util::sync::CancellationToken;
pub(super) use worker_pool::TaskReport;

use super::policy::gate_policy;
use super::previous_version::StoredPreviousVersion;
use super::{
    Orchestrator, PolicyError, StartError, admission, plan, project_policy, proof, references,
};
use crate::alerts;
use crate::archive::PendingFiles;
use crate::graph::{self, Edit, RunCoverage};
use crate::model::{GapKind, RunState, Stage};
use crate::net::Gate;
use crate::stages::{Context, TaskOutput};
use crate::store::{self, Cause, DesiredState, Project, Run, StoreError, WriteTx};

/// Drives one run. The project's supervisor creates it, and cancels it to pause or stop the run.
pub(super) struct RunDriver {
    pub(super) orchestrator: Arc<Orchestrator>,
    pub(super) gate: Arc<Gate>,
    /// Cancelling this stops the run's traffic. The run can resume later from its unfinished tasks.
    pub(super) cancel: CancellationToken,
}

/// The reason why a run cannot continue.
enum RunError {
    /// The run ends as failed, and what it found so far is published.
    Failed(Cause, String),
    /// The store failed, so the run may be tried again.
    Store(StoreError),
}

struct FinishedTask {
    key: i64,
    stage: Stage,
    /// This is `None` if the task was cancelled.
    output: Option<TaskOutput>,
}

impl RunDriver {
    /// Drives the run, and retries with backoff after errors of the store. The run is abandoned if
    /// the errors persist or the disk is full.
    pub(super) async fn drive(self, run: Run, window_is_open: bool) {
        let mut attempts = 0;
        let error = loop {
            match self.attempt(&run, window_is_open).await {
                Ok(()) | Err(StoreError::LeaseLost) => return,
                Err(error @ StoreError::Full) => break error,
                // A database outage does not count against the run. The supervisor ends too, and
                // the run is adopted again later.
                Err(error) if error.is_outage() => attempts = 0,
                Err(error) if attempts == MAX_RETRIES => break error,
                Err(error) => tracing::warn!(run = run.id, %error, "the run is tried again"),
            }
            attempts += 1;
            if self
                .cancel
                .run_until_cancelled(tokio::time::sleep(Duration::from_secs(1 << attempts)))
                .await
                .is_none()
            {
                return;
            }
        };
        tracing::error!(run = run.id, %error, "the run failed");
        if let Err(error) = self.abandon(&run, &error).await {
            tracing::error!(run = run.id, %error, "its failure could not be recorded");
            self.cancel
                .run_until_cancelled(tokio::time::sleep(Duration::from_secs(10)))
                .await;
        }
    }

    /// Moves the run to its desired state and, if that is running, executes and publishes it.
    async fn attempt(&self, run: &Run, window_is_open: bool) -> store::Result<()> {
        let (tx, project, mut run) = self.lock(run).await?;
        run.enter(if run.wanted == DesiredState::Run && window_is_open {
            RunState::Running
        } else {
            RunState::Paused
        });
        if run.wanted == DesiredState::Stop {
            drop(tx);
            return self.finish(&run, RunState::Stopped, None).await;
        }
        if run.wanted == DesiredState::Run && !window_is_open {
            run.explain(
                Cause::OutsideWindow,
                "the time window has closed; the run goes on by itself when it opens",
            );
        }
        self.commit(tx, &run).await?;
        if run.state == RunState::Paused {
            return Ok(());
        }
        match self
            .cancel
            .run_until_cancelled(self.execute(&project, &run))
            .await
        {
            None => Ok(()),
            // The executor also returns `Ok` when its tasks were cancelled, but the run is not
            // complete.
            Some(Ok(())) if self.cancel.is_cancelled() => Ok(()),
            Some(Ok(())) => self.finish(&run, RunState::Completed, None).await,
            Some(Err(RunError::Failed(cause, message))) => {
                self.finish(&run, RunState::Failed, Some((cause, message)))
                    .await
            }
            Some(Err(RunError::Store(error))) => Err(error),
        }
    }

    /// Checks again that the run is allowed, builds the context of its stages, and runs its tasks.
    async fn execute(&self, project: &Project, run: &Run) -> Result<(), RunError> {
        let Orchestrator { store, config, .. } = &*self.orchestrator;
        worker_pool::await_redis(self, run).await?;
        let mut tx = store.begin_read().await?;
        let policy = gate_policy(&mut tx, config, project, &run.tuning()).await?;
        let resolves_top_level =
            references::resolved_top_level(&mut tx, project, &self.gate.vantage()).await?;
        let previous = StoredPreviousVersion::new(
            store,
            &mut tx,
            project,
            &Run {
                resolves_top_level,
                ..run.clone()
            },
        )
        .await?;
        drop(tx);
        // The scope and the proofs may have changed since admission, if the run was paused or its
        // process was killed.
        if !admission::has_scope(&policy) {
            return Err(RunError::Failed(
                Cause::Refused,
                StartError::NoScope.to_string(),
            ));
        }
        if let Some(reason) = proof::refusal(&policy, project).await {
            return Err(RunError::Failed(Cause::Refused, reason));
        }
        let cx = Context::new(self.gate.clone(), policy.settings, config, previous)
            .map_err(PolicyError::from)?;

        let cx = cx.for_stored_run(
            config,
            project.org_id(),
            run.id(),
            self.orchestrator.artifact_sink(run),
        );
        let mut tx = store.begin_read().await?;
        let (mut first, focus) = plan::first_tasks(&mut tx, &cx, project, run).await?;
        let executor = Executor::resume(&mut tx, self, Arc::new(cx), run, focus).await?;
        drop(tx);
        for cut in &run.cuts {
            first.gap(
                Stage::Scope,
                GapKind::CapHit,
                &cut.setting,
                format!("lowered to {}: {}", cut.to, cut.why),
            );
        }
        executor.run(first).await
    }

    /// Ends the run in `state` and publishes its draft as a version. The alerts and the record of
    /// pending files are written in the same transaction.
    async fn finish(
        &self,
        run: &Run,
        mut state: RunState,
        mut cause: Option<(Cause, String)>,
    ) -> store::Result<()> {
        let (mut tx, mut project, mut run) = self.lock(run).await?;
        let all_sources_failed = run
            .jobs
            .get(&Stage::Sources)
            .is_some_and(|job| job.tasks > 0 && job.failed == job.tasks && job.found == 0);
        if all_sources_failed && state == RunState::Completed {
            // A run that has other ways to find names still completes.
            if run
                .partial
                .as_ref()
                .is_some_and(|partial| partial.stage == Stage::Sources)
            {
                state = RunState::Failed;
            }
            cause = Some((
                Cause::SourcesDead,
                "no source of names answered; retry them with a partial run of the stage `sources`"
                    .into(),
            ));
        }
        let coverage = match state {
            _ if !run.is_full() => RunCoverage::Partial,
            RunState::Completed => RunCoverage::Whole,
            _ => RunCoverage::Broken,
        };
        run.vantage_moved |= run.vantage.as_ref() != Some(&self.gate.vantage());
        let routable = &self.orchestrator.config.routable_nets;
        let published = graph::publish(
            &mut Edit {
                tx: &mut tx,
                project: &mut project,
                run: Some(&run.id),
                routable,
            },
            &run,
            coverage,
        )
        .await?;
        // The draft holds the seeds of the scope that the run began with, which may have changed
        // since.
        match project_policy(&mut tx, &self.orchestrator.config, &project, None).await {
            Ok(now) => {
                let mut edit = Edit {
                    tx: &mut tx,
                    project: &mut project,
                    run: Some(&run.id),
                    routable,
                };
                graph::reseed(&mut edit, &now.rules).await?;
            }
            Err(PolicyError::Store(error)) => return Err(error),
            Err(PolicyError::Settings(_)) => {}
        }
        run.enter(state);
        (run.version, run.retests) = (Some(published.version), published.retests);
        if let Some((cause, message)) = cause {
            run.explain(cause, message);
        }
        alerts::enqueue(&mut tx, &project, &run).await?;
        let pending = PendingFiles::record(&mut tx, &project, &run).await?;
        self.commit(tx, &run).await?;
        // The upload runs in the background, so that it does not delay the project's next run.
        let orchestrator = self.orchestrator.clone();
        self.orchestrator.tracker.spawn(async move {
            orchestrator
                .archive()
                .store_published(project.id(), pending)
                .await
        });
        Ok(())
    }

    /// Fails a run that cannot write to the store. Its draft is lost, and the last version is
    /// unchanged.
    async fn abandon(&self, run: &Run, error: &StoreError) -> store::Result<()> {
        let store = &self.orchestrator.store;
        let cause = if matches!(error, StoreError::Full) {
            Cause::DiskFull
        } else {
            Cause::Internal
        };
        // The reserved disk space is freed for any error, because SQLite reports an exhausted quota
        // as an ordinary write error.
        store.spend_reserve();
        let (tx, _, mut run) = self.lock(run).await?;
        run.enter(RunState::Failed);
        run.explain(
            cause,
            format!("{error}. The last version is whole; start the run again"),
        );
        self.commit(tx, &run).await?;
        let mut tx = store.begin_write().await?;
        tx.clear_draft(run.id()).await?;
        tx.commit().await
    }

    /// Locks the project and reloads the run. It fails with `LeaseLost` if the run has ended.
    async fn lock(&self, run: &Run) -> store::Result<(WriteTx, Project, Run)> {
        let (mut tx, project) = self
            .orchestrator
            .store
            .lock_project(run.project_id())
            .await?;
        let run = tx
            .find_run(project.id(), run.id())
            .await?
            .filter(|run| !run.state.has_ended());
        Ok((tx, project, run.ok_or(StoreError::LeaseLost)?))
    }

    /// Saves the run and commits, unless another process has taken over the project's lease.
    async fn commit(&self, mut tx: WriteTx, run: &Run) -> store::Result<()> {
        tx.save_run(run).await?;
        tx.renew_lease(run.project_id(), &self.orchestrator.holder)
            .await?;
        tx.commit().await
    }
}

impl From<StoreError> for RunError {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl From<PolicyError> for RunError {
    fn from(error: PolicyError) -> Self {
        match error {
            PolicyError::Settings(error) => Self::Failed(Cause::Refused, error.to_string()),
            PolicyError::Store(error) => error.into(),
        }
    }
}

const MAX_RETRIES: u32 = 4;
