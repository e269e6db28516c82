//! Stores the files that the tasks of a run leave.

use std::io::Write;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::Orchestrator;
use crate::model::NewFile;
use crate::stages::ArtifactSink;
use crate::store::{ArtefactError, Run};

struct RunShelf {
    orchestrator: Arc<Orchestrator>,
    run: Run,
}

impl Orchestrator {
    pub fn artifact_sink(self: &Arc<Self>, run: &Run) -> Box<dyn ArtifactSink> {
        Box::new(RunShelf {
            orchestrator: self.clone(),
            run: run.clone(),
        })
    }
}

impl RunShelf {
    async fn store(&self, about: NewFile, content: &[u8]) -> Result<(), ArtefactError> {
        let mut file = tempfile::tempfile_in(&self.orchestrator.config.home)?;
        file.write_all(content)?;
        self.orchestrator
            .archive()
            .store_file(&self.run, about, file)
            .await
            .map(drop)
    }
}

impl ArtifactSink for RunShelf {
    fn keep(&self, about: NewFile, content: Vec<u8>) -> BoxFuture<'_, bool> {
        Box::pin(async move {
            let stored = self.store(about, &content).await;
            stored
                .inspect_err(
                    |error| tracing::warn!(run = self.run.id, %error, "a file was not stored"),
                )
                .is_ok()
        })
    }
}
