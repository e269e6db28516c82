//! Passes the files that a run's tasks produce to the archive.

use std::io::Write;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::Orchestrator;
use crate::model::NewFile;
use crate::stages::ArtifactSink;
use crate::store::{ArtefactError, Run};

struct RunArtifactSink {
    orchestrator: Arc<Orchestrator>,
    run: Run,
}

impl Orchestrator {
    /// Returns the sink in which the tasks of `run` store their files.
    pub fn artifact_sink(self: &Arc<Self>, run: &Run) -> Box<dyn ArtifactSink> {
        Box::new(RunArtifactSink {
            orchestrator: self.clone(),
            run: run.clone(),
        })
    }
}

impl RunArtifactSink {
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

impl ArtifactSink for RunArtifactSink {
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
