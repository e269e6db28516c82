//! Clears what is kept only for a time: old audit rows, and the drafts of imports whose process was killed.

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Service;
use crate::model::RunId;
use crate::model::now;
use crate::store::{self, Document, Project, WriteTx};

/// Stands for the draft of an import that is under way. It is named after the draft.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Importing {
    pub(super) alive_at: Timestamp,
}

impl Document for Importing {
    const KIND: &'static str = "importing";
}

impl Importing {
    pub(super) fn is_alive(&self) -> bool {
        now() < self.alive_at + SignedDuration::from_mins(10)
    }

    pub(super) async fn clear(
        tx: &mut WriteTx,
        project: &Project,
        draft: &RunId,
    ) -> store::Result<()> {
        tx.clear_draft(draft).await?;
        tx.remove_document::<Self>(&project.into(), draft.as_str())
            .await
            .map(drop)
    }
}

impl Service {
    /// For a server: sees to the runs, schedules, alerts and files, and clears what has expired once an hour.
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

    /// It writes only if there is something to clear.
    pub(crate) async fn clear_expired(&self) -> store::Result<()> {
        let imports = self
            .store()
            .begin_read()
            .await?
            .all_documents::<Importing>()
            .await?;
        for (project_id, _) in imports.iter().filter(|(_, import)| !import.is_alive()) {
            let (mut tx, project) = self.store().lock_project(project_id).await?;
            for (draft, import) in tx.documents::<Importing>(&(&project).into()).await? {
                if !import.is_alive() {
                    Importing::clear(&mut tx, &project, &RunId::new(draft)).await?;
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
