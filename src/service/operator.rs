//! What only the operator may do. No MCP tool leads here.

use serde_json::Value;

use super::scope::{self, EntryItem, ScopeChange};
use super::{Caller, Code, Error, Result, Service, audit};
use crate::credentials::SealedSession;
use crate::model::OrgId;
use crate::model::ProjectId;
use crate::model::text::quoted;
use crate::orchestrator::providers;
use crate::scope::Entry;
use crate::settings::{Overrides, Settings};
use crate::stages::Context;
use crate::store::{ChangeAudit, EntryState, Owner, Project, ScopeRequest, ScopeRow, WriteTx};

impl Service {
    pub async fn create_project(&self, name: &str, settings: Overrides) -> Result<Project> {
        let mut tx = self.store().begin_write().await?;
        let project = self
            .new_project(&mut tx, self.org_id(), name, settings)
            .await?;
        self.commit_audited(tx, Some(project.id()), "project create", name)
            .await?;
        Ok(project)
    }

    /// Sets any setting. `null` puts one back to its default.
    pub async fn set_settings(&self, project: &Project, changes: Overrides) -> Result<()> {
        let (mut tx, mut project) = self.store().lock_to_narrow(project.id()).await?;
        providers::remember(&mut tx, &project, &changes).await?;
        let names = changes.keys().cloned().collect::<Vec<_>>().join(" ");
        project.settings.extend(changes);
        self.save_settings(&mut tx, &mut project).await?;
        self.commit_audited(tx, Some(project.id()), "project set", &names)
            .await?;
        Ok(())
    }

    /// Makes a change, and approves all of it.
    pub async fn change_scope(&self, project: &Project, change: &ScopeChange) -> Result<()> {
        let (store, id) = (self.store(), project.id());
        let (mut tx, mut project) = if change.narrows() {
            store.lock_to_narrow(id).await?
        } else {
            store.lock_project(id).await?
        };
        let mut waiting: Vec<ScopeRequest> = change
            .request(&mut tx, self.config(), &mut project, OPERATOR)
            .await?
            .into_iter()
            .map(|row| row.request)
            .collect();
        // The operator's word lifts an entry that a proof approved to one that was typed.
        waiting.retain(|request| !matches!(request, ScopeRequest::Include(_)));
        waiting.extend(change.add.iter().cloned().map(ScopeRequest::Include));
        scope::decide(
            &mut tx,
            self.config(),
            &mut project,
            &waiting,
            EntryState::Approved,
            OPERATOR,
        )
        .await?;
        let parts = [
            ("add", &change.add),
            ("remove", &change.remove),
            ("exclude", &change.exclude),
            ("lift", &change.lift),
        ];
        for (action, entries) in parts.into_iter().filter(|(_, entries)| !entries.is_empty()) {
            let action = format!("scope {action}");
            tx.audit(&[audit::row(
                &self.operator(),
                Some(project.id()),
                &action,
                None,
                &joined(entries),
            )])
            .await?;
        }
        tx.commit().await?;
        self.orchestrator.sync_project(project.id()).await;
        Ok(())
    }

    /// Approves or rejects these requests, or with `None` all that are pending. Gives those decided.
    pub async fn decide_scope(
        &self,
        project: &Project,
        requests: Option<Vec<ScopeRequest>>,
        state: EntryState,
    ) -> Result<Vec<ScopeRequest>> {
        let (mut tx, mut project) = self.store().lock_to_narrow(project.id()).await?;
        let pending = tx
            .scope_rows(&Owner::from(&project))
            .await?
            .into_iter()
            .filter(|row| row.state == EntryState::Pending);
        let requests = requests.unwrap_or_else(|| pending.map(|row| row.request).collect());
        scope::decide(
            &mut tx,
            self.config(),
            &mut project,
            &requests,
            state,
            OPERATOR,
        )
        .await?;
        self.commit_audited(
            tx,
            Some(project.id()),
            &format!("scope {state}"),
            &joined(&requests),
        )
        .await?;
        Ok(requests)
    }

    /// Adds and lifts exclusions that bind every project.
    pub async fn change_org_exclusions(&self, exclude: &[Entry], lift: &[Entry]) -> Result<()> {
        let mut tx = self.store().write_to_narrow(self.org_id()).await?;
        org_exclusions(&mut tx, &self.operator(), exclude, lift).await?;
        self.commit_audited(
            tx,
            None,
            if lift.is_empty() {
                "org exclude"
            } else {
                "org lift"
            },
            &joined(&[exclude, lift].concat()),
        )
        .await?;
        Ok(())
    }

    pub async fn set_org_ceiling(&self, rate: Option<u32>) -> Result<()> {
        let mut tx = self.store().write_to_narrow(self.org_id()).await?;
        tx.set_org_ceiling(self.org_id(), rate).await?;
        self.commit_audited(tx, None, "org max-rate", &Value::from(rate).to_string())
            .await?;
        Ok(())
    }

    /// Stores a cookie or header for signed-in scans, encrypted.
    pub async fn put_session(
        &self,
        project: &Project,
        name: &str,
        header: &str,
        value: &str,
        hosts: Vec<Entry>,
    ) -> Result<()> {
        let sealed = SealedSession::seal(self.config(), project, header, value, hosts)?;
        let (mut tx, project) = self.store().lock_project(project.id()).await?;
        tx.put_document(&Owner::from(&project), name, &sealed)
            .await?;
        tx.bump_policy_revision(project.org_id(), Some(project.id()))
            .await?;
        self.commit_audited(tx, Some(project.id()), "session add", name)
            .await?;
        Ok(())
    }

    pub async fn remove_session(&self, project: &Project, name: &str) -> Result<()> {
        let (mut tx, project) = self.store().lock_to_narrow(project.id()).await?;
        if !tx
            .remove_document::<SealedSession>(&Owner::from(&project), name)
            .await?
        {
            return Err(Error::new(
                Code::NotFound,
                format!(
                    "there is no session {}; `vedette session list` gives the names",
                    quoted(name)
                ),
            ));
        }
        tx.bump_policy_revision(project.org_id(), Some(project.id()))
            .await?;
        self.commit_audited(tx, Some(project.id()), "session remove", name)
            .await?;
        Ok(())
    }

    /// The organisation's ceiling and exclusions.
    pub async fn limits_of(&self, org_id: &OrgId) -> Result<(Option<u32>, Vec<EntryItem>)> {
        let mut tx = self.store().begin_read().await?;
        let exclusions = tx.scope_rows(&Owner::of_org(org_id)).await?;
        Ok((
            tx.org_ceiling(org_id).await?,
            exclusions.iter().map(EntryItem::from).collect(),
        ))
    }

    pub(super) async fn new_project(
        &self,
        tx: &mut WriteTx,
        org_id: &OrgId,
        name: &str,
        settings: Overrides,
    ) -> Result<Project> {
        let name = name.trim();
        let plain = name
            .chars()
            .all(|c| c.is_alphanumeric() || "._- ".contains(c))
            && name.starts_with(char::is_alphanumeric);
        if !plain || name.chars().count() > 64 || name.starts_with("prj_") {
            return Err(Error::invalid(
                "a project's name is up to 64 letters, digits, spaces, `.`, `_` and `-`, and begins with a letter or digit",
            ));
        }
        let mut project = Project {
            settings,
            ..Project::new(org_id.as_str(), name)
        };
        if !tx.create_project(&project).await? {
            return Err(Error::new(
                Code::Conflict,
                format!(
                    "a project {} exists already; use it, or choose another name",
                    quoted(name)
                ),
            ));
        }
        self.save_settings(tx, &mut project).await?;
        Ok(project)
    }

    /// Checks a project's settings and saves them, for its gate to read again.
    pub(super) async fn save_settings(
        &self,
        tx: &mut WriteTx,
        project: &mut Project,
    ) -> Result<()> {
        project.settings.retain(|_, value| !value.is_null());
        Context::check(
            &Settings::layered(&[&self.config().defaults, &project.settings])?,
            self.config(),
        )?;
        tx.save_project(project).await?;
        Ok(tx
            .bump_policy_revision(project.org_id(), Some(project.id()))
            .await?)
    }

    /// Commits a change of the operator's with its audit row, and has a run of this process act on it.
    pub(super) async fn commit_audited(
        &self,
        mut tx: WriteTx,
        project_id: Option<&ProjectId>,
        action: &str,
        detail: &str,
    ) -> Result<()> {
        tx.audit(&[audit::row(
            &self.operator(),
            project_id,
            action,
            None,
            detail,
        )])
        .await?;
        tx.commit().await?;
        if let Some(project_id) = project_id {
            self.orchestrator.sync_project(project_id).await;
        }
        Ok(())
    }

    /// Makes a change as the operator, through code that opens its own transaction. That one gets the audit row.
    pub(crate) async fn audited<T>(
        &self,
        project_id: Option<&ProjectId>,
        action: &str,
        detail: &str,
        change: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let audit = ChangeAudit::new(Some(audit::row(
            &self.operator(),
            project_id,
            action,
            None,
            detail,
        )));
        let done = audit.clone().around(change).await?;
        if let Some(row) = audit.unstored() {
            self.auditor.record(row).await.wait().await;
        }
        Ok(done)
    }
}

/// Adds and lifts exclusions of the caller's organisation.
pub(super) async fn org_exclusions(
    tx: &mut WriteTx,
    caller: &Caller,
    exclude: &[Entry],
    lift: &[Entry],
) -> Result<()> {
    let owner = Owner::of_org(caller.org_id());
    let known = tx.scope_rows(&owner).await?;
    let lifted: Vec<ScopeRequest> = lift.iter().cloned().map(ScopeRequest::Exclude).collect();
    if let Some(entry) = lift.iter().find(|entry| {
        known
            .iter()
            .all(|row| row.request != ScopeRequest::Exclude((*entry).clone()))
    }) {
        return Err(Error::new(
            Code::NotFound,
            format!(
                "`{entry}` is not an exclusion of the organisation; `vedette org show` lists them"
            ),
        ));
    }
    let row = |entry: &Entry| ScopeRow {
        request: ScopeRequest::Exclude(entry.clone()),
        state: EntryState::Approved,
        requested_by: caller.name.clone(),
        decided_by: caller.name.clone(),
    };
    Ok(tx
        .change_scope(
            &owner,
            &exclude.iter().map(row).collect::<Vec<_>>(),
            &lifted,
        )
        .await?)
}

fn joined(items: &[impl ToString]) -> String {
    items
        .iter()
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(" ")
}

const OPERATOR: &str = "operator";
