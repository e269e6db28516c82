//! The jobs that a process can take on besides answering calls: being a worker, updating the
//! mirror, and moving a home to PostgreSQL.

use std::sync::Arc;
use std::time::Duration;

use super::{Code, Error, Result, Service};
use crate::orchestrator::Worker;
use crate::settings::Config;
use crate::store::{self, TransferError};

impl Service {
    /// Returns a worker that takes up to `jobs` jobs at once from Redis.
    pub(crate) fn worker(&self, jobs: usize) -> Result<Arc<Worker>> {
        Worker::new(self.orchestrator.clone(), jobs).ok_or_else(|| {
            Error::invalid("a worker takes its jobs from Redis; set VEDETTE_REDIS_URL")
        })
    }

    /// Stops driving runs, and leaves them for the next process. Calls are still answered.
    pub(crate) async fn release_runs(&self) {
        self.orchestrator.close().await;
    }

    /// Returns once the Neo4j mirror is up to date. With `rebuild`, it is emptied first.
    pub(crate) async fn sync_mirror(&self, rebuild: bool) -> Result<()> {
        let Some(mirror) = &self.orchestrator.mirror else {
            return Err(Error::invalid("there is no mirror; set VEDETTE_NEO4J_URL"));
        };
        let unavailable = |error| Error::new(Code::Unavailable, error);
        if rebuild {
            mirror.clear().await.map_err(unavailable)?;
        }
        // Another process may be copying a project. It soon finishes, or loses its claim.
        while !mirror.catch_up().await.map_err(unavailable)? {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
        Ok(())
    }

    /// Copies a home's SQLite database into PostgreSQL, and returns the number of rows.
    pub(crate) async fn move_to_postgres(config: &Config) -> Result<u64> {
        store::move_to_postgres(config)
            .await
            .map_err(|error| match error {
                TransferError::NoTarget | TransferError::NoSource(_) => Error::invalid(error),
                _ => Error::new(Code::Unavailable, error),
            })
    }
}
