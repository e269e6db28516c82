//! Deletes expired data: old audit rows, and the drafts of imports whose process was killed.

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Service;
use crate::model::RunId;
use crate::model::now;
use crate::store::{self, Document, Project, WriteTx};

/// Marks an import as in progress. The document has the same name as the import's draft.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct ImportMarker {
    pub(super) alive_at: Timestamp,
}

impl Document for ImportMarker {
    const KIND: &'static str = "importing";
}

impl ImportMarker {
    /// Returns whether the import has made progress in the last ten minutes.
    pub(super) fn is_alive(&self) -> bool {
        now() < self.alive_at + SignedDuration::from_mins(10)
    }

    /// Deletes an import's draft and its marker.
    pub(super) async fn clear(
        tx: &mut WriteTx,
        project: &Project,
        draft: &RunId,
    ) -> store::Result<()> {
        tx.clear_draft(draft).await?;
        tx.remove_document::<Self>(&project.into(), draft.as_str())
            .await?;
        Ok(())
    }
}

impl Service {
    /// Starts a server's background work: supervising runs, schedules, alerts and files, and
    /// deleting expired data once an hour.
    pub(crate) fn supervise(self: &Arc<Self>) {
        self.orchestrator.supervise();
        let service = Arc::downgrade(self);
        tokio::spawn(async move {
            while let Some(service) = service.upgrade() {
                if let Err(error) = service.clear_expired().await {
                    tracing::debug!(%error, "what has expired is cleared later");
                }
                drop(service);
                tokio::time::sleep(Duration::from_secs(3600)).await;
            }
        });
    }

    /// Deletes expired data. It takes the write lock only if there is something to delete.
    pub(crate) async fn clear_expired(&self) -> store::Result<()> {
        let imports = self
            .store()
            .begin_read()
            .await?
            .all_documents::<ImportMarker>()
            .await?;
        for (project_id, _) in imports.iter().filter(|(_, import)| !import.is_alive()) {
            let (mut tx, project) = self.store().lock_project(project_id).await?;
            for (draft, import) in tx.documents::<ImportMarker>(&(&project).into()).await? {
                if !import.is_alive() {
                    ImportMarker::clear(&mut tx, &project, &RunId::new(draft)).await?;
                }
            }
            tx.commit_without_audit().await?;
        }
        let oldest =
            now() - SignedDuration::from_hours(24 * i64::from(self.config().audit_days.get()));
        let orgs = self.store().begin_read().await?.orgs().await?;
        for org_id in orgs {
            if self
                .store()
                .begin_read()
                .await?
                .has_audit_before(&org_id, oldest)
                .await?
            {
                let mut tx = self.store().begin_write().await?;
                tx.remove_audit_before(&org_id, oldest).await?;
                tx.commit_without_audit().await?;
            }
        }
        Ok(())
    }
}
