//! Changes that only the operator may make. No MCP tool exposes them with the operator's authority.

use serde_json::Value;

use super::scope::{self, EntryItem, ScopeChange};
use super::{Caller, Code, Error, Result, Service, audit};
use crate::credentials::EncryptedSession;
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

    /// Changes any settings, including the operator-only ones. `null` resets one to its default.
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

    /// Applies a scope change, and approves all of it.
    pub async fn change_scope(&self, project: &Project, change: &ScopeChange) -> Result<()> {
        let (store, id) = (self.store(), project.id());
        let (mut tx, mut project) = if change.narrows() {
            store.lock_to_narrow(id).await?
        } else {
            store.lock_project(id).await?
        };
        let mut to_approve: Vec<ScopeRequest> = change
            .request(&mut tx, self.config(), &mut project, OPERATOR)
            .await?
            .into_iter()
            .map(|row| row.request)
            .collect();
        // Approve every added entry, even one that a domain proof has approved already, so that it
        // no longer depends on the proof.
        to_approve.retain(|request| !matches!(request, ScopeRequest::Include(_)));
        to_approve.extend(change.add.iter().cloned().map(ScopeRequest::Include));
        scope::decide(
            &mut tx,
            self.config(),
            &mut project,
            &to_approve,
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
                &space_separated(entries),
            )])
            .await?;
        }
        tx.commit().await?;
        self.orchestrator.sync_project(project.id()).await;
        Ok(())
    }

    /// Approves or rejects `requests`, or all pending requests if it is `None`. Returns the
    /// requests that were decided.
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
            &space_separated(&requests),
        )
        .await?;
        Ok(requests)
    }

    /// Adds and lifts exclusions that apply to every project of the organisation.
    pub async fn change_org_exclusions(&self, exclude: &[Entry], lift: &[Entry]) -> Result<()> {
        let mut tx = self.store().write_to_narrow(self.org_id()).await?;
        apply_org_exclusions(&mut tx, &self.operator(), exclude, lift).await?;
        self.commit_audited(
            tx,
            None,
            if lift.is_empty() {
                "org exclude"
            } else {
                "org lift"
            },
            &space_separated(&[exclude, lift].concat()),
        )
        .await?;
        Ok(())
    }

    /// Sets the organisation's limit in requests a second, or removes it with `None`.
    pub async fn set_org_ceiling(&self, rate: Option<u32>) -> Result<()> {
        let mut tx = self.store().write_to_narrow(self.org_id()).await?;
        tx.set_org_ceiling(self.org_id(), rate).await?;
        self.commit_audited(tx, None, "org max-rate", &Value::from(rate).to_string())
            .await?;
        Ok(())
    }

    /// Encrypts and stores a cookie or header for authenticated scans.
    pub async fn put_session(
        &self,
        project: &Project,
        name: &str,
        header: &str,
        value: &str,
        hosts: Vec<Entry>,
    ) -> Result<()> {
        let sealed = EncryptedSession::encrypt(self.config(), project, header, value, hosts)?;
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
            .remove_document::<EncryptedSession>(&Owner::from(&project), name)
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

    /// Returns an organisation's rate limit and exclusions.
    pub async fn limits_of(&self, org_id: &OrgId) -> Result<(Option<u32>, Vec<EntryItem>)> {
        let mut tx = self.store().begin_read().await?;
        let exclusions = tx.scope_rows(&Owner::of_org(org_id)).await?;
        Ok((
            tx.org_ceiling(org_id).await?,
            exclusions.iter().map(EntryItem::from).collect(),
        ))
    }

    /// Validates the name and the settings, and creates the project in `tx`.
    pub(super) async fn new_project(
        &self,
        tx: &mut WriteTx,
        org_id: &OrgId,
        name: &str,
        settings: Overrides,
    ) -> Result<Project> {
        let name = name.trim();
        let is_valid_name = name
            .chars()
            .all(|c| c.is_alphanumeric() || "._- ".contains(c))
            && name.starts_with(char::is_alphanumeric);
        if !is_valid_name || name.chars().count() > 64 || name.starts_with("prj_") {
            return Err(Error::invalid(
                "a project's name is up to 64 letters, digits, spaces, `.`, `_` and `-`, and \
                 begins with a letter or digit",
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

    /// Validates and saves a project's settings, and bumps the policy revision so that its gate
    /// reloads them.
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

    /// Commits an operator's change together with its audit row. Any run of the project in this
    /// process then picks the change up.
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

    /// Runs a change that opens its own transaction, and adds the operator's audit row to that
    /// transaction.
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
pub(super) async fn apply_org_exclusions(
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

fn space_separated(items: &[impl ToString]) -> String {
    items
        .iter()
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(" ")
}

const OPERATOR: &str = "operator";
