//! The project supervisor: it holds one project's lease and its only gate, and polls the store to
//! start, pause and stop the project's runs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::policy::gate_policy;
use super::run_driver::RunDriver;
use super::{Orchestrator, PolicyError};
use crate::model::OrgId;
use crate::model::ProjectId;
use crate::model::RunId;
use crate::model::RunState;
use crate::net::{Gate, Policy};
use crate::store::{Cause, DesiredState, Project, ReadTx, Run, StoreError};

struct ProjectSupervisor {
    orchestrator: Arc<Orchestrator>,
    project_id: ProjectId,
    org_id: OrgId,
    gate: Option<EnforcedGate>,
    /// The time since which another transaction has announced a stop or a narrower scope that it
    /// has not committed yet.
    notice_since: Option<Instant>,
    /// The driver of each run: the token that cancels it, and its task.
    drivers: HashMap<RunId, (CancellationToken, JoinHandle<()>)>,
}

/// A gate, and the revision of the project that it enforces.
#[derive(Clone)]
struct EnforcedGate {
    gate: Arc<Gate>,
    revision: i64,
    /// This is `false` if the settings of that revision are invalid.
    is_valid: bool,
}

/// Supervises a project until it has no active run, the lease is lost or the process shuts down.
pub(super) async fn supervise(
    orchestrator: Arc<Orchestrator>,
    project_id: ProjectId,
    mut wakeups: mpsc::UnboundedReceiver<oneshot::Sender<()>>,
) {
    let mut supervisor = ProjectSupervisor {
        orchestrator,
        project_id,
        org_id: OrgId::new(""),
        gate: None,
        notice_since: None,
        drivers: HashMap::new(),
    };
    let outcome = supervisor.watch(&mut wakeups).await;
    supervisor.cancel_all();
    for (_, (_, driver)) in supervisor.drivers.drain() {
        // A driver logs its own errors.
        let _ = driver.await;
    }
    let released = async {
        let mut tx = supervisor.orchestrator.store.begin_short_write().await?;
        tx.release_lease(&supervisor.project_id, &supervisor.orchestrator.holder)
            .await?;
        tx.commit().await
    };
    // A supervisor that ran out of runs has already released the lease.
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
        tracing::warn!(
            project = %supervisor.project_id,
            %error,
            "left the project's runs to be taken up again"
        );
    }
}

impl ProjectSupervisor {
    /// Takes the lease and polls the store. Returns `true` if it ended because the project has no
    /// active run left.
    async fn watch(
        &mut self,
        wakeups: &mut mpsc::UnboundedReceiver<oneshot::Sender<()>>,
    ) -> Result<bool, PolicyError> {
        let orchestrator = self.orchestrator.clone();
        let (mut tx, project) = orchestrator.store.lock_project(&self.project_id).await?;
        if !tx.take_lease(&project, &orchestrator.holder).await? {
            return Ok(false);
        }
        tx.commit().await?;
        self.org_id = project.org_id().clone();
        orchestrator.store.keep_reserve();
        let _heartbeat = AbortOnDropHandle::new(tokio::spawn(renew_lease_forever(
            orchestrator.clone(),
            project.id().clone(),
        )));
        let mut waiting: Option<oneshot::Sender<()>> = None;
        loop {
            if !self.reconcile().await? {
                // The check is repeated under the lock, so that a concurrent start either is seen
                // here or starts a new supervisor.
                let (mut tx, project) = orchestrator.store.lock_project(&self.project_id).await?;
                if tx.active_runs(project.id()).await?.is_empty() {
                    wakeups.close();
                    tx.release_lease(project.id(), &orchestrator.holder).await?;
                    tx.commit().await?;
                    return Ok(true);
                }
            }
            if let Some(done) = waiting.take() {
                // The caller of `sync_project` may have stopped waiting.
                let _ = done.send(());
            }
            tokio::select! {
                () = orchestrator.closing.cancelled() => return Ok(false),
                () = tokio::time::sleep(POLL_INTERVAL) => {}
                wakeup = wakeups.recv() => waiting = wakeup,
            }
        }
    }

    /// Calls [`Self::apply_stored_state`], and cancels all runs if the store is slow to respond.
    ///
    /// The gate stops sending by itself when its policy is not confirmed. Cancelling the runs also
    /// ends the external scanners.
    async fn reconcile(&mut self) -> Result<bool, PolicyError> {
        let cancel_tokens: Vec<CancellationToken> = self
            .drivers
            .values()
            .map(|(cancel, _)| cancel.clone())
            .collect();
        let mut applying = std::pin::pin!(self.apply_stored_state());
        match tokio::time::timeout(STORE_TIMEOUT, &mut applying).await {
            Ok(outcome) => outcome,
            Err(_) => {
                cancel_tokens.iter().for_each(CancellationToken::cancel);
                applying.await
            }
        }
    }

    /// Brings the gate and the drivers in line with the store. Returns `false` if there is no
    /// active run.
    async fn apply_stored_state(&mut self) -> Result<bool, PolicyError> {
        let (orchestrator, read_at) = (self.orchestrator.clone(), Instant::now());
        // Finished drivers are removed before the snapshot is taken, so that it shows all that they
        // wrote.
        self.drivers.retain(|_, (_, driver)| !driver.is_finished());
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
            if let Some(enforced) = &self.gate {
                enforced.gate.suspend();
            }
            // Most changes are committed within two polls, and the runs then simply continue.
            if since.elapsed() > POLL_INTERVAL * 2 {
                self.cancel_all();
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
            match self.drivers.get(run.id()) {
                Some((cancel, _)) if !may_work => cancel.cancel(),
                Some(_) => {}
                None if may_work
                    || run.wanted == DesiredState::Stop
                    || !is_paused_as_wanted(&run) =>
                {
                    let cancel = orchestrator.closing.child_token();
                    let driver = RunDriver {
                        orchestrator: orchestrator.clone(),
                        gate: gate.clone(),
                        cancel: cancel.clone(),
                    };
                    self.drivers.insert(
                        run.id().clone(),
                        (cancel, tokio::spawn(driver.drive(run, is_open))),
                    );
                }
                None => {}
            }
        }
        Ok(true)
    }

    /// Gives the gate the project's current policy.
    ///
    /// A gate's resolvers are fixed, so a change of resolvers needs a new gate. The runs are then
    /// cancelled, as they are if the settings are invalid, and are resumed by a later poll.
    async fn enforce(
        &mut self,
        tx: &mut ReadTx,
        project: &Project,
        slowest: &Run,
    ) -> Result<EnforcedGate, PolicyError> {
        let (policy, is_valid) =
            match gate_policy(tx, &self.orchestrator.config, project, &slowest.tuning()).await {
                // The default policy allows no traffic, and each run then fails with the reason.
                Err(PolicyError::Settings(_)) => (Policy::default(), false),
                other => (other?, true),
            };
        let known = self.gate.take().map(|enforced| enforced.gate);
        if let Some(gate) = &known {
            gate.suspend();
        }
        let kept = known.filter(|gate| {
            is_valid && gate.policy().settings.resolvers == policy.settings.resolvers
        });
        let gate = kept.unwrap_or_else(|| {
            self.cancel_all();
            Gate::new(policy.clone())
        });
        gate.suspend();
        if let Some(broker) = &self.orchestrator.broker {
            broker.share_ceiling(&gate, project.id());
        }
        gate.enforce(policy);
        Ok(self
            .gate
            .insert(EnforcedGate {
                gate,
                revision: project.revision,
                is_valid,
            })
            .clone())
    }

    fn cancel_all(&self) {
        self.drivers
            .values()
            .for_each(|(cancel, _)| cancel.cancel());
    }
}

/// Returns the run with the lowest `pace`. The project's gate uses that run's tuning.
pub(super) fn slowest(runs: &[Run]) -> Option<&Run> {
    runs.iter().min_by_key(|run| {
        run.tuning
            .get("pace")
            .and_then(|pace| pace.as_u64())
            .unwrap_or(u64::MAX)
    })
}

/// Returns whether the run is already paused for the right reason: the time window if it should be
/// running, and a request otherwise.
fn is_paused_as_wanted(run: &Run) -> bool {
    run.state == RunState::Paused
        && (run.cause == Some(Cause::OutsideWindow)) == (run.wanted == DesiredState::Run)
}

/// Renews the lease every second. This is a separate task, because the supervisor must notice a
/// stop without waiting for a write.
async fn renew_lease_forever(orchestrator: Arc<Orchestrator>, project_id: ProjectId) {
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

/// How long the runs continue without a response from the store.
const STORE_TIMEOUT: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(200);
