//! The executor's side of distributed runs: it assigns tasks to workers by scope group, and
//! collects their reports.
//!
//! Workers only execute tasks. The executor still decides which tasks exist, what fits a budget and
//! what enters the draft.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use apalis::prelude::BoxDynError;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{FinishedTask, RunDriver, RunError};
use crate::model::{DomainName, GapKind, Host, Stage, random_word};
use crate::orchestrator::Orchestrator;
use crate::orchestrator::broker::Broker;
use crate::scope;
use crate::stages::{Context, Task, TaskOutput};
use crate::store::{
    self, Assignment, Cause, JobConfig, Project, ReadyTask, Run, WorkerJob, WriteTx,
};

/// The workers of one run. Each scope group that has tasks gets one job, which one worker claims.
pub(super) struct WorkerPool<'a> {
    orchestrator: &'a Orchestrator,
    broker: &'a Broker,
    cx: Arc<Context>,
    /// The root domains of the scope. Each is a group.
    roots: HashSet<DomainName>,
    /// The tasks that have been assigned and have not finished, by key.
    dispatched: HashMap<i64, DispatchedTask>,
    /// The keys of the tasks that have finished since the last commit.
    finished_keys: Vec<i64>,
    /// The jobs that this pool created, each with the time of its last offer in Redis. Any other
    /// job of the run was left by an earlier driver.
    offers: HashMap<String, Option<Instant>>,
    /// The number of workers that each group has lost since its last report.
    losses: HashMap<String, u32>,
    /// The groups that have been given up, each with the reason.
    failed: BTreeMap<String, String>,
    vantages: HashSet<String>,
    next_reconcile: Instant,
    /// The time since which no worker has held a job of the run.
    waiting_since: Option<Instant>,
    redis_is_lost: bool,
}

/// What a worker writes to the store for one finished task.
#[derive(Serialize, Deserialize)]
pub(crate) struct TaskReport {
    pub(crate) output: TaskOutput,
    /// The network location that the worker scanned from.
    pub(crate) vantage: String,
}

struct DispatchedTask {
    stage: Stage,
    kind: &'static str,
    group: String,
}

impl<'a> WorkerPool<'a> {
    /// Returns `None` if Redis is not configured.
    pub(super) fn new(orchestrator: &'a Orchestrator, cx: &Arc<Context>) -> Option<Self> {
        let broker = orchestrator.broker.as_deref()?;
        let groups = scope::groups(cx.gate.policy().rules.entries().into_iter());
        Some(Self {
            orchestrator,
            broker,
            cx: cx.clone(),
            roots: groups.into_iter().map(|group| group.root).collect(),
            dispatched: HashMap::new(),
            finished_keys: Vec::new(),
            offers: HashMap::new(),
            losses: HashMap::new(),
            failed: BTreeMap::new(),
            vantages: HashSet::new(),
            next_reconcile: Instant::now(),
            waiting_since: None,
            redis_is_lost: false,
        })
    }

    /// Returns the number of workers that the executor should load tasks for.
    pub(super) fn worker_count(&self) -> usize {
        (self.roots.len() + 1).min(MAX_WORKER_COUNT)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.dispatched.is_empty()
    }

    /// Returns whether the run is waiting for a worker. That time does not count against its
    /// timeouts.
    pub(super) fn is_waiting(&self) -> bool {
        self.waiting_since.is_some()
    }

    /// Fails if any group was given up. The executor calls it after all other work is done.
    pub(super) fn check_groups(&self) -> Result<(), RunError> {
        let Some((group, reason)) = self.failed.first_key_value() else {
            return Ok(());
        };
        let message = format!(
            "the group {group} failed: {reason}. What was found is published, and nothing is \
             removed. Have the operator read the workers' logs"
        );
        Err(RunError::Failed(Cause::Internal, message))
    }

    /// Removes the assignments whose reports were merged, and assigns the tasks in `taken`. It is
    /// part of the executor's commit.
    pub(super) async fn assign(
        &mut self,
        tx: &mut WriteTx,
        project: &Project,
        run: &mut Run,
        taken: &[(Stage, Vec<ReadyTask>)],
    ) -> store::Result<()> {
        tx.remove_assignments(run.id(), &std::mem::take(&mut self.finished_keys))
            .await?;
        let mut assignments = Vec::new();
        for (stage, ready) in taken
            .iter()
            .flat_map(|(stage, tasks)| tasks.iter().map(|ready| (*stage, ready)))
        {
            let task = serde_json::from_str::<Task>(&ready.body).ok();
            let group = self.group_of(task.as_ref().and_then(Task::host));
            assignments.push(Assignment {
                key: ready.key,
                group: group.clone(),
            });
            self.dispatched.insert(
                ready.key,
                DispatchedTask {
                    stage,
                    kind: task.as_ref().map_or("", Task::kind),
                    group,
                },
            );
        }
        tx.add_assignments(project, run.id(), assignments).await?;
        run.vantage_moved |= self
            .vantages
            .iter()
            .any(|vantage| run.vantage.as_ref() != Some(vantage));
        (run.cause, run.message) = (None, None);
        if self
            .waiting_since
            .is_some_and(|since| since.elapsed() > REPORT_WAIT_AFTER)
        {
            run.explain(
                Cause::Capacity,
                if self.redis_is_lost {
                    NO_REDIS
                } else {
                    NO_WORKER
                },
            );
        }
        Ok(())
    }

    /// Waits up to a second for reports. Meanwhile it keeps a job on offer for each group that has
    /// assigned tasks.
    pub(super) async fn collect_finished(
        &mut self,
        run: &Run,
    ) -> Result<Vec<FinishedTask>, RunError> {
        let is_timed_out = |stage| run.jobs.get(&stage).is_some_and(|job| job.timed_out);
        let timed_out = self
            .dispatched
            .extract_if(|_, task| is_timed_out(task.stage));
        let mut finished: Vec<_> = timed_out
            .map(|(key, task)| FinishedTask {
                key,
                stage: task.stage,
                output: None,
            })
            .collect();
        for (key, task) in self
            .dispatched
            .extract_if(|_, task| self.failed.contains_key(&task.group))
        {
            finished.push(FinishedTask {
                key,
                stage: task.stage,
                output: Some(task.failed_output("it kept losing its workers")),
            });
        }
        let until = Instant::now() + Duration::from_secs(1);
        while finished.is_empty() && Instant::now() < until {
            if Instant::now() >= self.next_reconcile {
                self.reconcile_jobs(run).await?;
                self.next_reconcile = Instant::now() + RECONCILE_INTERVAL;
            }
            tokio::time::sleep(POLL_INTERVAL).await;
            let reports = self
                .orchestrator
                .store
                .begin_read()
                .await?
                .reports(run.id())
                .await?;
            for (key, report) in reports {
                // After a restart, a report may arrive before its task has been assigned again. It
                // stays in the store until then.
                if let Some(task) = self.dispatched.remove(&key) {
                    finished.push(FinishedTask {
                        key,
                        stage: task.stage,
                        output: Some(self.read_report(&task, &report).await),
                    });
                }
            }
        }
        self.finished_keys
            .extend(finished.iter().map(|finished| finished.key));
        Ok(finished)
    }

    /// Returns the group of a task's host: the nearest root domain above a name. Addresses and
    /// everything else share one more group.
    fn group_of(&self, host: Option<Host>) -> String {
        let root = host
            .as_ref()
            .and_then(Host::name)
            .and_then(|name| name.lineage().find(|it| self.roots.contains(it)));
        root.map_or_else(|| ADDRESSES.to_owned(), |root| root.to_string())
    }

    async fn read_report(&mut self, task: &DispatchedTask, report: &str) -> TaskOutput {
        self.losses.remove(&task.group);
        let Ok(TaskReport {
            mut output,
            vantage,
        }) = serde_json::from_str(report)
        else {
            return task.failed_output("a worker's report could not be read");
        };
        self.vantages.insert(vantage);
        self.cx.share_facts(task.kind, &mut output).await;
        output
    }

    /// Ends the jobs of lost workers, and creates a job for each group that has tasks but no job.
    async fn reconcile_jobs(&mut self, run: &Run) -> Result<(), RunError> {
        let Orchestrator {
            store,
            config,
            holder,
            ..
        } = self.orchestrator;
        let (mut tx, project) = store.lock_project(run.project_id()).await?;
        for job in tx.reap_jobs(run.id()).await? {
            self.count_loss(job);
        }
        let groups = self.dispatched.values().map(|task| &task.group);
        let mut without_job: BTreeSet<&String> = groups
            .filter(|group| !self.failed.contains_key(*group))
            .collect();
        let mut jobs = Vec::new();
        for job in tx.worker_jobs(run.id()).await? {
            if self.offers.contains_key(&job.id) {
                without_job.remove(&job.group);
                jobs.push(job);
            } else {
                tx.end_job(&job.id).await?;
            }
        }
        for group in without_job {
            let job = WorkerJob {
                id: format!("job_{}", random_word()),
                project_id: project.id.clone(),
                run_id: run.id.clone(),
                group: group.clone(),
                conductor: holder.clone(),
                terms: JobConfig {
                    defaults: config.defaults.clone(),
                    routable_nets: config.routable_nets.clone(),
                },
                worker: None,
                fault: None,
            };
            tx.offer_job(&project, &job).await?;
            jobs.push(job);
        }
        tx.renew_lease(project.id(), holder).await?;
        tx.commit().await?;

        self.offers = jobs
            .iter()
            .map(|job| (job.id.clone(), self.offers.get(&job.id).copied().flatten()))
            .collect();
        let is_held = jobs.iter().any(|job| job.worker.is_some());
        self.waiting_since = (!is_held).then(|| self.waiting_since.unwrap_or_else(Instant::now));
        let announced = self.announce(&jobs).await;
        if let Some(error) = announced.as_ref().err().filter(|_| !self.redis_is_lost) {
            tracing::warn!(
                run = run.id,
                %error,
                "Redis cannot be reached; the run's jobs are offered once it can"
            );
        }
        self.redis_is_lost = announced.is_err();
        Ok(())
    }

    fn count_loss(&mut self, job: WorkerJob) {
        let fault = job.fault.as_deref().unwrap_or("it died or was cut off");
        tracing::warn!(
            run = job.run_id,
            group = job.group,
            worker = job.worker,
            fault,
            "a worker was lost"
        );
        let losses = self.losses.entry(job.group.clone()).or_default();
        *losses += 1;
        if *losses >= MAX_LOSSES {
            self.failed.insert(
                job.group,
                format!("it lost {MAX_LOSSES} workers in a row; of the last: {fault}"),
            );
        }
    }

    /// Offers the new jobs in Redis, and repeats the offers that Redis seems to have lost.
    async fn announce(&mut self, jobs: &[WorkerJob]) -> Result<(), BoxDynError> {
        let unclaimed: Vec<_> = jobs.iter().filter(|job| job.worker.is_none()).collect();
        let is_drained = !unclaimed.is_empty() && self.broker.is_drained().await?;
        for job in unclaimed {
            let offered_at = self.offers.entry(job.id.clone()).or_default();
            if offered_at
                .is_none_or(|offered_at| is_drained && offered_at.elapsed() > REOFFER_AFTER)
            {
                self.broker.offer(&job.id).await?;
                *offered_at = Some(Instant::now());
            }
        }
        Ok(())
    }
}

impl DispatchedTask {
    fn failed_output(&self, reason: &str) -> TaskOutput {
        let mut output = TaskOutput::default();
        output.gap(self.stage, GapKind::TaskFailed, &self.group, reason);
        output
    }
}

/// Waits until Redis is reachable, and records that as the run's status. Under a shared rate limit,
/// not even the first lookup would get a token without Redis.
pub(super) async fn await_redis(driver: &RunDriver, run: &Run) -> store::Result<()> {
    let Some(broker) = &driver.orchestrator.broker else {
        return Ok(());
    };
    let Err(error) = broker.ping().await else {
        return Ok(());
    };
    tracing::warn!(run = run.id, %error, "Redis cannot be reached; the run waits until it can");
    let (tx, _, mut run) = driver.lock(run).await?;
    run.explain(Cause::Capacity, NO_REDIS);
    driver.commit(tx, &run).await?;
    while broker.ping().await.is_err() {
        tokio::time::sleep(RECONCILE_INTERVAL).await;
    }
    Ok(())
}

/// The group of all tasks without a root domain. The parentheses keep it apart from any domain
/// name.
const ADDRESSES: &str = "(addresses)";
const NO_WORKER: &str = "it waits for a free worker; have the operator start `vedette worker`";
const NO_REDIS: &str = "Redis cannot be reached; the run goes on by itself once it can";
const MAX_WORKER_COUNT: usize = 8;
const MAX_LOSSES: u32 = 3;
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const RECONCILE_INTERVAL: Duration = Duration::from_millis(250);
const REOFFER_AFTER: Duration = Duration::from_secs(2);
/// The run's status mentions a wait for workers only after this long.
const REPORT_WAIT_AFTER: Duration = Duration::from_secs(3);
