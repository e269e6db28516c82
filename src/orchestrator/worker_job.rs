//! One job in a worker: it runs the tasks of one scope group for as long as the store allows, and
//! writes a report for each.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::policy::gate_policy;
use super::previous_version::StoredPreviousVersion;
use super::run_driver::{self, TaskReport};
use super::{Orchestrator, PolicyError, project_policy, supervisor};
use crate::model::OrgId;
use crate::model::ProjectId;
use crate::model::{RunState, Stage};
use crate::net::{Gate, Policy};
use crate::settings::{Config, SettingsError};
use crate::stages::{Context, TaskOutput};
use crate::store::{self, DesiredState, Project, Run, Store, StoreError, WorkerJob};

/// A worker's gates, by project and by the process that drives the project's runs.
#[derive(Default)]
pub(super) struct SharedGates(Mutex<HashMap<(ProjectId, String), Weak<SharedGate>>>);

/// The gate that a project's jobs share in this worker, with the project revision that it enforces.
#[derive(Default)]
struct SharedGate(Mutex<Option<(Arc<Gate>, i64)>>);

/// A job that this worker has claimed.
struct RunningJob<'a> {
    orchestrator: &'a Arc<Orchestrator>,
    store: &'a Store,
    job: &'a WorkerJob,
    org_id: OrgId,
    /// The worker's configuration, with the defaults and routable networks of the driving process.
    config: Config,
    shared_gate: Arc<SharedGate>,
    /// The token that cancels each stage's tasks when the stage times out.
    cancel_tokens: BTreeMap<Stage, CancellationToken>,
}

/// Claims the job `id` and runs it. It does nothing if another worker has the job, or if the job
/// has ended.
pub(super) async fn run_job(
    orchestrator: &Arc<Orchestrator>,
    gates: &SharedGates,
    id: &str,
    cancel: &CancellationToken,
) -> store::Result<()> {
    let store = &orchestrator.store;
    let mut tx = store.begin_short_write().await?;
    let Some(job) = tx.claim_job(id, &orchestrator.holder).await? else {
        return Ok(());
    };
    let org_id = tx.project(job.project_id()).await?.org_id().clone();
    tx.commit().await?;
    tracing::info!(run = job.run_id, group = job.group, "took a job");
    let terms = job.terms.clone();
    let config = Config {
        defaults: terms.defaults,
        routable_nets: terms.routable_nets,
        ..orchestrator.config.clone()
    };
    let cancel_tokens = Stage::ALL
        .iter()
        .map(|stage| (*stage, CancellationToken::new()))
        .collect();
    let running_job = RunningJob {
        orchestrator,
        store,
        job: &job,
        org_id,
        config,
        shared_gate: gates.for_job(&job),
        cancel_tokens,
    };
    // The first of these to end drops the others, and with them every task.
    let outcome = tokio::select! {
        () = cancel.cancelled() => Ok(()),
        outcome = running_job.watch() => outcome,
        outcome = running_job.renew_lease() => outcome,
        outcome = running_job.run_tasks() => outcome,
    };
    tracing::info!(run = job.run_id, group = job.group, "left a job");
    let mut tx = store.begin_short_write().await?;
    match outcome {
        Ok(()) | Err(PolicyError::Store(StoreError::LeaseLost)) => tx.end_job(id).await?,
        Err(error) => {
            tracing::warn!(run = job.run_id, group = job.group, %error, "the job failed");
            tx.fail_job(id, &error.to_string()).await?;
        }
    }
    tx.commit().await
}

impl SharedGates {
    /// Returns the one gate for all of a project's jobs in this process.
    fn for_job(&self, job: &WorkerJob) -> Arc<SharedGate> {
        let mut gates = self.0.lock();
        gates.retain(|_, shared_gate| shared_gate.strong_count() > 0);
        let known = gates
            .entry((job.project_id().clone(), job.conductor.clone()))
            .or_default();
        let shared_gate = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&shared_gate);
        shared_gate
    }
}

impl RunningJob<'_> {
    /// Returns when the run must stop sending, or when the store no longer says whether it must. It
    /// never waits for a write.
    async fn watch(&self) -> Result<(), PolicyError> {
        loop {
            sleep(WATCH_INTERVAL).await;
            let refreshed = timeout(STORE_TIMEOUT, self.refresh_gate());
            let Some((.., run, _)) = refreshed.await.unwrap_or(Ok(None))? else {
                return Ok(());
            };
            for (stage, cancel) in &self.cancel_tokens {
                if run.jobs.get(stage).is_some_and(|job| job.timed_out) {
                    cancel.cancel();
                }
            }
        }
    }

    /// Renews the job's lease every second, however long its tasks take.
    async fn renew_lease(&self) -> Result<(), PolicyError> {
        loop {
            sleep(Duration::from_secs(1)).await;
            let mut tx = self.store.begin_short_write().await?;
            tx.renew_job(&self.job.id).await?;
            tx.commit().await?;
        }
    }

    /// Claims the job's assignments, runs them and writes their reports. It returns when the group
    /// has been idle for a while; if more tasks appear, a new job is offered.
    async fn run_tasks(&self) -> Result<(), PolicyError> {
        let Some(cx) = self.context().await? else {
            return Ok(());
        };
        let queue = |stage: &Stage| {
            (
                *stage,
                Arc::new(Semaphore::new(run_driver::slots(&cx.settings, *stage))),
            )
        };
        let queues: BTreeMap<_, _> = Stage::ALL.iter().map(queue).collect();
        let mut tasks = JoinSet::<Option<(i64, TaskOutput)>>::new();
        cx.test_resolvers(false, &mut TaskOutput::default()).await;
        let mut last_busy = Instant::now();
        while last_busy.elapsed() < IDLE_TIMEOUT || !tasks.is_empty() {
            let done: Vec<_> = std::iter::from_fn(|| tasks.try_join_next())
                .flatten()
                .flatten()
                .collect();
            let is_busy = !done.is_empty() || !tasks.is_empty();
            let vantage = if done.is_empty() {
                String::new()
            } else {
                cx.gate.vantage()
            };
            let mut tx = self.store.begin_short_write().await?;
            tx.renew_job(&self.job.id).await?;
            for (key, output) in done {
                let report = serde_json::to_string(&TaskReport {
                    output,
                    vantage: vantage.clone(),
                });
                tx.add_report(self.job, key, report.map_err(StoreError::from)?)
                    .await?;
            }
            let taken = tx.claim_assignments(self.job).await?;
            tx.commit().await?;
            for (stage, ready) in taken {
                if stage == Stage::Resolve && cx.has_lost_resolvers() {
                    return Err(SettingsError(
                        "no DNS resolver gives the worker true answers".into(),
                    )
                    .into());
                }
                let (Some(slots), Some(cancel)) =
                    (queues.get(&stage).cloned(), self.cancel_tokens.get(&stage))
                else {
                    continue;
                };
                let cx = cx.clone();
                tasks.spawn(cancel.clone().run_until_cancelled_owned(async move {
                    (
                        ready.key,
                        run_driver::run_task(&cx, stage, &ready, &slots).await,
                    )
                }));
            }
            if is_busy {
                last_busy = Instant::now();
            }
            sleep(CLAIM_INTERVAL).await;
        }
        Ok(())
    }

    async fn context(&self) -> Result<Option<Arc<Context>>, PolicyError> {
        let Some((project, run, gate)) = self.refresh_gate().await? else {
            return Ok(None);
        };
        let mut tx = self.store.begin_read().await?;
        let Policy { settings, .. } =
            project_policy(&mut tx, &self.config, &project, Some(&run.tuning())).await?;
        let previous = StoredPreviousVersion::new(self.store, &mut tx, &project, &run).await?;
        let cx = Context::new(gate, settings, &self.config, previous)?;
        let cx = cx.for_stored_run(
            &self.config,
            project.org_id(),
            run.id(),
            self.orchestrator.artifact_sink(&run),
        );
        Ok(Some(Arc::new(cx.in_worker())))
    }

    /// Brings the gate in line with the store. Returns `None` if the job must end.
    async fn refresh_gate(&self) -> Result<Option<(Project, Run, Arc<Gate>)>, PolicyError> {
        let (id, project_id, run_id) = (&self.job.id, self.job.project_id(), self.job.run_id());
        let read_at = Instant::now();
        let (mut tx, has_notice) = self.store.read_for_gate(&self.org_id, project_id).await?;
        if !tx.is_job_live(id).await? {
            return Ok(None);
        }
        let (project, runs) = (
            tx.project(project_id).await?,
            tx.active_runs(project_id).await?,
        );
        let may_work = |run: &&Run| {
            run.id() == run_id && run.state == RunState::Running && run.wanted == DesiredState::Run
        };
        let (Some(run), Some(slowest)) = (runs.iter().find(may_work), supervisor::slowest(&runs))
        else {
            return Ok(None);
        };
        let known = self
            .shared_gate
            .0
            .lock()
            .clone()
            .filter(|(_, revision)| *revision >= project.revision);
        let gate = match known {
            Some((gate, _)) => gate,
            None => self.enforce(
                gate_policy(&mut tx, &self.config, &project, &slowest.tuning()).await?,
                project.revision,
            ),
        };
        if has_notice {
            gate.suspend();
        } else {
            gate.confirm_policy(read_at.into_std());
        }
        Ok(Some((project, run.clone(), gate)))
    }

    /// Gives the shared gate `policy`, unless another job has already given it a later revision.
    fn enforce(&self, policy: Policy, revision: i64) -> Arc<Gate> {
        let mut shared_gate = self.shared_gate.0.lock();
        // A gate's resolvers are fixed, so a change needs a new gate. The jobs of the old gate end,
        // because the run's own process cancels the run.
        let is_outdated = |(gate, enforced): &mut (Arc<Gate>, i64)| {
            *enforced < revision && gate.policy().settings.resolvers != policy.settings.resolvers
        };
        if let Some((outdated, _)) = shared_gate.take_if(is_outdated) {
            outdated.suspend();
        }
        let (gate, enforced) = shared_gate.get_or_insert_with(|| {
            let gate = Gate::new(policy.clone());
            if let Some(broker) = &self.orchestrator.broker {
                broker.share_ceiling(&gate, self.job.project_id());
            }
            (gate, revision)
        });
        if *enforced < revision {
            gate.enforce(policy);
            *enforced = revision;
        }
        gate.clone()
    }
}

const WATCH_INTERVAL: Duration = Duration::from_millis(200);
/// How long a job continues without a response from the store. This is shorter than the job's
/// lease.
const STORE_TIMEOUT: Duration = Duration::from_secs(3);
const CLAIM_INTERVAL: Duration = Duration::from_millis(50);
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);
