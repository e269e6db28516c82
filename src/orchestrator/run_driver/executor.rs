//! The main loop of a run: it takes tasks from the store, runs them concurrently, and commits their
//! results in batches.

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
use super::worker_pool::WorkerPool;
use super::{FinishedTask, RunDriver, RunError};
use crate::model::{GapKind, Presence, Stage};
use crate::net::socket_budget;
use crate::orchestrator::plan::Focus;
use crate::settings::Settings;
use crate::stages::{Context, Task, TaskOutput, TaskResult};
use crate::store::{self, Cause, QueuePosition, ReadyTask, Run};
use crate::store::{Project, ReadTx, WriteTx};

pub(super) struct Executor<'a> {
    driver: &'a RunDriver,
    cx: Arc<Context>,
    /// The executor owns the progress (`jobs`) and elapsed time of this copy. Its other fields may
    /// be out of date.
    run: Run,
    backlog: Backlog,
    queues: BTreeMap<Stage, StageQueue>,
    /// The tasks that are running in this process.
    local_tasks: JoinSet<FinishedTask>,
    /// With Redis, the pool runs the tasks and `local_tasks` stays empty.
    pool: Option<WorkerPool<'a>>,
    /// The moment up to which elapsed time has been counted.
    counted_until: Instant,
    /// Whether any name has been resolved.
    has_resolved_a_name: bool,
    has_failed_lookups: bool,
    /// Whether the next commit unblocks the retries.
    is_retrying: bool,
}

/// The tasks of one stage that have been loaded from the store.
struct StageQueue {
    /// Limits how many of the tasks run at once.
    slots: Arc<Semaphore>,
    /// The number of tasks that are loaded and not yet finished.
    loaded: usize,
    /// The limit on `loaded`.
    capacity: usize,
    /// The position of the last task loaded from each of the stage's two stored queues.
    cursors: [QueuePosition; 2],
    /// Cancels the stage's tasks, when the stage times out or the run is cancelled.
    cancel: CancellationToken,
}

impl<'a> Executor<'a> {
    /// Creates the executor from the run's stored tasks, of which a new run has none.
    pub(super) async fn resume(
        tx: &mut ReadTx,
        driver: &'a RunDriver,
        cx: Arc<Context>,
        run: &Run,
        focus: Focus,
    ) -> store::Result<Self> {
        let pool = WorkerPool::new(&driver.orchestrator, &cx);
        let worker_count = pool.as_ref().map_or(1, WorkerPool::worker_count);
        let mut queues = BTreeMap::new();
        for &stage in Stage::ALL.iter() {
            let slots = slots(&cx.settings, stage);
            let (_, read_ahead) = stage_limits(stage);
            let queue = StageQueue {
                slots: Arc::new(Semaphore::new(slots)),
                loaded: 0,
                capacity: (slots + read_ahead) * worker_count,
                cursors: [QueuePosition::default(), QueuePosition::SECOND_QUEUE],
                cancel: driver.cancel.child_token(),
            };
            queues.insert(stage, queue);
        }
        Ok(Self {
            driver,
            queues,
            cx,
            run: run.clone(),
            backlog: Backlog::load(tx, run.id(), focus).await?,
            local_tasks: JoinSet::new(),
            pool,
            counted_until: Instant::now(),
            has_resolved_a_name: run
                .jobs
                .get(&Stage::Resolve)
                .is_some_and(|job| job.done > 0),
            has_failed_lookups: false,
            is_retrying: false,
        })
    }

    /// Runs tasks until none is left. `first` holds the initial tasks; a resumed run ignores those
    /// that it already has.
    pub(super) async fn run(mut self, mut first: TaskOutput) -> Result<(), RunError> {
        let needs_resolvers = first
            .tasks
            .iter()
            .any(|task| task.stage() == Stage::Resolve);
        self.cx.test_resolvers(needs_resolvers, &mut first).await;
        let has_no_resolver = needs_resolvers && self.cx.has_lost_resolvers();
        if has_no_resolver {
            let only_gaps = TaskOutput {
                gaps: first.gaps,
                ..TaskOutput::default()
            };
            self.commit(only_gaps, Vec::new()).await?;
            return Err(resolver_dead());
        }
        self.commit(first, Vec::new()).await?;
        while !self.is_idle() || self.begin_retries().await? {
            let finished = match &mut self.pool {
                Some(pool) => pool.collect_finished(&self.run).await?,
                None => self.collect_finished().await,
            };
            let mut batch = TaskOutput::default();
            self.enforce_stage_timeouts(&mut batch);
            self.commit(batch, finished).await?;
            if !self.local_tasks.is_empty()
                && self.run.spent_ms / 1000 >= self.cx.settings.run_timeout.into()
            {
                let message =
                    "it reached run_timeout; what it found is published, and nothing is removed";
                return Err(RunError::Failed(Cause::Deadline, message.into()));
            }
            if self.has_failed_lookups && self.cx.has_lost_resolvers() {
                return Err(resolver_dead());
            }
        }
        if self.has_failed_lookups && !self.has_resolved_a_name {
            return Err(resolver_dead());
        }
        self.pool.as_ref().map_or(Ok(()), WorkerPool::check_groups)
    }

    /// Unblocks the retries, which wait until the run is idle. Returns `false` if there are none.
    async fn begin_retries(&mut self) -> store::Result<bool> {
        if !self.backlog.has_retries() {
            return Ok(false);
        }
        tokio::time::sleep(RETRY_DELAY).await;
        self.is_retrying = true;
        self.commit(TaskOutput::default(), Vec::new()).await?;
        Ok(true)
    }

    fn is_idle(&self) -> bool {
        self.pool
            .as_ref()
            .map_or(self.local_tasks.is_empty(), WorkerPool::is_idle)
    }

    /// Waits up to a second for a task to finish, and then briefly for more, to fill the batch.
    async fn collect_finished(&mut self) -> Vec<FinishedTask> {
        let (mut finished, mut until) = (Vec::new(), Instant::now() + Duration::from_secs(1));
        while let Ok(Some(joined)) = timeout_at(until, self.local_tasks.join_next()).await {
            until = until.min(Instant::now() + BATCH_WINDOW);
            finished.extend(joined.ok());
        }
        finished
    }

    /// Commits one batch and starts the next tasks.
    ///
    /// The results, the marks that their tasks are done, and the tasks that follow from them are
    /// written in one transaction, so a resumed run neither loses work nor records it twice.
    async fn commit(
        &mut self,
        mut batch: TaskOutput,
        finished: Vec<FinishedTask>,
    ) -> store::Result<()> {
        let done = self.merge_finished(finished, &mut batch);
        let wave = self.backlog.next_wave();

        let (mut tx, project, mut stored) = self.driver.lock(&self.run).await?;
        super::proposals::add_pending(&mut tx, &project, &mut batch).await?;
        self.store_new_tasks(&mut tx, &project, &mut batch).await?;
        tx.finish_tasks(self.run.id(), &done, wave).await?;
        tx.add_to_draft(&project, self.run.id(), batch.found)
            .await?;
        tx.add_gaps(&project, self.run.id(), &batch.gaps).await?;
        let ready = self.load_ready_tasks(&mut tx).await?;
        self.copy_progress(&mut stored, wave);
        if let Some(pool) = &mut self.pool {
            pool.assign(&mut tx, &project, &mut stored, &ready).await?;
        }
        self.driver.commit(tx, &stored).await?;

        for (stage, tasks) in ready {
            for task in tasks {
                self.spawn(stage, task);
            }
        }
        Ok(())
    }

    /// Merges the outputs of finished tasks into `batch`. Returns the key and result of each task
    /// to mark as done.
    fn merge_finished(
        &mut self,
        finished: Vec<FinishedTask>,
        batch: &mut TaskOutput,
    ) -> Vec<(i64, String)> {
        let mut done = Vec::new();
        if std::mem::take(&mut self.is_retrying) {
            done.push((self.backlog.release_retries(), String::new()));
        }
        for FinishedTask { key, stage, output } in finished {
            self.queues
                .entry(stage)
                .and_modify(|queue| queue.loaded -= 1);
            let Some(output) = output else { continue };
            self.count_output(stage, &output);
            self.backlog.mark_done(key);
            done.push((key, output.result.to_string()));
            batch.found.merge(output.found);
            batch.tasks.extend(output.tasks);
            batch.gaps.extend(output.gaps);
            batch.proposed.extend(output.proposed);
        }
        done
    }

    /// Adds one task's output to the progress of its stage, and notes whether DNS is working.
    fn count_output(&mut self, stage: Stage, output: &TaskOutput) {
        let has_gap = |kinds: &[GapKind]| output.gaps.iter().any(|gap| kinds.contains(&gap.kind));
        let assets = &output.found.assets;
        let job = self.run.jobs.entry(stage).or_default();
        if has_gap(&[
            GapKind::TaskFailed,
            GapKind::SourceCutShort,
            GapKind::ScannerFailed,
        ]) {
            job.failed += 1;
        } else {
            job.done += 1;
        }
        job.found += assets.values().filter(|found| found.is_report()).count() as u64;
        if stage == Stage::Crawl {
            crate::stages::count_substages(output, &mut job.parts);
        }
        if stage == Stage::Resolve {
            let is_retried = output
                .tasks
                .iter()
                .any(|task| matches!(task, Task::Retry { .. }));
            self.has_failed_lookups |= is_retried || has_gap(&[GapKind::LookupFailed]);
            self.has_resolved_a_name |= assets
                .values()
                .any(|found| found.presence != Presence::Lead);
        }
    }

    /// Takes the proposed tasks out of `batch`, and stores those that the backlog accepts.
    async fn store_new_tasks(
        &mut self,
        tx: &mut WriteTx,
        project: &Project,
        batch: &mut TaskOutput,
    ) -> store::Result<()> {
        let mut offered = std::mem::take(&mut batch.tasks).into_iter().peekable();
        while offered.peek().is_some() {
            let rows: Vec<_> = offered
                .by_ref()
                .take(store::CHUNK)
                .filter_map(|task| self.backlog.offer(&self.cx, &task, &mut batch.gaps))
                .collect();
            for row in &rows {
                self.run.jobs.entry(row.stage).or_default().tasks += 1;
            }
            tx.add_tasks(project, self.run.id(), rows).await?;
        }
        if let Some(crawl) = self.run.jobs.get_mut(&Stage::Crawl) {
            crate::stages::list_substages(&self.cx, &mut crawl.parts);
        }
        Ok(())
    }

    /// Reads as many unblocked tasks as each stage has room for.
    async fn load_ready_tasks(
        &self,
        tx: &mut WriteTx,
    ) -> store::Result<Vec<(Stage, Vec<ReadyTask>)>> {
        let mut ready = Vec::new();
        for (stage, job) in &self.run.jobs {
            let Some(queue) = self.queues.get(stage).filter(|_| !job.timed_out) else {
                continue;
            };
            let waiting = job
                .tasks
                .saturating_sub(job.done + job.failed + queue.loaded as u64);
            let mut room = queue
                .capacity
                .saturating_sub(queue.loaded)
                .min(waiting.try_into().unwrap_or(usize::MAX));
            for cursor in queue.cursors {
                if room > 0 {
                    let tasks = tx.ready_tasks(self.run.id(), *stage, cursor, room).await?;
                    room -= tasks.len();
                    ready.push((*stage, tasks));
                }
            }
        }
        Ok(ready)
    }

    /// Copies the progress to the stored run, and periodically checks that the vantage has not
    /// moved.
    fn copy_progress(&self, stored: &mut Run, wave: i64) {
        if stored.vantage.is_none() || wave % VANTAGE_CHECK_WAVES == 0 {
            let vantage = self.cx.gate.vantage();
            let first_vantage = stored.vantage.get_or_insert_with(|| vantage.clone());
            stored.vantage_moved |= *first_vantage != vantage;
        }
        stored.resolves_top_level = self.cx.resolves_top_level();
        stored.jobs = self.run.jobs.clone();
        stored.spent_ms = self.run.spent_ms;
    }

    /// Counts a task as loaded, and starts it here unless the worker pool has it.
    fn spawn(&mut self, stage: Stage, ready: ReadyTask) {
        let Some(queue) = self.queues.get_mut(&stage) else {
            return;
        };
        queue.loaded += 1;
        queue.cursors[ready.place.queue()] = ready.place;
        if self.pool.is_some() {
            return;
        }
        let (cx, slots, key) = (self.cx.clone(), queue.slots.clone(), ready.key);
        let work = async move { run_task(&cx, stage, &ready, &slots).await };
        // Each task watches the token itself, so that cancellation does not wait for a write.
        let cancel = queue.cancel.clone();
        self.local_tasks.spawn(async move {
            FinishedTask {
                key,
                stage,
                output: cancel.run_until_cancelled(work).await,
            }
        });
    }

    /// Adds the elapsed time to the run and its busy stages, and cancels those that exceed
    /// `stage_timeout`.
    fn enforce_stage_timeouts(&mut self, batch: &mut TaskOutput) {
        let elapsed_ms = self.counted_until.elapsed().as_millis() as u64;
        self.counted_until += Duration::from_millis(elapsed_ms);
        if self.pool.as_ref().is_some_and(WorkerPool::is_waiting) {
            return;
        }
        self.run.spent_ms += elapsed_ms;
        for (stage, queue) in self.queues.iter().filter(|(_, queue)| queue.loaded > 0) {
            let job = self.run.jobs.entry(*stage).or_default();
            job.spent_ms += elapsed_ms;
            if !job.timed_out && job.spent_ms / 1000 >= self.cx.settings.stage_timeout.into() {
                job.timed_out = true;
                queue.cancel.cancel();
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

/// Runs one task once one of the `slots` is free. A panic in the task becomes a coverage gap.
pub(crate) async fn run_task(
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
        Some(task) => AssertUnwindSafe(Box::pin(task.execute_monitored(cx, &input, slots)))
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

/// Returns how many tasks of a stage this process runs at once.
pub(crate) fn slots(settings: &Settings, stage: Stage) -> usize {
    let (concurrency, _) = stage_limits(stage);
    settings.at_once(concurrency, socket_budget())
}

fn resolver_dead() -> RunError {
    RunError::Failed(
        Cause::ResolverDead,
        "no DNS resolver gives true answers; \
         fix the network, or have the operator set `resolvers`"
            .into(),
    )
}

/// Returns how many tasks of a stage run at once by default, and how many more are read ahead.
fn stage_limits(stage: Stage) -> (usize, usize) {
    match stage {
        Stage::Resolve | Stage::Reverse => (128, 1024),
        Stage::Scope | Stage::ZoneTransfer | Stage::Guess => (8, 8),
        Stage::Sources => (48, 48),
        Stage::Intel | Stage::Registry => (16, 128),
        Stage::Scanners => (4, 16),
        Stage::Permute => (8, 64),
        // Most of these tasks only wait for their turn to scan, and must not hold up the tasks that
        // probe web ports.
        Stage::Ports => (1024, 128),
        Stage::Crawl => (96, 64),
        Stage::Sites => (96, 96),
        _ => (96, 256),
    }
}

const BATCH_WINDOW: Duration = Duration::from_millis(40);
/// The retries wait this long, because in a short run the outage that failed a lookup may have only
/// just begun.
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// The vantage is checked once in this many batches.
const VANTAGE_CHECK_WAVES: i64 = 16;
