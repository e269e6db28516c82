//! The worker process: it takes jobs from Redis, pauses while Redis is down, and then resumes.

use std::sync::Arc;
use std::time::Duration;

use apalis::prelude::{BackendExt, BoxDynError, Data, WorkerBuilder, WorkerBuilderExt};
use tokio::sync::Semaphore;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::Orchestrator;
use super::broker::{Broker, JobOffer};
use super::worker_job::{self, SharedGates};

/// Executes tasks for the runs of other processes.
pub struct Worker {
    orchestrator: Arc<Orchestrator>,
    broker: Arc<Broker>,
    jobs: usize,
    slots: Arc<Semaphore>,
    gates: SharedGates,
}

impl Worker {
    /// Creates a worker that runs up to `jobs` jobs at once. Returns `None` if Redis is not
    /// configured.
    pub fn new(orchestrator: Arc<Orchestrator>, jobs: usize) -> Option<Arc<Self>> {
        let (broker, slots) = (orchestrator.broker.clone()?, Arc::new(Semaphore::new(jobs)));
        Some(Arc::new(Self {
            orchestrator,
            broker,
            jobs,
            slots,
            gates: SharedGates::default(),
        }))
    }

    pub fn name(&self) -> &str {
        &self.orchestrator.holder
    }

    /// Takes jobs until the orchestrator is closed, which hands the current jobs back.
    pub async fn run(self: Arc<Self>) {
        loop {
            let cancel = self.orchestrator.closing.child_token();
            let error = tokio::select! {
                error = self.watch_redis() => error,
                () = self.listen(&cancel) => return,
            };
            // The jobs are cancelled: under a shared rate limit they would get no tokens, and their
            // open connections would go stale.
            cancel.cancel();
            tracing::warn!(%error, "Redis cannot be reached; no job is done until it can");
            while self.broker.ping().await.is_err() {
                sleep(RETRY_DELAY).await;
            }
        }
    }

    /// Returns once Redis has failed to respond twice in a row.
    async fn watch_redis(&self) -> redis::RedisError {
        let mut rounds = 0_u64;
        loop {
            if self.broker.ping().await.is_err()
                && let Err(error) = self.broker.ping().await
            {
                return error;
            }
            if rounds.is_multiple_of(CLEANUP_ROUNDS)
                && let Err(error) = self.broker.delete_handled_offers().await
            {
                tracing::debug!(%error, "the queue was not tidied");
            }
            rounds += 1;
            sleep(RETRY_DELAY).await;
        }
    }

    /// Listens to the queue. The listener ends when Redis has forgotten it, so it is restarted in a
    /// loop. Running jobs outlive it.
    async fn listen(self: &Arc<Self>, cancel: &CancellationToken) {
        while !cancel.is_cancelled() {
            let listening = async {
                // A listener that began with every slot taken would keep an offer from a free
                // worker.
                drop(self.slots.acquire().await);
                let storage = self
                    .broker
                    .storage()
                    .await?
                    .poll_with_interval(POLL_INTERVAL);
                // The rate limit lets other workers poll first after each job, so that a run's
                // groups spread over the workers.
                let builder = WorkerBuilder::new(self.name())
                    .backend(storage)
                    .concurrency(self.jobs)
                    .rate_limit(1, POLL_INTERVAL * 2);
                Ok::<_, BoxDynError>(
                    builder
                        .data(self.clone())
                        .data(cancel.clone())
                        .build(handle_offer)
                        .run()
                        .await?,
                )
            };
            if let Err(error) = listening.await {
                tracing::debug!(%error, "the queue's listener is started again");
            }
            sleep(RETRY_DELAY).await;
        }
    }
}

/// Handles one offer. It never fails, so that Redis never retries a job: the run's worker pool
/// decides that.
async fn handle_offer(
    offer: JobOffer,
    worker: Data<Arc<Worker>>,
    cancel: Data<CancellationToken>,
) -> Result<(), BoxDynError> {
    let (worker, cancel) = (Arc::clone(&worker), CancellationToken::clone(&cancel));
    let (slot, tracker) = (
        worker.slots.clone().acquire_owned().await,
        worker.orchestrator.tracker.clone(),
    );
    let running_job = tracker.spawn(async move {
        let _slot = slot;
        if let Err(error) =
            worker_job::run_job(&worker.orchestrator, &worker.gates, &offer.job, &cancel).await
        {
            tracing::warn!(job = offer.job, %error, "the job was left to be offered again");
        }
    });
    if let Err(error) = running_job.await {
        tracing::error!(%error, "a job crashed");
    }
    Ok(())
}

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const RETRY_DELAY: Duration = Duration::from_millis(500);
const CLEANUP_ROUNDS: u64 = 120;
