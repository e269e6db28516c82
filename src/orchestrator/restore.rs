//! Makes an older version current. This is refused while the project has an active run.

use serde::{Deserialize, Serialize};

use super::{Orchestrator, StartError, project_policy};
use crate::graph::{self, Edit};
use crate::store::{Document, Owner, Project, Result, Version};

/// Tells readers that a restore is in progress. It is committed before the restore begins, and
/// removed when the restore ends.
#[derive(Debug, Serialize, Deserialize)]
pub struct RestoreMarker {
    pub since: jiff::Timestamp,
}

impl Document for RestoreMarker {
    const KIND: &'static str = "activation";
}

impl Orchestrator {
    /// Restores the version `older`, and returns the number of the new current version.
    pub async fn restore(
        &self,
        project: &Project,
        older: &Version,
        by: &str,
    ) -> std::result::Result<i64, StartError> {
        let owner = Owner::from(project);
        let (mut tx, _) = self.store.lock_project(project.id()).await?;
        tx.put_document(
            &owner,
            "",
            &RestoreMarker {
                since: crate::model::now(),
            },
        )
        .await?;
        tx.commit_without_audit().await?;

        let (mut tx, mut project) = self.store.lock_project(project.id()).await?;
        tx.remove_document::<RestoreMarker>(&owner, "").await?;
        let active = tx
            .active_runs(project.id())
            .await?
            .pop()
            .map(|run| format!("{} is {}", run.id, run.state));
        let trimmed = tx
            .version(project.id(), older.id())
            .await?
            .is_none()
            .then(|| "that version has just been cleared".to_owned());
        if let Some(why) = active.or(trimmed) {
            tx.commit_without_audit().await?;
            return Err(StartError::Busy(why));
        }
        let rules = project_policy(&mut tx, &self.config, &project, None)
            .await?
            .rules;
        let mut edit = Edit {
            tx: &mut tx,
            project: &mut project,
            run: None,
            routable: &self.config.routable_nets,
        };
        graph::restore(&mut edit, older, by).await?;
        // The scope is not part of a version.
        graph::reseed(&mut edit, &rules).await?;
        tx.commit().await?;
        Ok(project.version)
    }

    /// Removes the markers of restores whose process was killed. A live restore holds the project's
    /// lock until it has removed its own marker.
    pub(super) async fn clear_restore_markers(&self) -> Result<()> {
        let markers = self
            .store
            .begin_read()
            .await?
            .all_documents::<RestoreMarker>()
            .await?;
        for (project_id, _) in markers.iter().filter(|(_, marker)| {
            jiff::Timestamp::now()
                .duration_since(marker.since)
                .as_secs()
                >= 2
        }) {
            let (mut tx, project) = self.store.lock_project(project_id).await?;
            tx.remove_document::<RestoreMarker>(&Owner::from(&project), "")
                .await?;
            tx.commit().await?;
        }
        Ok(())
    }
}
