//! Decides whether a run starts now, waits in the queue or is refused. A refused start changes
//! nothing.

use std::sync::Arc;

use jiff::Timestamp;

use super::policy::sessions;
use super::{
    AdjustedTuning, Orchestrator, RestoreMarker, StartError, plan, project_policy, proof,
    requested_tuning,
};
use crate::model::ProjectId;
use crate::model::{RunMode, RunState, Stage};
use crate::net::Policy;
use crate::scope::Entry;
use crate::stages::Context;
use crate::store::{Cause, GlobalLock, Project, ReadTx, Run, StoreError, WriteTx};
use crate::system::MemoryStatus;

impl Orchestrator {
    /// Starts a new run. With `may_queue`, a run that has to wait is queued instead of refused.
    pub async fn start(self: &Arc<Self>, mut run: Run, may_queue: bool) -> Result<Run, StartError> {
        self.check_proofs(run.project_id()).await?;
        let (mut tx, mut project) = self.store.lock_project(run.project_id()).await?;
        tx.take_global_lock(GlobalLock::Admit).await?;
        run.set_tuning(requested_tuning(&mut tx, &project, run.preset.as_deref()).await?);
        let obstacles = self.obstacles(&mut tx, &project, &run).await?;
        match obstacles.into_iter().next() {
            None => self.mark_running(&mut tx, &mut project, &mut run).await?,
            Some(wait) if may_queue && wait.is_temporary() => {
                let queued = tx.runs_in(RunState::Queued).await?;
                let in_project = queued
                    .iter()
                    .filter(|queued| queued.project_id == project.id);
                if in_project.count() >= MAX_QUEUED {
                    return Err(StartError::Busy(format!(
                        "{MAX_QUEUED} runs are queued already"
                    )));
                }
                run.explain(Cause::Capacity, QUEUED_MESSAGE);
            }
            Some(refusal) => return Err(refusal),
        }
        tx.create_run(&project, &run).await?;
        tx.commit().await?;
        if run.state == RunState::Running {
            self.ensure_supervisor(project.id());
            self.sync_project(project.id()).await;
        }
        Ok(run)
    }

    /// Returns every reason why `run` cannot start now, with the permanent reasons first.
    ///
    /// It sends no traffic, so it does not check the TXT proofs of ownership.
    pub async fn obstacles(
        &self,
        tx: &mut ReadTx,
        project: &Project,
        run: &Run,
    ) -> Result<Vec<StartError>, StartError> {
        let policy = project_policy(tx, &self.config, project, Some(&run.tuning())).await?;
        let mut obstacles = Vec::new();
        if !has_scope(&policy) {
            obstacles.push(StartError::NoScope);
        }
        let now = Timestamp::now();
        if let Some(window) = policy
            .settings
            .window
            .as_ref()
            .filter(|window| !window.is_open(now))
        {
            obstacles.push(StartError::OutsideWindow {
                window: window.to_string(),
                opens: window.next_opening(now).unwrap_or(now),
            });
        }
        if let Err(error) = sessions(tx, &self.config, project).await {
            obstacles.push(error.into());
        }
        if let Err(error) = Context::check(&policy.settings, &self.config) {
            obstacles.push(error.into());
        }
        if run.mode == RunMode::Overwrite
            && tx
                .version(project.id(), project.version())
                .await?
                .is_some_and(|version| version.pinned)
        {
            obstacles.push(StartError::Pinned);
        }
        obstacles.extend(self.temporary_obstacles(tx, project, run).await?);
        Ok(obstacles)
    }

    /// Returns the obstacles that pass by themselves: the start interval, other runs and memory.
    pub(super) async fn temporary_obstacles(
        &self,
        tx: &mut ReadTx,
        project: &Project,
        run: &Run,
    ) -> Result<Vec<StartError>, StoreError> {
        let mut obstacles = Vec::new();
        if run.is_full()
            && let Some(last_start) = project.last_start
        {
            let elapsed = Timestamp::now().duration_since(last_start).as_secs().max(0);
            let seconds_left = i64::from(self.config.start_interval) - elapsed;
            if seconds_left > 0 {
                obstacles.push(StartError::TooSoon(seconds_left));
            }
        }

        let active = tx.active_runs(project.id()).await?;
        let mut busy = |why: String| obstacles.push(StartError::Busy(why));
        if let Some(other) = active.iter().find(|other| other.is_full() || run.is_full()) {
            busy(format!(
                "{} is {}, and a full run has the project to itself",
                other.id, other.state
            ));
        } else if active.len() >= MAX_PARTIAL_RUNS {
            busy(format!("{MAX_PARTIAL_RUNS} partial runs are under way"));
        }
        let running = tx.runs_in(RunState::Running).await?;
        if run.is_full()
            && running.iter().filter(|other| other.is_full()).count() >= self.config.max_runs.get()
        {
            busy(format!(
                "{} full runs are under way on this server, which is its limit",
                self.config.max_runs
            ));
        }
        if let Some(why) =
            MemoryStatus::now().and_then(|memory| memory_shortage(memory, run, &running))
        {
            busy(why);
        }
        Ok(obstacles)
    }

    /// Fails if the project requires TXT proofs of ownership and one of them is not found.
    pub(super) async fn check_proofs(&self, project_id: &ProjectId) -> Result<(), StartError> {
        let mut tx = self.store.begin_read().await?;
        let project = tx.project(project_id).await?;
        let policy = project_policy(&mut tx, &self.config, &project, None).await?;
        drop(tx);
        match proof::refusal(&policy, &project).await {
            Some(reason) => Err(StartError::Proof(reason)),
            None => Ok(()),
        }
    }

    /// Moves an admitted run to `Running`: it sets the run's tuning and takes the project's lease.
    pub(super) async fn mark_running(
        &self,
        tx: &mut WriteTx,
        project: &mut Project,
        run: &mut Run,
    ) -> Result<(), StartError> {
        let AdjustedTuning { tuning, cuts } = AdjustedTuning::new(
            &self.config,
            std::mem::take(&mut run.tuning),
            MemoryStatus::now(),
        )?;
        (run.tuning, run.cuts, run.started_at) = (tuning, cuts, Some(crate::model::now()));
        run.enter(RunState::Running);
        match &run.partial {
            Some(partial) => {
                plan::narrow(tx, &self.config, project, partial, &mut run.tuning).await?
            }
            None => project.last_start = run.started_at,
        }
        // A killed restore leaves its marker behind, and otherwise only a server would clear it.
        tx.remove_document::<RestoreMarker>(&(&*project).into(), "")
            .await?;
        tx.save_project(project).await?;
        tx.bump_policy_revision(project.org_id(), Some(project.id()))
            .await?;
        // If another process holds the lease, that process executes the run.
        tx.take_lease(project, &self.holder).await?;
        Ok(())
    }
}

/// Returns whether any approved entry gives a run something to scan.
pub(super) fn has_scope(policy: &Policy) -> bool {
    let is_live = |entry: &&Entry| match entry.anchor() {
        Some(host) => policy.rules.check_not_excluded(&host).is_ok(),
        // A run looks up the ranges of such an entry, for the operator to approve.
        None if matches!(entry, Entry::Asn(_) | Entry::Org(_)) => {
            policy.settings.runs(Stage::Registry)
        }
        None => entry.scanned_addresses().is_some_and(|range| {
            range
                .addresses()
                .any(|address| policy.rules.check_not_excluded(&address.into()).is_ok())
        }),
    };
    policy.rules.entries().iter().any(is_live)
}

/// Returns the reason if there is too little free memory for one more run.
fn memory_shortage(memory: MemoryStatus, run: &Run, running: &[Run]) -> Option<String> {
    // A run that started in the last five seconds has not allocated its memory yet, so its need is
    // added.
    let needs = |run: &Run| {
        if run.is_full() {
            FULL_RUN_MEMORY
        } else {
            PARTIAL_RUN_MEMORY
        }
    };
    let needed = needs(run)
        + running
            .iter()
            .filter(|other| other.spent_ms < 5000)
            .map(needs)
            .sum::<u64>();
    (memory.available < needed).then(|| {
        format!(
            "{} MB of memory are free, and {} MB are needed",
            memory.available >> 20,
            needed >> 20
        )
    })
}

/// The message of a queued run.
pub(super) const QUEUED_MESSAGE: &str = "it waits for the start interval, another run or memory, \
    and starts by itself while a server is up";
/// The bytes of memory that must be free before a run starts.
pub(super) const FULL_RUN_MEMORY: u64 = 192 << 20;
pub(super) const PARTIAL_RUN_MEMORY: u64 = 48 << 20;
const MAX_PARTIAL_RUNS: usize = 12;
const MAX_QUEUED: usize = 10;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Stage;
    use crate::store::PartialRun;

    #[test]
    fn a_run_is_admitted_only_with_its_own_memory_and_that_of_runs_just_begun() {
        let free = |megabytes: u64| MemoryStatus {
            total: 1 << 30,
            available: megabytes << 20,
        };
        let full = Run::new(&Project::new("org", "acme"), "test");
        let stage = PartialRun {
            stage: Stage::Ports,
            targets: Vec::new(),
            findings: Vec::new(),
            since_version: None,
        };
        let partial = Run {
            partial: Some(stage),
            ..full.clone()
        };
        assert_eq!(
            memory_shortage(free(191), &full, &[]).unwrap(),
            "191 MB of memory are free, and 192 MB are needed"
        );
        assert_eq!(memory_shortage(free(48), &partial, &[]), None);
        assert_eq!(
            memory_shortage(
                free(192),
                &full,
                &[Run {
                    spent_ms: 60_000,
                    ..full.clone()
                }]
            ),
            None
        );
        assert!(memory_shortage(free(239), &full, &[partial]).is_some());
    }
}
