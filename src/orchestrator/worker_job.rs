//! One job in a worker: does the tasks of one scope group, while the store says that it may, and writes their reports.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::policy::gate_policy;
use super::previous_version::Recall;
use super::run_driver::{self, Report};
use super::{Orchestrator, PolicyError, project_policy, supervisor};
use crate::model::OrgId;
use crate::model::ProjectId;
use crate::model::{RunState, Stage};
use crate::net::{Gate, Policy};
use crate::settings::{Config, SettingsError};
use crate::stages::{Context, TaskOutput};
use crate::store::{self, DesiredState, Project, Run, Store, StoreError, WorkerJob};

/// A worker's gates, by project and conductor.
#[derive(Default)]
pub(super) struct Posts(Mutex<HashMap<(ProjectId, String), Weak<Post>>>);

/// A project's gate in a worker, with the revision that it enforces.
#[derive(Default)]
struct Post(Mutex<Option<(Arc<Gate>, i64)>>);

struct Shift<'a> {
    orchestrator: &'a Arc<Orchestrator>,
    store: &'a Store,
    job: &'a WorkerJob,
    org_id: OrgId,
    /// The worker's own, under the conductor's terms.
    config: Config,
    post: Arc<Post>,
    /// What ends the tasks of a stage that has had its time.
    halts: BTreeMap<Stage, CancellationToken>,
}

/// Does nothing if another worker has the job, or if it has ended.
pub(super) async fn work(
    orchestrator: &Arc<Orchestrator>,
    posts: &Posts,
    id: &str,
    halt: &CancellationToken,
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
    let halts = Stage::ALL
        .iter()
        .map(|stage| (*stage, CancellationToken::new()))
        .collect();
    let shift = Shift {
        orchestrator,
        store,
        job: &job,
        org_id,
        config,
        post: posts.of(&job),
        halts,
    };
    // Whichever ends first drops the others, and with them every task.
    let outcome = tokio::select! {
        () = halt.cancelled() => Ok(()),
        outcome = shift.watch() => outcome,
        outcome = shift.hold() => outcome,
        outcome = shift.labour() => outcome,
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

impl Posts {
    /// The one gate for all of a project's jobs in this process.
    fn of(&self, job: &WorkerJob) -> Arc<Post> {
        let mut posts = self.0.lock();
        posts.retain(|_, post| post.strong_count() > 0);
        let known = posts
            .entry((job.project_id().clone(), job.conductor.clone()))
            .or_default();
        let post = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&post);
        post
    }
}

impl Shift<'_> {
    /// Ends when the run is to fall silent, or when that can no longer be told. It never waits for a write.
    async fn watch(&self) -> Result<(), PolicyError> {
        loop {
            sleep(WATCH).await;
            let look = timeout(BLIND, self.look());
            let Some((.., run, _)) = look.await.unwrap_or(Ok(None))? else {
                return Ok(());
            };
            let late = self
                .halts
                .iter()
                .filter(|(stage, _)| run.jobs.get(stage).is_some_and(|job| job.timed_out));
            late.for_each(|(_, halt)| halt.cancel());
        }
    }

    /// Shows that the worker lives, however long its tasks take.
    async fn hold(&self) -> Result<(), PolicyError> {
        loop {
            sleep(Duration::from_secs(1)).await;
            let mut tx = self.store.begin_short_write().await?;
            tx.renew_job(&self.job.id).await?;
            tx.commit().await?;
        }
    }

    /// Ends when the group has had nothing to do for a while. Should more turn up, it is offered again.
    async fn labour(&self) -> Result<(), PolicyError> {
        let Some(cx) = self.context().await? else {
            return Ok(());
        };
        let lane = |stage: &Stage| {
            (
                *stage,
                Arc::new(Semaphore::new(run_driver::slots(&cx.settings, *stage))),
            )
        };
        let lanes: BTreeMap<_, _> = Stage::ALL.iter().map(lane).collect();
        let mut tasks = JoinSet::<Option<(i64, TaskOutput)>>::new();
        cx.test_resolvers(false, &mut TaskOutput::default()).await;
        let mut busy = Instant::now();
        while busy.elapsed() < LINGER || !tasks.is_empty() {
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
                let report = serde_json::to_string(&Report {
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
                let (Some(slots), Some(halt)) =
                    (lanes.get(&stage).cloned(), self.halts.get(&stage))
                else {
                    continue;
                };
                let cx = cx.clone();
                tasks.spawn(halt.clone().run_until_cancelled_owned(async move {
                    (
                        ready.key,
                        run_driver::perform(&cx, stage, &ready, &slots).await,
                    )
                }));
            }
            if is_busy {
                busy = Instant::now();
            }
            sleep(EXCHANGE).await;
        }
        Ok(())
    }

    async fn context(&self) -> Result<Option<Arc<Context>>, PolicyError> {
        let Some((project, run, gate)) = self.look().await? else {
            return Ok(None);
        };
        let mut tx = self.store.begin_read().await?;
        let Policy { settings, .. } =
            project_policy(&mut tx, &self.config, &project, Some(&run.tuning())).await?;
        let recall = Recall::new(self.store, &mut tx, &project, &run).await?;
        let cx = Context::new(gate, settings, &self.config, recall)?;
        let cx = cx.for_stored_run(
            &self.config,
            project.org_id(),
            run.id(),
            self.orchestrator.artifact_sink(&run),
        );
        Ok(Some(Arc::new(cx.in_worker())))
    }

    /// Brings the gate in line with the store. `None` if the job may not go on.
    async fn look(&self) -> Result<Option<(Project, Run, Arc<Gate>)>, PolicyError> {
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
            .post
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

    /// Another job may have read a later revision meanwhile, and that one stands.
    fn enforce(&self, policy: Policy, revision: i64) -> Arc<Gate> {
        let mut post = self.post.0.lock();
        // A gate's resolvers are fixed. The jobs of the old gate end, since the run's own process halts the run.
        let is_outdated = |(gate, enforced): &mut (Arc<Gate>, i64)| {
            *enforced < revision && gate.policy().settings.resolvers != policy.settings.resolvers
        };
        post.take_if(is_outdated)
            .iter()
            .for_each(|(gate, _)| gate.suspend());
        let (gate, enforced) = post.get_or_insert_with(|| {
            let gate = Gate::new(policy.clone());
            self.orchestrator
                .broker
                .iter()
                .for_each(|broker| broker.share_ceiling(&gate, self.job.project_id()));
            (gate, revision)
        });
        if *enforced < revision {
            gate.enforce(policy);
            *enforced = revision;
        }
        gate.clone()
    }
}

const WATCH: Duration = Duration::from_millis(200);
/// How long it goes on without an answer from the store. It is less than a job's lease.
const BLIND: Duration = Duration::from_secs(3);
const EXCHANGE: Duration = Duration::from_millis(50);
const LINGER: Duration = Duration::from_secs(1);
