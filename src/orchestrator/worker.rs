//! A process that takes jobs from Redis, for as long as Redis answers, and again once it does.

use std::sync::Arc;
use std::time::Duration;

use apalis::prelude::{BackendExt, BoxDynError, Data, WorkerBuilder, WorkerBuilderExt};
use tokio::sync::Semaphore;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::Orchestrator;
use super::broker::{Broker, Offer};
use super::worker_job::{self, Posts};

pub struct Worker {
    orchestrator: Arc<Orchestrator>,
    broker: Arc<Broker>,
    jobs: usize,
    slots: Arc<Semaphore>,
    posts: Posts,
}

impl Worker {
    /// It does up to `jobs` at once. `None` without Redis.
    pub fn new(orchestrator: Arc<Orchestrator>, jobs: usize) -> Option<Arc<Self>> {
        let (broker, slots) = (orchestrator.broker.clone()?, Arc::new(Semaphore::new(jobs)));
        Some(Arc::new(Self {
            orchestrator,
            broker,
            jobs,
            slots,
            posts: Posts::default(),
        }))
    }

    pub fn name(&self) -> &str {
        &self.orchestrator.holder
    }

    /// Never ends by itself. Closing the orchestrator hands its jobs back.
    pub async fn run(self: Arc<Self>) {
        loop {
            let halt = self.orchestrator.closing.child_token();
            let error = tokio::select! {
                error = self.watch_redis() => error,
                () = self.listen(&halt) => return,
            };
            // Under a ceiling they would get no token, and their open connections would go stale meanwhile.
            halt.cancel();
            tracing::warn!(%error, "Redis cannot be reached; no job is done until it can");
            while self.broker.ping().await.is_err() {
                sleep(PAUSE).await;
            }
        }
    }

    /// Ends once Redis has failed to answer twice in a row.
    async fn watch_redis(&self) -> redis::RedisError {
        let mut rounds = 0_u64;
        loop {
            if self.broker.ping().await.is_err()
                && let Err(error) = self.broker.ping().await
            {
                return error;
            }
            if rounds.is_multiple_of(TIDY_ROUNDS)
                && let Err(error) = self.broker.tidy().await
            {
                tracing::debug!(%error, "the queue was not tidied");
            }
            rounds += 1;
            sleep(PAUSE).await;
        }
    }

    /// The queue's listener ends when Redis has forgotten it, so it is started anew. Jobs outlive it.
    async fn listen(self: &Arc<Self>, halt: &CancellationToken) {
        while !halt.is_cancelled() {
            let listening = async {
                // A listener that began with every slot taken would keep an offer from a free worker.
                drop(self.slots.acquire().await);
                let storage = self.broker.storage().await?.poll_with_interval(POLL);
                // After each job it lets the others look first, so that a run's groups spread over the workers.
                let builder = WorkerBuilder::new(self.name())
                    .backend(storage)
                    .concurrency(self.jobs)
                    .rate_limit(1, POLL * 2);
                Ok::<_, BoxDynError>(
                    builder
                        .data(self.clone())
                        .data(halt.clone())
                        .build(take)
                        .run()
                        .await?,
                )
            };
            if let Err(error) = listening.await {
                tracing::debug!(%error, "the queue's listener is started again");
            }
            sleep(PAUSE).await;
        }
    }
}

/// It never fails, so that Redis never tries a job again: that is the conductor's to decide.
async fn take(
    offer: Offer,
    worker: Data<Arc<Worker>>,
    halt: Data<CancellationToken>,
) -> Result<(), BoxDynError> {
    let (worker, halt) = (Arc::clone(&worker), CancellationToken::clone(&halt));
    let (slot, tracker) = (
        worker.slots.clone().acquire_owned().await,
        worker.orchestrator.tracker.clone(),
    );
    let shift = tracker.spawn(async move {
        let _slot = slot;
        if let Err(error) =
            worker_job::work(&worker.orchestrator, &worker.posts, &offer.job, &halt).await
        {
            tracing::warn!(job = offer.job, %error, "the job was left to be offered again");
        }
    });
    if let Err(error) = shift.await {
        tracing::error!(%error, "a job crashed");
    }
    Ok(())
}

const POLL: Duration = Duration::from_millis(100);
const PAUSE: Duration = Duration::from_millis(500);
const TIDY_ROUNDS: u64 = 120;
