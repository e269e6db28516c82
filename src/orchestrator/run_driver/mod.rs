//! Takes one run from where it stands to its end or to a pause, writing under the project's lease.
//!
//! The driver prepares the run and publishes it. In between, the `executor` loops over the run's tasks:
//! the `backlog` decides which of them are taken, and they run in this process or, with Redis, in the
//! `worker_pool`.

mod backlog;
mod executor;
mod proposals;
mod worker_pool;

use std::sync::Arc;
use std::time::Duration;

use executor::Executor;
pub(super) use executor::{perform, slots};
use tokio_util::sync::CancellationToken;
pub(super) use worker_pool::Report;

use super::policy::gate_policy;
use super::previous_version::Recall;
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

pub(super) struct Conductor {
    pub(super) orchestrator: Arc<Orchestrator>,
    pub(super) gate: Arc<Gate>,
    /// Makes the run fall silent. It goes on later from its done-marks.
    pub(super) halt: CancellationToken,
}

/// Why a run cannot go on.
enum Halt {
    Failed(Cause, String),
    Store(StoreError),
}

struct Finished {
    key: i64,
    stage: Stage,
    /// `None` if it was halted.
    output: Option<TaskOutput>,
}

impl Conductor {
    pub(super) async fn conduct(self, run: Run, window_is_open: bool) {
        let mut attempts = 0;
        let error = loop {
            match self.attempt(&run, window_is_open).await {
                Ok(()) | Err(StoreError::LeaseLost) => return,
                Err(error @ StoreError::Full) => break error,
                // An outage of the database is no fault of the run's. The keeper ends too, and the run is taken up anew.
                Err(error) if error.is_outage() => attempts = 0,
                Err(error) if attempts == RETRIES => break error,
                Err(error) => tracing::warn!(run = run.id, %error, "the run is tried again"),
            }
            attempts += 1;
            if self
                .halt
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
            self.halt
                .run_until_cancelled(tokio::time::sleep(Duration::from_secs(10)))
                .await;
        }
    }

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
            .halt
            .run_until_cancelled(self.work(&project, &run))
            .await
        {
            None => Ok(()),
            // Halted tasks leave the executor with nothing to wait for, as finished ones do.
            Some(Ok(())) if self.halt.is_cancelled() => Ok(()),
            Some(Ok(())) => self.finish(&run, RunState::Completed, None).await,
            Some(Err(Halt::Failed(cause, message))) => {
                self.finish(&run, RunState::Failed, Some((cause, message)))
                    .await
            }
            Some(Err(Halt::Store(error))) => Err(error),
        }
    }

    async fn work(&self, project: &Project, run: &Run) -> Result<(), Halt> {
        let Orchestrator { store, config, .. } = &*self.orchestrator;
        worker_pool::await_redis(self, run).await?;
        let mut tx = store.begin_read().await?;
        let policy = gate_policy(&mut tx, config, project, &run.tuning()).await?;
        let resolves_top_level =
            references::resolved_top_level(&mut tx, project, &self.gate.vantage()).await?;
        let recall = Recall::new(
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
        // Much may have changed since the start, if the run was paused or its process killed.
        if !admission::has_scope(&policy) {
            return Err(Halt::Failed(
                Cause::Refused,
                StartError::NoScope.to_string(),
            ));
        }
        if let Some(fault) = proof::fault(&policy, project).await {
            return Err(Halt::Failed(Cause::Refused, fault));
        }
        let cx = Context::new(self.gate.clone(), policy.settings, config, recall)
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

    async fn finish(
        &self,
        run: &Run,
        mut state: RunState,
        mut cause: Option<(Cause, String)>,
    ) -> store::Result<()> {
        let (mut tx, mut project, mut run) = self.lock(run).await?;
        if run
            .jobs
            .get(&Stage::Sources)
            .is_some_and(|job| job.tasks > 0 && job.failed == job.tasks && job.found == 0)
            && state == RunState::Completed
        {
            // A run that has other ways to find names is not lost for this.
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
        let ending = match state {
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
            ending,
        )
        .await?;
        // The draft holds the seeds of the scope that the run began with.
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
        let owed = PendingFiles::note(&mut tx, &project, &run).await?;
        self.commit(tx, &run).await?;
        // The upload runs beside whatever the project does next.
        let orchestrator = self.orchestrator.clone();
        self.orchestrator.tracker.spawn(async move {
            orchestrator
                .archive()
                .store_published(project.id(), owed)
                .await
        });
        Ok(())
    }

    /// Fails a run that cannot write. What it found is lost, and the last version stays as it was.
    async fn abandon(&self, run: &Run, error: &StoreError) -> store::Result<()> {
        let store = &self.orchestrator.store;
        let cause = if matches!(error, StoreError::Full) {
            Cause::DiskFull
        } else {
            Cause::Internal
        };
        // Whatever the error: SQLite reports a quota that is used up as a plain fault of writing.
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

    /// Takes the project's lock, and the run as it now stands.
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

    /// Commits, unless another process has taken the project over.
    async fn commit(&self, mut tx: WriteTx, run: &Run) -> store::Result<()> {
        tx.save_run(run).await?;
        tx.renew_lease(run.project_id(), &self.orchestrator.holder)
            .await?;
        tx.commit().await
    }
}

impl From<StoreError> for Halt {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl From<PolicyError> for Halt {
    fn from(error: PolicyError) -> Self {
        match error {
            PolicyError::Settings(error) => Self::Failed(Cause::Refused, error.to_string()),
            PolicyError::Store(error) => error.into(),
        }
    }
}

const RETRIES: u32 = 4;
