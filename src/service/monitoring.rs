//! Serves a monitoring system with readiness and metrics.

use super::{Result, Service};
use crate::model::{OrgId, RunState};
use crate::store::DEFAULT_ORG;

impl Service {
    /// Returns whether the database answers a query.
    pub(crate) async fn is_store_ready(&self) -> bool {
        let Ok(mut tx) = self.store().begin_read().await else {
            return false;
        };
        tx.has_org(&OrgId::new(DEFAULT_ORG)).await.unwrap_or(false)
    }

    /// Counts one HTTP response for the metrics.
    pub fn count_response(&self, status: u16) {
        self.metrics.count_response(status);
    }

    /// Returns the metrics in Prometheus's text format.
    pub async fn metrics(&self) -> Result<String> {
        let mut tx = self.store().begin_read().await?;
        let mut runs = Vec::new();
        for state in [RunState::Queued, RunState::Running, RunState::Paused] {
            runs.push((state, tx.runs_in(state).await?.len()));
        }
        Ok(self.metrics.render(&runs))
    }
}
