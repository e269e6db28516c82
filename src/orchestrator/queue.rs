//! Starts the runs that wait, by priority and then by age.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use super::{Orchestrator, StartError, requested_tuning};
use crate::model::RunState;
use crate::store::{Cause, GlobalLock, Result, Run};

impl Orchestrator {
    pub(super) async fn dispatch(self: &Arc<Self>) -> Result<()> {
        let mut queued = self
            .store
            .begin_read()
            .await?
            .runs_in(RunState::Queued)
            .await?;
        queued.retain(|run| run.cause != Some(Cause::NeedsReview));
        queued.sort_by_key(|run| (Reverse(run.priority), run.created_at));
        // A project may come free during this pass, and then it is not the turn of one further back.
        let mut waiting = HashSet::new();
        for run in queued {
            let mut tx = self.store.begin_read().await?;
            let project = tx.project(run.project_id()).await?;
            let is_stale = requested_tuning(&mut tx, &project, run.preset.as_deref())
                .await
                .ok()
                .as_ref()
                != Some(&run.tuning());
            let is_next = !is_stale && waiting.insert(project.id.clone());
            if is_stale || (is_next && self.waits(&mut tx, &project, &run).await?.is_empty()) {
                drop(tx);
                self.try_queued(&run).await?;
            }
        }
        Ok(())
    }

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
                    "the settings have changed since it was queued; resume the run to confirm them, or stop it",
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
                None => self.begin(&mut tx, &mut project, &mut run).await,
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
            self.attend(project.id());
        }
        Ok(())
    }
}
