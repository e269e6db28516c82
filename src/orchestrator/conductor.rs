//! Who has charge of a run, how it writes under the project's lease, and what is reported to it.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{Orchestrator, PolicyError};
use crate::model::Stage;
use crate::net::Gate;
use crate::stages::Output;
use crate::store::{self, Cause, Project, Run, StoreError, Tx};

pub(super) struct Conductor {
    pub(super) orchestrator: Arc<Orchestrator>,
    pub(super) gate: Arc<Gate>,
    /// Makes the run fall silent. It goes on later from its done-marks.
    pub(super) halt: CancellationToken,
}

/// Why a run cannot go on.
pub(super) enum Halt {
    Failed(Cause, String),
    Store(StoreError),
}

pub(super) struct Finished {
    pub(super) key: i64,
    pub(super) stage: Stage,
    /// `None` if it was halted.
    pub(super) output: Option<Output>,
}

impl Conductor {
    /// Takes the project's lock, and the run as it now stands.
    pub(super) async fn lock(&self, run: &Run) -> store::Result<(Tx, Project, Run)> {
        let (mut tx, project) = self.orchestrator.store.lock(&run.project_id).await?;
        let run = tx.find_run(&project.id, &run.id).await?.filter(|run| !run.state.has_ended());
        Ok((tx, project, run.ok_or(StoreError::LeaseLost)?))
    }

    /// Commits, unless another process has taken the project over.
    pub(super) async fn commit(&self, mut tx: Tx, run: &Run) -> store::Result<()> {
        tx.save_run(run).await?;
        tx.keep_lease(&run.project_id, &self.orchestrator.holder).await?;
        tx.commit().await
    }
}

impl From<StoreError> for Halt {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl From<PolicyError> for Halt {
    fn from(error: PolicyError) -> Self {
        match error {
            PolicyError::Settings(error) => Self::Failed(Cause::Refused, error.to_string()),
            PolicyError::Store(error) => error.into(),
        }
    }
}
