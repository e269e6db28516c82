//! Holds one project's lease and its one gate, and makes its runs do what the store says is wanted of them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::policy::gate_policy;
use super::run_driver::Conductor;
use super::{Orchestrator, PolicyError};
use crate::model::OrgId;
use crate::model::ProjectId;
use crate::model::RunId;
use crate::model::RunState;
use crate::net::{Gate, Policy};
use crate::store::{Cause, DesiredState, Project, ReadTx, Run, StoreError};

struct Keeper {
    orchestrator: Arc<Orchestrator>,
    project_id: ProjectId,
    org_id: OrgId,
    gate: Option<Enforced>,
    /// Since when a stop or a narrower scope has been waiting to be stored.
    notice_since: Option<Instant>,
    /// By run: what makes its work stop, and the task that does it.
    conductors: HashMap<RunId, (CancellationToken, JoinHandle<()>)>,
}

/// A gate, and the revision of the project that it enforces.
#[derive(Clone)]
struct Enforced {
    gate: Arc<Gate>,
    revision: i64,
    /// False if that revision's settings are wrong.
    is_valid: bool,
}

pub(super) async fn supervise(
    orchestrator: Arc<Orchestrator>,
    project_id: ProjectId,
    mut nudges: mpsc::UnboundedReceiver<oneshot::Sender<()>>,
) {
    let mut keeper = Keeper {
        orchestrator,
        project_id,
        org_id: OrgId::new(""),
        gate: None,
        notice_since: None,
        conductors: HashMap::new(),
    };
    let outcome = keeper.watch(&mut nudges).await;
    keeper.halt_all();
    for (_, (_, conductor)) in keeper.conductors.drain() {
        // A conductor reports its own faults.
        let _ = conductor.await;
    }
    let released = async {
        let mut tx = keeper.orchestrator.store.begin_short_write().await?;
        tx.release_lease(&keeper.project_id, &keeper.orchestrator.holder)
            .await?;
        tx.commit().await
    };
    // One that found nothing left to do has released it already.
    let released = if matches!(outcome, Ok(true)) {
        Ok(())
    } else {
        released.await
    };
    for error in outcome
        .err()
        .into_iter()
        .chain(released.err().map(PolicyError::from))
    {
        tracing::warn!(project = %keeper.project_id, %error, "left the project's runs to be taken up again");
    }
}

impl Keeper {
    /// True if it ends because the project has no run left.
    async fn watch(
        &mut self,
        nudges: &mut mpsc::UnboundedReceiver<oneshot::Sender<()>>,
    ) -> Result<bool, PolicyError> {
        let orchestrator = self.orchestrator.clone();
        let (mut tx, project) = orchestrator.store.lock_project(&self.project_id).await?;
        if !tx.take_lease(&project, &orchestrator.holder).await? {
            return Ok(false);
        }
        tx.commit().await?;
        self.org_id = project.org_id().clone();
        orchestrator.store.keep_reserve();
        let _heartbeat = AbortOnDropHandle::new(tokio::spawn(beat(
            orchestrator.clone(),
            project.id().clone(),
        )));
        let mut waiting = None;
        loop {
            if !self.look().await? {
                // Under the lock, so that a start comes either before this or after it.
                let (mut tx, project) = orchestrator.store.lock_project(&self.project_id).await?;
                if tx.active_runs(project.id()).await?.is_empty() {
                    nudges.close();
                    tx.release_lease(project.id(), &orchestrator.holder).await?;
                    tx.commit().await?;
                    return Ok(true);
                }
            }
            waiting
                .take()
                .map(|done: oneshot::Sender<()>| done.send(()));
            tokio::select! {
                () = orchestrator.closing.cancelled() => return Ok(false),
                () = tokio::time::sleep(POLL) => {}
                nudge = nudges.recv() => waiting = nudge,
            }
        }
    }

    /// Brings the gate and the runs in line with the store. False if there is no run.
    ///
    /// The gate falls silent by itself if it is not confirmed. Halting the work also ends the external scanners.
    async fn look(&mut self) -> Result<bool, PolicyError> {
        let halts: Vec<CancellationToken> = self
            .conductors
            .values()
            .map(|(halt, _)| halt.clone())
            .collect();
        let mut looking = std::pin::pin!(self.look_at_store());
        match tokio::time::timeout(BLIND, &mut looking).await {
            Ok(outcome) => outcome,
            Err(_) => {
                halts.iter().for_each(CancellationToken::cancel);
                looking.await
            }
        }
    }

    async fn look_at_store(&mut self) -> Result<bool, PolicyError> {
        let (orchestrator, read_at) = (self.orchestrator.clone(), Instant::now());
        // Before the snapshot, so that it shows all that an ended conductor wrote.
        self.conductors
            .retain(|_, (_, conductor)| !conductor.is_finished());
        let (mut tx, has_notice) = orchestrator
            .store
            .read_for_gate(&self.org_id, &self.project_id)
            .await?;
        if !tx
            .holds_lease(&self.project_id, &orchestrator.holder)
            .await?
        {
            return Err(StoreError::LeaseLost.into());
        }
        let (project, runs) = (
            tx.project(&self.project_id).await?,
            tx.active_runs(&self.project_id).await?,
        );
        let Some(slowest) = slowest(&runs) else {
            return Ok(false);
        };
        self.notice_since = has_notice.then(|| self.notice_since.unwrap_or(read_at));
        if let Some(since) = self.notice_since {
            self.gate
                .iter()
                .for_each(|enforced| enforced.gate.suspend());
            // Most changes are stored by then, and the work goes on where it stood.
            if since.elapsed() > POLL * 2 {
                self.halt_all();
            }
            return Ok(true);
        }
        let enforced = match self.gate.clone() {
            Some(enforced) if enforced.revision == project.revision => enforced,
            _ => self.enforce(&mut tx, &project, slowest).await?,
        };
        drop(tx);
        let gate = enforced.gate;
        if enforced.is_valid {
            gate.confirm_policy(read_at);
        }
        let is_open = gate
            .policy()
            .settings
            .window
            .as_ref()
            .is_none_or(|window| window.is_open(Timestamp::now()));
        for run in runs {
            let may_work = run.wanted == DesiredState::Run && is_open;
            match self.conductors.get(run.id()) {
                Some((halt, _)) if !may_work => halt.cancel(),
                Some(_) => {}
                None if may_work
                    || run.wanted == DesiredState::Stop
                    || !is_paused_as_wanted(&run) =>
                {
                    let halt = orchestrator.closing.child_token();
                    let conductor = Conductor {
                        orchestrator: orchestrator.clone(),
                        gate: gate.clone(),
                        halt: halt.clone(),
                    };
                    self.conductors.insert(
                        run.id().clone(),
                        (halt, tokio::spawn(conductor.conduct(run, is_open))),
                    );
                }
                None => {}
            }
        }
        Ok(true)
    }

    /// Gives the gate the project's present policy. A gate's resolvers are fixed, so other resolvers get another gate.
    /// The runs are then halted, as they are if the settings are wrong, and the next look takes them up again.
    async fn enforce(
        &mut self,
        tx: &mut ReadTx,
        project: &Project,
        slowest: &Run,
    ) -> Result<Enforced, PolicyError> {
        let (policy, is_valid) =
            match gate_policy(tx, &self.orchestrator.config, project, &slowest.tuning()).await {
                // This admits nothing, and each run then fails with the reason.
                Err(PolicyError::Settings(_)) => (Policy::default(), false),
                other => (other?, true),
            };
        let known = self.gate.take().map(|enforced| enforced.gate);
        known.iter().for_each(|gate| gate.suspend());
        let kept = known.filter(|gate| {
            is_valid && gate.policy().settings.resolvers == policy.settings.resolvers
        });
        let gate = kept.unwrap_or_else(|| {
            self.halt_all();
            Gate::new(policy.clone())
        });
        gate.suspend();
        self.orchestrator
            .broker
            .iter()
            .for_each(|broker| broker.share_ceiling(&gate, project.id()));
        gate.enforce(policy);
        Ok(self
            .gate
            .insert(Enforced {
                gate,
                revision: project.revision,
                is_valid,
            })
            .clone())
    }

    fn halt_all(&self) {
        self.conductors.values().for_each(|(halt, _)| halt.cancel());
    }
}

/// The run whose tuning the project's gate keeps to.
pub(super) fn slowest(runs: &[Run]) -> Option<&Run> {
    runs.iter().min_by_key(|run| {
        run.tuning
            .get("pace")
            .and_then(|pace| pace.as_u64())
            .unwrap_or(u64::MAX)
    })
}

fn is_paused_as_wanted(run: &Run) -> bool {
    run.state == RunState::Paused
        && (run.cause == Some(Cause::OutsideWindow)) == (run.wanted == DesiredState::Run)
}

/// Apart from the keeper, which must not wait for a write to see that a stop is wanted.
async fn beat(orchestrator: Arc<Orchestrator>, project_id: ProjectId) {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let renewed = async {
            let mut tx = orchestrator.store.begin_short_write().await?;
            tx.renew_lease(&project_id, &orchestrator.holder).await?;
            tx.commit().await
        };
        if let Err(error) = renewed.await {
            tracing::debug!(%error, "the lease was not renewed");
        }
    }
}

/// How long the work goes on without an answer from the store.
const BLIND: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(200);
