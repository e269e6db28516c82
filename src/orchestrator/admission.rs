//! Whether a run may start. A start that is refused changes nothing.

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
    /// Starts a new run. With `may_queue`, one that must wait is queued instead of refused.
    pub async fn start(self: &Arc<Self>, mut run: Run, may_queue: bool) -> Result<Run, StartError> {
        self.check_proofs(run.project_id()).await?;
        let (mut tx, mut project) = self.store.lock_project(run.project_id()).await?;
        tx.take_global_lock(GlobalLock::Admit).await?;
        run.set_tuning(requested_tuning(&mut tx, &project, run.preset.as_deref()).await?);
        match self
            .obstacles(&mut tx, &project, &run)
            .await?
            .into_iter()
            .next()
        {
            None => self.begin(&mut tx, &mut project, &mut run).await?,
            Some(wait) if may_queue && wait.is_temporary() => {
                let queued = tx.runs_in(RunState::Queued).await?;
                if queued
                    .iter()
                    .filter(|queued| queued.project_id == project.id)
                    .count()
                    >= MAX_QUEUED
                {
                    return Err(StartError::Busy(format!(
                        "{MAX_QUEUED} runs are queued already"
                    )));
                }
                run.explain(Cause::Capacity, WAITING);
            }
            Some(refusal) => return Err(refusal),
        }
        tx.create_run(&project, &run).await?;
        tx.commit().await?;
        if run.state == RunState::Running {
            self.attend(project.id());
            self.sync_project(project.id()).await;
        }
        Ok(run)
    }

    /// All that stands in a run's way now, the lasting first. It sends nothing, so proofs are not among it.
    pub async fn obstacles(
        &self,
        tx: &mut ReadTx,
        project: &Project,
        run: &Run,
    ) -> Result<Vec<StartError>, StartError> {
        let policy = project_policy(tx, &self.config, project, Some(&run.tuning())).await?;
        let mut obstacles = Vec::from_iter((!has_scope(&policy)).then_some(StartError::NoScope));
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
        obstacles.extend(
            sessions(tx, &self.config, project)
                .await
                .err()
                .map(StartError::from),
        );
        obstacles.extend(
            Context::check(&policy.settings, &self.config)
                .err()
                .map(StartError::from),
        );
        if run.mode == RunMode::Overwrite
            && tx
                .version(project.id(), project.version())
                .await?
                .is_some_and(|version| version.pinned)
        {
            obstacles.push(StartError::Pinned);
        }
        obstacles.extend(self.waits(tx, project, run).await?);
        Ok(obstacles)
    }

    /// What a run would have to wait for.
    pub(super) async fn waits(
        &self,
        tx: &mut ReadTx,
        project: &Project,
        run: &Run,
    ) -> Result<Vec<StartError>, StoreError> {
        let mut waits = Vec::new();
        let elapsed = project
            .last_start
            .filter(|_| run.is_full())
            .map(|last| Timestamp::now().duration_since(last).as_secs().max(0));
        let left = elapsed.map(|elapsed| i64::from(self.config.start_interval) - elapsed);
        waits.extend(left.filter(|left| *left > 0).map(StartError::TooSoon));

        let active = tx.active_runs(project.id()).await?;
        let mut busy = |why: String| waits.push(StartError::Busy(why));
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
        if let Some(why) = MemoryStatus::now().and_then(|memory| shortage(memory, run, &running)) {
            busy(why);
        }
        Ok(waits)
    }

    pub(super) async fn check_proofs(&self, project_id: &ProjectId) -> Result<(), StartError> {
        let mut tx = self.store.begin_read().await?;
        let project = tx.project(project_id).await?;
        let policy = project_policy(&mut tx, &self.config, &project, None).await?;
        drop(tx);
        proof::fault(&policy, &project)
            .await
            .map_or(Ok(()), |fault| Err(StartError::Proof(fault)))
    }

    pub(super) async fn begin(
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
        // The mark of a restore that was killed, which only a server would clear.
        tx.remove_document::<RestoreMarker>(&(&*project).into(), "")
            .await?;
        tx.save_project(project).await?;
        tx.bump_policy_revision(project.org_id(), Some(project.id()))
            .await?;
        // If another process holds the lease, that one does the run.
        tx.take_lease(project, &self.holder).await?;
        Ok(())
    }
}

pub(super) fn has_scope(policy: &Policy) -> bool {
    let is_live = |entry: &&Entry| match entry.anchor() {
        Some(host) => policy.rules.check_not_excluded(&host).is_ok(),
        // A run finds its ranges, for the operator to approve.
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

/// Why the free memory does not do for one more run, if it does not.
fn shortage(memory: MemoryStatus, run: &Run, running: &[Run]) -> Option<String> {
    // A run that has only just begun has yet to take its memory.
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

pub(super) const WAITING: &str = "it waits for the start interval, another run or memory, and starts by itself while a server is up";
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
            shortage(free(191), &full, &[]).unwrap(),
            "191 MB of memory are free, and 192 MB are needed"
        );
        assert_eq!(shortage(free(48), &partial, &[]), None);
        assert_eq!(
            shortage(
                free(192),
                &full,
                &[Run {
                    spent_ms: 60_000,
                    ..full.clone()
                }]
            ),
            None
        );
        assert!(shortage(free(239), &full, &[partial]).is_some());
    }
}
