//! Starts queued runs, by priority and then by age.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use super::{Orchestrator, StartError, requested_tuning};
use crate::model::RunState;
use crate::store::{Cause, GlobalLock, Result, Run};

impl Orchestrator {
    /// Makes one pass over the queue. It starts the runs that can start, and flags for review those
    /// whose settings have changed.
    pub(super) async fn start_queued_runs(self: &Arc<Self>) -> Result<()> {
        let mut queued = self
            .store
            .begin_read()
            .await?
            .runs_in(RunState::Queued)
            .await?;
        queued.retain(|run| run.cause != Some(Cause::NeedsReview));
        queued.sort_by_key(|run| (Reverse(run.priority), run.created_at));
        // Only the first run of each project is tried. A project may become free during this pass,
        // and a later run must not jump the queue.
        let mut seen_projects = HashSet::new();
        for run in queued {
            let mut tx = self.store.begin_read().await?;
            let project = tx.project(run.project_id()).await?;
            let requested = requested_tuning(&mut tx, &project, run.preset.as_deref())
                .await
                .ok();
            let is_stale = requested != Some(run.tuning());
            let is_next = !is_stale && seen_projects.insert(project.id.clone());
            if is_stale
                || (is_next
                    && self
                        .temporary_obstacles(&mut tx, &project, &run)
                        .await?
                        .is_empty())
            {
                drop(tx);
                self.try_queued(&run).await?;
            }
        }
        Ok(())
    }

    /// Repeats the admission of a queued run under the lock, and starts, flags or fails the run.
    async fn try_queued(self: &Arc<Self>, queued: &Run) -> Result<()> {
        let proofs = self.check_proofs(queued.project_id()).await;
        let (mut tx, mut project) = self.store.lock_project(queued.project_id()).await?;
        tx.take_global_lock(GlobalLock::Admit).await?;
        let Some(mut run) = tx
            .find_run(project.id(), queued.id())
            .await?
            .filter(|run| run.state == RunState::Queued)
        else {
            return Ok(());
        };
        let outcome = async {
            if requested_tuning(&mut tx, &project, run.preset.as_deref()).await? != run.tuning() {
                run.explain(
                    Cause::NeedsReview,
                    "the settings have changed since it was queued; \
                     resume the run to confirm them, or stop it",
                );
                return Ok(());
            }
            proofs?;
            match self
                .obstacles(&mut tx, &project, &run)
                .await?
                .into_iter()
                .next()
            {
                Some(refusal) => Err(refusal),
                None => self.mark_running(&mut tx, &mut project, &mut run).await,
            }
        };
        match outcome.await {
            Ok(()) => {}
            Err(StartError::Store(error)) => return Err(error),
            Err(refusal) if refusal.is_temporary() => return Ok(()),
            Err(refusal) => {
                run.enter(RunState::Failed);
                run.explain(
                    if matches!(refusal, StartError::OutsideWindow { .. }) {
                        Cause::OutsideWindow
                    } else {
                        Cause::Refused
                    },
                    refusal,
                );
            }
        }
        tx.save_run(&run).await?;
        tx.commit().await?;
        if run.state == RunState::Running {
            self.ensure_supervisor(project.id());
        }
        Ok(())
    }
}
