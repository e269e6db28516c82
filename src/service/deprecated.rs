//! Names and signatures of earlier releases, kept so that programs written against them compile.

#![allow(deprecated)]

use super::scope::{Approval, EntryItem, ScopeSummary};
use super::{Caller, Result, Service, audit};
use crate::model::{OrgId, ProjectId, Role};
use crate::store::{EntryState, Tx};

impl Service {
    #[deprecated(note = "use `begin_read_as`")]
    pub async fn read_as(&self, caller: &Caller) -> Result<Tx> {
        self.begin_read_as(caller).await.map(Tx::from)
    }

    #[deprecated(note = "renamed to `decide_approval`")]
    pub async fn settle_approval(
        &self,
        caller: &Caller,
        approval: &Approval,
        state: EntryState,
    ) -> Result<ScopeSummary> {
        self.decide_approval(caller, approval, state).await
    }

    #[deprecated(note = "use `set_role`")]
    pub async fn set_member(&self, org_id: &str, name: &str, role: Option<Role>) -> Result<()> {
        self.set_role(&OrgId::new(org_id), name, role).await
    }

    #[deprecated(note = "use `limits_of`")]
    pub async fn org_limits(&self, org_id: &str) -> Result<(Option<u32>, Vec<EntryItem>)> {
        self.limits_of(&OrgId::new(org_id)).await
    }

    #[deprecated(note = "each method that changes something now writes its own audit row")]
    pub async fn note(&self, project_id: &str, action: &str, detail: &str) {
        let project_id = ProjectId::new(project_id);
        self.orchestrator.sync_project(&project_id).await;
        let row = audit::row(&self.operator(), Some(&project_id), action, None, detail);
        self.auditor.record(row).await.wait().await;
    }
}

#[deprecated(note = "renamed to `ToolResult`")]
pub type Answer = super::ToolResult;
