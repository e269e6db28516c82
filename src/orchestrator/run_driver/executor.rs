//! The loop of a run: takes tasks from the store, does them side by side, and writes back their results in batches.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use super::backlog::Backlog;
use super::worker_pool::Crew;
use super::{Conductor, Finished, Halt};
use crate::model::{GapKind, Presence, Stage};
use crate::net::socket_budget;
use crate::orchestrator::plan::Focus;
use crate::settings::Settings;
use crate::stages::{Context, Task, TaskOutput, TaskResult};
use crate::store::ReadTx;
use crate::store::{self, Cause, QueuePosition, ReadyTask, Run};

pub(super) struct Executor<'a> {
    conductor: &'a Conductor,
    cx: Arc<Context>,
    /// Its jobs and time are this executor's to keep. The rest may be out of date.
    run: Run,
    backlog: Backlog,
    lanes: BTreeMap<Stage, Lane>,
    workers: JoinSet<Finished>,
    /// With Redis it does the tasks, in place of `workers`.
    crew: Option<Crew<'a>>,
    clock: Instant,
    /// Whether any name has had an answer.
    resolved: bool,
    has_failed_lookups: bool,
    /// Whether the next commit lets the retries go.
    is_retrying: bool,
}

/// One stage's queue.
struct Lane {
    slots: Arc<Semaphore>,
    /// How many of its tasks are held in memory, and may be.
    held: usize,
    room: usize,
    /// The last task taken from each of its two queues.
    behind: [QueuePosition; 2],
    halt: CancellationToken,
}

impl<'a> Executor<'a> {
    pub(super) async fn resume(
        tx: &mut ReadTx,
        conductor: &'a Conductor,
        cx: Arc<Context>,
        run: &Run,
        focus: Focus,
    ) -> store::Result<Self> {
        let crew = Crew::new(&conductor.orchestrator, &cx);
        let hands = crew.as_ref().map_or(1, Crew::breadth);
        let lanes = Stage::ALL.iter().map(|stage| {
            let (slots, (_, ahead)) = (slots(&cx.settings, *stage), breadth(*stage));
            (
                *stage,
                Lane {
                    slots: Arc::new(Semaphore::new(slots)),
                    held: 0,
                    room: (slots + ahead) * hands,
                    behind: [QueuePosition::default(), QueuePosition::SECOND_QUEUE],
                    halt: conductor.halt.child_token(),
                },
            )
        });
        Ok(Self {
            conductor,
            lanes: lanes.collect(),
            cx,
            run: run.clone(),
            backlog: Backlog::load(tx, run.id(), focus).await?,
            workers: JoinSet::new(),
            crew,
            clock: Instant::now(),
            resolved: run
                .jobs
                .get(&Stage::Resolve)
                .is_some_and(|job| job.done > 0),
            has_failed_lookups: false,
            is_retrying: false,
        })
    }

    /// `first` holds the first tasks. Offering them again to a resumed run changes nothing.
    pub(super) async fn run(mut self, mut first: TaskOutput) -> Result<(), Halt> {
        let needs_resolvers = first
            .tasks
            .iter()
            .any(|task| task.stage() == Stage::Resolve);
        self.cx.test_resolvers(needs_resolvers, &mut first).await;
        let is_dead = needs_resolvers && self.cx.has_lost_resolvers();
        self.commit(
            if is_dead {
                TaskOutput {
                    gaps: first.gaps,
                    ..TaskOutput::default()
                }
            } else {
                first
            },
            Vec::new(),
        )
        .await?;
        if is_dead {
            return Err(resolver_dead());
        }
        while !self.is_idle() || self.begin_retries().await? {
            let finished = match &mut self.crew {
                Some(crew) => crew.gather(&self.run).await?,
                None => self.gather().await,
            };
            let mut batch = TaskOutput::default();
            self.keep_time(&mut batch);
            self.commit(batch, finished).await?;
            if !self.workers.is_empty()
                && self.run.spent_ms / 1000 >= self.cx.settings.run_timeout.into()
            {
                let message =
                    "it reached run_timeout; what it found is published, and nothing is removed";
                return Err(Halt::Failed(Cause::Deadline, message.into()));
            }
            if self.has_failed_lookups && self.cx.has_lost_resolvers() {
                return Err(resolver_dead());
            }
        }
        if self.has_failed_lookups && !self.resolved {
            return Err(resolver_dead());
        }
        self.crew.as_ref().map_or(Ok(()), Crew::verdict)
    }

    /// Lets the tasks go that have waited for the run to be idle. False if there are none.
    async fn begin_retries(&mut self) -> store::Result<bool> {
        if !self.backlog.has_retries() {
            return Ok(false);
        }
        tokio::time::sleep(BEFORE_RETRIES).await;
        self.is_retrying = true;
        self.commit(TaskOutput::default(), Vec::new()).await?;
        Ok(true)
    }

    fn is_idle(&self) -> bool {
        self.crew
            .as_ref()
            .map_or(self.workers.is_empty(), Crew::is_idle)
    }

    /// Waits for a task to end, or a second, and then a moment for others.
    async fn gather(&mut self) -> Vec<Finished> {
        let (mut finished, mut until) = (Vec::new(), Instant::now() + Duration::from_secs(1));
        while let Ok(Some(joined)) = timeout_at(until, self.workers.join_next()).await {
            until = until.min(Instant::now() + GATHER);
            finished.extend(joined.ok());
        }
        finished
    }

    /// Results, done-marks and the tasks that follow from them are written together, or not at all.
    async fn commit(
        &mut self,
        mut batch: TaskOutput,
        finished: Vec<Finished>,
    ) -> store::Result<()> {
        let idle = std::mem::take(&mut self.is_retrying).then(|| self.backlog.release_retries());
        let mut marks = Vec::from_iter(idle.map(|key| (key, String::new())));
        for Finished { key, stage, output } in finished {
            self.lanes.entry(stage).and_modify(|lane| lane.held -= 1);
            let Some(output) = output else { continue };
            let has_gap =
                |kinds: &[GapKind]| output.gaps.iter().any(|gap| kinds.contains(&gap.kind));
            let job = self.run.jobs.entry(stage).or_default();
            *(if has_gap(&[
                GapKind::TaskFailed,
                GapKind::SourceCutShort,
                GapKind::ScannerFailed,
            ]) {
                &mut job.failed
            } else {
                &mut job.done
            }) += 1;
            job.found += output
                .found
                .assets
                .values()
                .filter(|found| found.is_report())
                .count() as u64;
            if stage == Stage::Crawl {
                crate::stages::count_parts(&output, &mut job.parts);
            }
            let is_retried = output
                .tasks
                .iter()
                .any(|task| matches!(task, Task::Retry { .. }));
            self.has_failed_lookups |=
                stage == Stage::Resolve && (is_retried || has_gap(&[GapKind::LookupFailed]));
            self.resolved |= stage == Stage::Resolve
                && output
                    .found
                    .assets
                    .values()
                    .any(|it| it.presence != Presence::Lead);
            self.backlog.mark_done(key);
            marks.push((key, output.result.to_string()));
            batch.found.merge(output.found);
            batch.tasks.extend(output.tasks);
            batch.gaps.extend(output.gaps);
            batch.proposed.extend(output.proposed);
        }
        let wave = self.backlog.next_wave();
        let (mut tx, project, mut stored) = self.conductor.lock(&self.run).await?;
        super::proposals::enter(&mut tx, &project, &mut batch).await?;
        let mut offered = batch.tasks.into_iter().peekable();
        while offered.peek().is_some() {
            let rows: Vec<_> = offered
                .by_ref()
                .take(store::CHUNK)
                .filter_map(|task| self.backlog.offer(&self.cx, &task, &mut batch.gaps))
                .collect();
            rows.iter()
                .for_each(|row| self.run.jobs.entry(row.stage).or_default().tasks += 1);
            tx.add_tasks(&project, self.run.id(), rows).await?;
        }
        if let Some(crawl) = self.run.jobs.get_mut(&Stage::Crawl) {
            crate::stages::list_parts(&self.cx, &mut crawl.parts);
        }
        tx.finish_tasks(self.run.id(), &marks, wave).await?;
        tx.add_to_draft(&project, self.run.id(), batch.found)
            .await?;
        tx.add_gaps(&project, self.run.id(), &batch.gaps).await?;
        let mut taken = Vec::new();
        for (stage, job) in &self.run.jobs {
            let Some(lane) = self.lanes.get(stage).filter(|_| !job.timed_out) else {
                continue;
            };
            let waiting = job
                .tasks
                .saturating_sub(job.done + job.failed + lane.held as u64);
            let mut room = lane
                .room
                .saturating_sub(lane.held)
                .min(waiting.try_into().unwrap_or(usize::MAX));
            for behind in lane.behind {
                if room > 0 {
                    let tasks = tx.ready_tasks(self.run.id(), *stage, behind, room).await?;
                    room -= tasks.len();
                    taken.push((*stage, tasks));
                }
            }
        }
        if stored.vantage.is_none() || wave % VANTAGE_WAVES == 0 {
            let vantage = self.cx.gate.vantage();
            stored.vantage_moved |=
                *stored.vantage.get_or_insert_with(|| vantage.clone()) != vantage;
        }
        stored.resolves_top_level = self.cx.resolves_top_level();
        (stored.jobs, stored.spent_ms) = (self.run.jobs.clone(), self.run.spent_ms);
        if let Some(crew) = &mut self.crew {
            crew.hand_out(&mut tx, &project, &mut stored, &taken)
                .await?;
        }
        self.conductor.commit(tx, &stored).await?;
        for (stage, tasks) in taken {
            tasks.into_iter().for_each(|task| self.spawn(stage, task));
        }
        Ok(())
    }

    fn spawn(&mut self, stage: Stage, ready: ReadyTask) {
        let Some(lane) = self.lanes.get_mut(&stage) else {
            return;
        };
        lane.held += 1;
        lane.behind[ready.place.queue()] = ready.place;
        if self.crew.is_some() {
            return;
        }
        let (cx, slots, key) = (self.cx.clone(), lane.slots.clone(), ready.key);
        let work = async move { perform(&cx, stage, &ready, &slots).await };
        // The halt reaches each task directly, so that it does not wait for a write.
        let halt = lane.halt.clone();
        self.workers.spawn(async move {
            Finished {
                key,
                stage,
                output: halt.run_until_cancelled(work).await,
            }
        });
    }

    /// Counts the time that has passed, and ends the stages that have had theirs.
    fn keep_time(&mut self, batch: &mut TaskOutput) {
        let passed = self.clock.elapsed().as_millis() as u64;
        self.clock += Duration::from_millis(passed);
        if self.crew.as_ref().is_some_and(Crew::is_waiting) {
            return;
        }
        self.run.spent_ms += passed;
        for (stage, lane) in self.lanes.iter().filter(|(_, lane)| lane.held > 0) {
            let job = self.run.jobs.entry(*stage).or_default();
            job.spent_ms += passed;
            if !job.timed_out && job.spent_ms / 1000 >= self.cx.settings.stage_timeout.into() {
                job.timed_out = true;
                lane.halt.cancel();
                batch.gap(
                    *stage,
                    GapKind::CapHit,
                    "stage_timeout",
                    "the stage ran out of time, and its other tasks were left",
                );
            }
        }
    }
}

/// Does one task, when one of the `slots` is free. A panic in it becomes a gap.
pub(crate) async fn perform(
    cx: &Context,
    stage: Stage,
    ready: &ReadyTask,
    slots: &Semaphore,
) -> TaskOutput {
    let task = serde_json::from_str::<Task>(&ready.body).ok();
    let subject = task
        .as_ref()
        .map_or_else(|| "a stored task".to_owned(), Task::key);
    let input: TaskResult = ready.input.parse().unwrap_or_default();
    let done = match task {
        Some(task) => AssertUnwindSafe(Box::pin(task.run_watched(cx, &input, slots)))
            .catch_unwind()
            .await
            .ok(),
        None => None,
    };
    done.unwrap_or_else(|| {
        let mut output = TaskOutput::default();
        output.gap(
            stage,
            GapKind::TaskFailed,
            subject,
            "it failed through a fault in Vedette",
        );
        output
    })
}

/// How many of a stage's tasks this process does at once.
pub(crate) fn slots(settings: &Settings, stage: Stage) -> usize {
    settings.at_once(breadth(stage).0, socket_budget())
}

fn resolver_dead() -> Halt {
    Halt::Failed(
        Cause::ResolverDead,
        "no DNS resolver gives true answers; mend the network, or have the operator set `resolvers`".into(),
    )
}

/// How many of a stage's tasks run at once, and how many more are read ahead.
fn breadth(stage: Stage) -> (usize, usize) {
    match stage {
        Stage::Resolve | Stage::Reverse => (128, 1024),
        Stage::Scope | Stage::ZoneTransfer | Stage::Guess => (8, 8),
        Stage::Sources => (48, 48),
        Stage::Intel | Stage::Registry => (16, 128),
        Stage::Scanners => (4, 16),
        Stage::Permute => (8, 64),
        // Most of them only wait for their turn to sweep, and must not keep the web's ports waiting too.
        Stage::Ports => (1024, 128),
        Stage::Crawl => (96, 64),
        Stage::Sites => (96, 96),
        _ => (96, 256),
    }
}

const GATHER: Duration = Duration::from_millis(40);
/// In a short run the trouble that failed a lookup may have only just begun.
const BEFORE_RETRIES: Duration = Duration::from_secs(1);
const VANTAGE_WAVES: i64 = 16;
