//! Queries for the operator's commands that no tool offers. They read only the operator's own
//! organisation, except for the lists of organisations and users.

use super::team::UserItem;
use super::{Result, Service};
use crate::credentials::EncryptedSession;
use crate::model::{OrgId, Role, RunId};
use crate::orchestrator::preset_tuning;
use crate::store::{AuditRow, FileRecord, Project, Run, ScopeRow, Token};

impl Service {
    pub(crate) async fn organisations(&self) -> Result<Vec<OrgId>> {
        Ok(self.store().begin_read().await?.orgs().await?)
    }

    /// Returns the name and the role of each member.
    pub(crate) async fn members(&self) -> Result<Vec<(String, Role)>> {
        Ok(self
            .store()
            .begin_read()
            .await?
            .members(self.org_id())
            .await?)
    }

    pub(crate) async fn users(&self) -> Result<Vec<UserItem>> {
        let users = self.store().begin_read().await?.users().await?;
        Ok(users.into_iter().map(UserItem::from).collect())
    }

    pub(crate) async fn tokens(&self) -> Result<Vec<Token>> {
        Ok(self
            .store()
            .begin_read()
            .await?
            .tokens(self.org_id())
            .await?)
    }

    /// Returns the newest rows of the audit log, including those that this process had yet to
    /// write.
    pub(crate) async fn audit_trail(&self, limit: u32) -> Result<Vec<AuditRow>> {
        self.auditor.flush().await;
        Ok(self
            .store()
            .begin_read()
            .await?
            .audit_trail(self.org_id(), limit)
            .await?)
    }

    /// Returns a project's sessions with their names. Their values stay encrypted.
    pub(crate) async fn sessions(
        &self,
        project: &Project,
    ) -> Result<Vec<(String, EncryptedSession)>> {
        Ok(self
            .store()
            .begin_read()
            .await?
            .documents(&project.into())
            .await?)
    }

    pub(crate) async fn scope_rows(&self, project: &Project) -> Result<Vec<ScopeRow>> {
        Ok(self
            .store()
            .begin_read()
            .await?
            .scope_rows(&project.into())
            .await?)
    }

    pub(crate) async fn file_of(&self, project: &Project, id: &str) -> Result<Option<FileRecord>> {
        let file = self.store().begin_read().await?.file(id).await?;
        Ok(file.filter(|file| file.project_id == project.id))
    }

    /// Fails unless a built-in or saved preset has this name.
    pub(crate) async fn check_preset_exists(&self, name: &str) -> Result<()> {
        let mut tx = self.store().begin_read().await?;
        preset_tuning(&mut tx, self.org_id(), name).await?;
        Ok(())
    }

    /// Returns the full run of a project that is running or paused.
    pub(crate) async fn active_full_run(&self, project: &Project) -> Result<Option<Run>> {
        let active = self
            .store()
            .begin_read()
            .await?
            .active_runs(project.id())
            .await?;
        Ok(active.into_iter().find(Run::is_full))
    }

    /// Returns a run unless it has ended. If no other process is driving it, this one takes it
    /// over.
    pub(crate) async fn follow_run(&self, project: &Project, id: &RunId) -> Result<Option<Run>> {
        let run = self
            .store()
            .begin_read()
            .await?
            .find_run(project.id(), id)
            .await?;
        let Some(run) = run.filter(|run| !run.state.has_ended()) else {
            return Ok(None);
        };
        self.orchestrator.adopt_runs(Some(project.id())).await?;
        Ok(Some(run))
    }
}
