//! The workers of one run, as its executor sees them: tasks go out by scope group, and reports come back.
//!
//! Workers only do tasks. What is a task, what fits a budget and what enters the draft is still decided in one place.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use apalis::prelude::BoxDynError;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{Conductor, Finished, Halt};
use crate::model::{DomainName, GapKind, Host, Stage, random_word};
use crate::orchestrator::Orchestrator;
use crate::orchestrator::broker::Broker;
use crate::scope;
use crate::stages::{Context, Task, TaskOutput};
use crate::store::{
    self, Assignment, Cause, JobConfig, Project, ReadyTask, Run, WorkerJob, WriteTx,
};

pub(super) struct Crew<'a> {
    orchestrator: &'a Orchestrator,
    broker: &'a Broker,
    cx: Arc<Context>,
    roots: HashSet<DomainName>,
    /// The tasks that are out, by key, and those that have come back since the last commit.
    out: HashMap<i64, Errand>,
    back: Vec<i64>,
    /// The jobs that it has made, each with when Redis was last told of it. Any other is a predecessor's.
    offers: HashMap<String, Option<Instant>>,
    /// By group, how many workers were lost since its last report.
    losses: HashMap<String, u32>,
    /// The groups that are given up, each with the reason.
    failed: BTreeMap<String, String>,
    vantages: HashSet<String>,
    next_round: Instant,
    /// Since when no worker holds a job of the run.
    waiting_since: Option<Instant>,
    redis_is_lost: bool,
}

/// What a worker writes for one task.
#[derive(Serialize, Deserialize)]
pub(crate) struct Report {
    pub(crate) output: TaskOutput,
    /// Where the worker looked from.
    pub(crate) vantage: String,
}

struct Errand {
    stage: Stage,
    kind: &'static str,
    group: String,
}

impl<'a> Crew<'a> {
    /// `None` without Redis.
    pub(super) fn new(orchestrator: &'a Orchestrator, cx: &Arc<Context>) -> Option<Self> {
        let broker = orchestrator.broker.as_deref()?;
        let groups = scope::groups(cx.gate.policy().rules.entries().into_iter());
        let (out, back, offers, losses, failed, vantages) = Default::default();
        Some(Self {
            orchestrator,
            broker,
            cx: cx.clone(),
            roots: groups.into_iter().map(|group| group.root).collect(),
            out,
            back,
            offers,
            losses,
            failed,
            vantages,
            next_round: Instant::now(),
            waiting_since: None,
            redis_is_lost: false,
        })
    }

    /// How many workers' worth of tasks may be out at once.
    pub(super) fn breadth(&self) -> usize {
        (self.roots.len() + 1).min(MAX_BREADTH)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.out.is_empty()
    }

    /// Such time does not count against the run's limits.
    pub(super) fn is_waiting(&self) -> bool {
        self.waiting_since.is_some()
    }

    /// Once all else is done, a group that was given up fails the run.
    pub(super) fn verdict(&self) -> Result<(), Halt> {
        let Some((group, reason)) = self.failed.first_key_value() else {
            return Ok(());
        };
        let message = format!(
            "the group {group} failed: {reason}. What was found is published, and nothing is removed. Have the operator \
             read the workers' logs"
        );
        Err(Halt::Failed(Cause::Internal, message))
    }

    /// Its part of the executor's commit: the reports that are merged go, and the next tasks go out.
    pub(super) async fn hand_out(
        &mut self,
        tx: &mut WriteTx,
        project: &Project,
        run: &mut Run,
        taken: &[(Stage, Vec<ReadyTask>)],
    ) -> store::Result<()> {
        tx.remove_assignments(run.id(), &std::mem::take(&mut self.back))
            .await?;
        let mut handouts = Vec::new();
        for (stage, ready) in taken
            .iter()
            .flat_map(|(stage, tasks)| tasks.iter().map(|ready| (*stage, ready)))
        {
            let task = serde_json::from_str::<Task>(&ready.body).ok();
            let group = self.group_of(task.as_ref().and_then(Task::host));
            handouts.push(Assignment {
                key: ready.key,
                group: group.clone(),
            });
            self.out.insert(
                ready.key,
                Errand {
                    stage,
                    kind: task.as_ref().map_or("", Task::kind),
                    group,
                },
            );
        }
        tx.add_assignments(project, run.id(), handouts).await?;
        run.vantage_moved |= self
            .vantages
            .iter()
            .any(|vantage| run.vantage.as_ref() != Some(vantage));
        (run.cause, run.message) = (None, None);
        if self
            .waiting_since
            .is_some_and(|since| since.elapsed() > WORTH_SAYING)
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

    /// Waits for a report, or a second. Meanwhile it keeps a job on offer for each group that has tasks out.
    pub(super) async fn gather(&mut self, run: &Run) -> Result<Vec<Finished>, Halt> {
        let is_late = |stage| run.jobs.get(&stage).is_some_and(|job| job.timed_out);
        let late = self.out.extract_if(|_, errand| is_late(errand.stage));
        let mut finished: Vec<_> = late
            .map(|(key, errand)| Finished {
                key,
                stage: errand.stage,
                output: None,
            })
            .collect();
        for (key, errand) in self
            .out
            .extract_if(|_, errand| self.failed.contains_key(&errand.group))
        {
            finished.push(Finished {
                key,
                stage: errand.stage,
                output: Some(errand.failure("it kept losing its workers")),
            });
        }
        let until = Instant::now() + Duration::from_secs(1);
        while finished.is_empty() && Instant::now() < until {
            if Instant::now() >= self.next_round {
                self.staff(run).await?;
                self.next_round = Instant::now() + ROUND;
            }
            tokio::time::sleep(POLL).await;
            let reports = self
                .orchestrator
                .store
                .begin_read()
                .await?
                .reports(run.id())
                .await?;
            for (key, report) in reports {
                // After a restart a report may come before its task has been handed out again. It keeps.
                if let Some(errand) = self.out.remove(&key) {
                    finished.push(Finished {
                        key,
                        stage: errand.stage,
                        output: Some(self.read(&errand, &report).await),
                    });
                }
            }
        }
        self.back
            .extend(finished.iter().map(|finished| finished.key));
        Ok(finished)
    }

    /// The nearest root above a name. Addresses, and all else, are one group more.
    fn group_of(&self, host: Option<Host>) -> String {
        let root = host
            .as_ref()
            .and_then(Host::name)
            .and_then(|name| name.lineage().find(|it| self.roots.contains(it)));
        root.map_or_else(|| ADDRESSES.to_owned(), |root| root.to_string())
    }

    async fn read(&mut self, errand: &Errand, report: &str) -> TaskOutput {
        self.losses.remove(&errand.group);
        let Ok(Report {
            mut output,
            vantage,
        }) = serde_json::from_str(report)
        else {
            return errand.failure("a worker's report could not be read");
        };
        self.vantages.insert(vantage);
        self.cx.post_relayed(errand.kind, &mut output).await;
        output
    }

    /// Ends the jobs of lost workers, and makes a job for each group that has tasks out and none.
    async fn staff(&mut self, run: &Run) -> Result<(), Halt> {
        let Orchestrator {
            store,
            config,
            holder,
            ..
        } = self.orchestrator;
        let (mut tx, project) = store.lock_project(run.project_id()).await?;
        tx.reap_jobs(run.id())
            .await?
            .into_iter()
            .for_each(|job| self.count_loss(job));
        let groups = self.out.values().map(|errand| &errand.group);
        let mut unstaffed: BTreeSet<&String> = groups
            .filter(|group| !self.failed.contains_key(*group))
            .collect();
        let mut jobs = Vec::new();
        for job in tx.worker_jobs(run.id()).await? {
            if self.offers.contains_key(&job.id) {
                unstaffed.remove(&job.group);
                jobs.push(job);
            } else {
                tx.end_job(&job.id).await?;
            }
        }
        for group in unstaffed {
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
            tracing::warn!(run = run.id, %error, "Redis cannot be reached; the run's jobs are offered once it can");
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

    /// Tells Redis of the new jobs, and again of those that it seems to have lost.
    async fn announce(&mut self, jobs: &[WorkerJob]) -> Result<(), BoxDynError> {
        let unclaimed: Vec<_> = jobs.iter().filter(|job| job.worker.is_none()).collect();
        let is_drained = !unclaimed.is_empty() && self.broker.is_drained().await?;
        for job in unclaimed {
            let told = self.offers.entry(job.id.clone()).or_default();
            if told.is_none_or(|told| is_drained && told.elapsed() > OFFER_AGAIN) {
                self.broker.offer(&job.id).await?;
                *told = Some(Instant::now());
            }
        }
        Ok(())
    }
}

impl Errand {
    fn failure(&self, reason: &str) -> TaskOutput {
        let mut output = TaskOutput::default();
        output.gap(self.stage, GapKind::TaskFailed, &self.group, reason);
        output
    }
}

/// Holds a run back while Redis is away, and says so: under a ceiling, not even its first lookup would get a token.
pub(super) async fn await_redis(conductor: &Conductor, run: &Run) -> store::Result<()> {
    let Some(broker) = &conductor.orchestrator.broker else {
        return Ok(());
    };
    let Err(error) = broker.ping().await else {
        return Ok(());
    };
    tracing::warn!(run = run.id, %error, "Redis cannot be reached; the run waits until it can");
    let (tx, _, mut run) = conductor.lock(run).await?;
    run.explain(Cause::Capacity, NO_REDIS);
    conductor.commit(tx, &run).await?;
    while broker.ping().await.is_err() {
        tokio::time::sleep(ROUND).await;
    }
    Ok(())
}

/// No name is spelt so.
const ADDRESSES: &str = "(addresses)";
const NO_WORKER: &str = "it waits for a free worker; have the operator start `vedette worker`";
const NO_REDIS: &str = "Redis cannot be reached; the run goes on by itself once it can";
const MAX_BREADTH: usize = 8;
const MAX_LOSSES: u32 = 3;
const POLL: Duration = Duration::from_millis(50);
const ROUND: Duration = Duration::from_millis(250);
const OFFER_AGAIN: Duration = Duration::from_secs(2);
const WORTH_SAYING: Duration = Duration::from_secs(3);
