//! Changes a project's scope. A change that narrows it takes effect at once. A change that widens
//! it stays pending until the operator approves it.

use std::collections::{HashMap, HashSet};

use schemars::JsonSchema;
use serde::Serialize;

use super::page::{PAGE_BUDGET, json_size, take_within};
use super::{Caller, Code, Error, Result, Service};
use crate::graph::{self, Edit};
use crate::model::text::shell_word;
use crate::orchestrator::project_policy;
use crate::scope::{Entry, Rules, list, overlap};
use crate::service::NextStep;
use crate::settings::{Config, Settings};
use crate::store::{
    DEFAULT_ORG, EntryState, Owner, Project, ReadTx, ScopeRequest, ScopeRow, WriteTx,
};

/// A requested change to a project's scope.
#[derive(Clone, Debug, Default)]
pub struct ScopeChange {
    pub add: Vec<Entry>,
    pub remove: Vec<Entry>,
    pub exclude: Vec<Entry>,
    /// The exclusions to end.
    pub lift: Vec<Entry>,
    pub max_rate: Option<u32>,
}

/// The requests that a call left pending, which an MCP client can ask its user to approve.
#[derive(Clone, Debug)]
pub struct Approval {
    pub project: Project,
    pub requests: Vec<ScopeRequest>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct EntryItem {
    pub entry: String,
    /// The kind of an entry, or `exclusion`, `lift` or `max_rate`.
    #[serde(rename = "type")]
    pub kind: &'static str,
    pub state: EntryState,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub decided_by: String,
    /// The exclusion that leaves nothing of this entry to scan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cancelled_by: Option<String>,
    /// For a rejected entry, the approved one through which it is scanned all the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub covered_by: Option<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct ScopeSummary {
    pub project: String,
    pub id: String,
    /// What waits for the operator comes first. get_project lists all.
    pub entries: Vec<EntryItem>,
    pub approved: usize,
    pub pending: usize,
    pub exclusions: usize,
    pub max_rate: Option<u32>,
    /// For the operator to run. It is not for an agent to run.
    pub approve_command: Option<String>,
    /// Tell the user these: lines that were taken for titles, and entries that another overrides.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    pub next: &'static str,
}

impl ScopeChange {
    /// Returns whether the change may restrict what a running scan sends.
    pub(super) fn narrows(&self) -> bool {
        !self.remove.is_empty() || !self.exclude.is_empty() || self.max_rate.is_some()
    }

    /// Validates the entries to add, and returns every request that could widen the scope.
    pub(super) fn widening(&self) -> Result<Vec<ScopeRequest>> {
        self.add.iter().try_for_each(Entry::check_includable)?;
        let requests = self
            .add
            .iter()
            .cloned()
            .map(ScopeRequest::Include)
            .chain(self.lift.iter().cloned().map(ScopeRequest::Lift));
        Ok(requests
            .chain(self.max_rate.map(ScopeRequest::MaxRate))
            .collect())
    }

    /// Applies the parts that narrow the scope, and stores the rest as pending. Returns the rows of
    /// this change that are not approved.
    pub(super) async fn request(
        &self,
        tx: &mut WriteTx,
        config: &Config,
        project: &mut Project,
        by: &str,
    ) -> Result<Vec<ScopeRow>> {
        let owner = Owner::from(&*project);
        let mut rows: HashMap<ScopeRequest, ScopeRow> = tx
            .scope_rows(&owner)
            .await?
            .into_iter()
            .map(|row| (row.request.clone(), row))
            .collect();
        let row = |request, state, decided_by: &str| ScopeRow {
            request,
            state,
            requested_by: by.to_owned(),
            decided_by: decided_by.to_owned(),
        };
        let (mut put, mut remove, mut unapproved) = (Vec::new(), Vec::new(), Vec::new());
        for entry in &self.remove {
            let request = ScopeRequest::Include(entry.clone());
            match rows.get(&request).map(|row| row.state) {
                None => {
                    return Err(Error::new(
                        Code::NotFound,
                        format!(
                            "`{entry}` is not an entry of this scope; to keep a part of one out, \
                             exclude it"
                        ),
                    ));
                }
                // A rejected entry stays. Otherwise removing it and adding it again would undo the
                // rejection.
                Some(EntryState::Rejected) => {}
                Some(_) => remove.extend(rows.remove(&request).map(|row| row.request)),
            }
        }
        for entry in &self.exclude {
            remove.extend(
                rows.remove(&ScopeRequest::Lift(entry.clone()))
                    .map(|row| row.request),
            );
            put.push(row(
                ScopeRequest::Exclude(entry.clone()),
                EntryState::Approved,
                by,
            ));
        }
        let ceiling = Settings::layered(&[&config.defaults, &project.settings])?.max_rate;
        for request in self.widening()? {
            match &request {
                ScopeRequest::MaxRate(rate) if ceiling.is_none_or(|ceiling| *rate <= ceiling) => {
                    project.settings.insert("max_rate".into(), (*rate).into());
                    continue;
                }
                ScopeRequest::Lift(entry)
                    if !rows.contains_key(&ScopeRequest::Exclude(entry.clone())) =>
                {
                    return Err(Error::new(
                        Code::NotFound,
                        format!("`{entry}` is not an exclusion of this project"),
                    )
                    .then(NextStep::SHOW_PROJECT));
                }
                _ => {}
            }
            let current = match rows.get(&request) {
                Some(existing) => existing.clone(),
                None => {
                    let pending = row(request, EntryState::Pending, "");
                    put.push(pending.clone());
                    pending
                }
            };
            if current.state != EntryState::Approved {
                unapproved.push(current);
            }
        }
        // Exclusions are counted separately, so that a full scope can still be narrowed.
        rows.extend(put.iter().map(|row| (row.request.clone(), row.clone())));
        let exclusions = rows
            .keys()
            .filter(|request| matches!(request, ScopeRequest::Exclude(_)))
            .count();
        if exclusions.max(rows.len() - exclusions) > list::MAX_ENTRIES {
            return Err(Error::invalid(format!(
                "a project has at most {} entries, and as many exclusions; use wildcards and \
                 ranges",
                list::MAX_ENTRIES
            )));
        }
        tx.save_project(project).await?;
        tx.change_scope(&owner, &put, &remove).await?;
        reseed(tx, config, project).await?;
        Ok(unapproved)
    }
}

/// Approves or rejects existing requests. Call it only for a decision of the operator, or for a
/// domain proof.
pub(super) async fn decide(
    tx: &mut WriteTx,
    config: &Config,
    project: &mut Project,
    requests: &[ScopeRequest],
    state: EntryState,
    by: &str,
) -> Result<()> {
    let owner = Owner::from(&*project);
    let mut rows: HashMap<ScopeRequest, ScopeRow> = tx
        .scope_rows(&owner)
        .await?
        .into_iter()
        .map(|row| (row.request.clone(), row))
        .collect();
    let (mut put, mut remove) = (Vec::new(), Vec::new());
    for request in requests {
        let unknown = || {
            Error::new(
                Code::NotFound,
                format!(
                    "`{request}` has not been asked for in this project; `vedette scope list` \
                     shows what has"
                ),
            )
        };
        let row = rows.remove(request).ok_or_else(unknown)?;
        match (request, state) {
            (ScopeRequest::Exclude(_), _) => {
                return Err(Error::invalid(
                    "an exclusion needs no decision; end one with `vedette scope lift`",
                ));
            }
            (ScopeRequest::Lift(entry), EntryState::Approved) => {
                remove.extend([request.clone(), ScopeRequest::Exclude(entry.clone())])
            }
            (ScopeRequest::MaxRate(rate), EntryState::Approved) => {
                project.settings.insert("max_rate".into(), (*rate).into());
                remove.push(request.clone());
            }
            _ => put.push(ScopeRow {
                state,
                decided_by: by.to_owned(),
                ..row
            }),
        }
    }
    tx.save_project(project).await?;
    tx.change_scope(&owner, &put, &remove).await?;
    reseed(tx, config, project).await
}

/// Summarises a project's scope, with the command that approves whatever is pending.
pub(super) async fn summarise(
    tx: &mut ReadTx,
    config: &Config,
    caller: &Caller,
    project: &Project,
) -> Result<ScopeSummary> {
    let rows = rows(tx, project).await?;
    let pending: Vec<&ScopeRow> = rows
        .iter()
        .filter(|row| row.state == EntryState::Pending)
        .collect();
    let count = |is_counted: fn(&ScopeRequest) -> bool| {
        rows.iter()
            .filter(|row| row.state == EntryState::Approved && is_counted(&row.request))
            .count()
    };
    let approved = count(|request| matches!(request, ScopeRequest::Include(_)));
    let mut arguments = pending
        .iter()
        .map(|row| shell_word(&row.request.to_string()))
        .collect::<Vec<_>>()
        .join(" ");
    if arguments.len() > MAX_COMMAND_BYTES {
        "--all".clone_into(&mut arguments);
    }
    let home = std::env::var("VEDETTE_HOME")
        .ok()
        .filter(|_| caller.token.is_none());
    let home = home
        .map(|home| format!("VEDETTE_HOME={} ", shell_word(&home)))
        .unwrap_or_default();
    let org = if project.org_id == DEFAULT_ORG {
        String::new()
    } else {
        format!(" --org {}", project.org_id)
    };
    let policy = project_policy(tx, config, project, None).await?;
    let items = items(&rows, &policy.rules);
    let warnings = take_within(
        items.iter().filter_map(EntryItem::warning),
        MAX_WARNINGS_BYTES,
    );
    Ok(ScopeSummary {
        project: project.name.clone(),
        id: project.id.clone(),
        entries: take_within(
            items,
            PAGE_BUDGET - MAX_COMMAND_BYTES - 1000 - json_size(&warnings),
        ),
        warnings,
        approved,
        pending: pending.len(),
        exclusions: count(|request| matches!(request, ScopeRequest::Exclude(_))),
        max_rate: policy.settings.max_rate,
        approve_command: (!pending.is_empty()).then(|| {
            format!(
                "{home}vedette{org} scope approve {} {arguments}",
                shell_word(&project.name)
            )
        }),
        next: match (pending.len(), approved) {
            (0, 0) => {
                "Nothing is approved. Add what the user is authorised to assess with update_scope."
            }
            (0, _) => "Nothing is pending. Call start_recon.",
            _ => {
                "Pending entries are not scanned. Show approve_command to the user, for the \
                 operator to run; do not run it yourself."
            }
        },
    })
}

/// Returns the scope rows of a project and of its organisation, with the pending ones first.
pub(super) async fn rows(tx: &mut ReadTx, project: &Project) -> Result<Vec<ScopeRow>> {
    let mut rows = tx.scope_rows(&project.into()).await?;
    let org_rows = tx.scope_rows(&Owner::of_org(project.org_id())).await?;
    rows.extend(org_rows.into_iter().map(|row| ScopeRow {
        decided_by: "organisation".to_owned(),
        ..row
    }));
    rows.sort_by_key(|row| (row.state, matches!(row.request, ScopeRequest::Exclude(_))));
    Ok(rows)
}

/// Converts rows for display, and notes for each the entry that overrides it.
pub(super) fn items(rows: &[ScopeRow], rules: &Rules) -> Vec<EntryItem> {
    let item = |row: &ScopeRow| match (&row.request, row.state) {
        (ScopeRequest::Include(entry), EntryState::Rejected) => EntryItem {
            covered_by: overlap::covered_by(entry, rules).map(Entry::to_string),
            ..row.into()
        },
        (ScopeRequest::Include(entry), _) => EntryItem {
            cancelled_by: overlap::cancelled_by(entry, rules).map(Entry::to_string),
            ..row.into()
        },
        _ => row.into(),
    };
    rows.iter().map(item).collect()
}

impl EntryItem {
    /// Returns a warning if another entry overrides this one.
    pub(crate) fn warning(&self) -> Option<String> {
        let entry = &self.entry;
        if let Some(by) = &self.cancelled_by {
            return Some(format!(
                "`{entry}` is not scanned, since `{by}` is excluded"
            ));
        }
        let by = self.covered_by.as_ref()?;
        Some(format!(
            "`{entry}` is rejected but still scanned, since `{by}` is approved; exclude it to \
             keep it out"
        ))
    }
}

impl Service {
    /// Returns the entries that another entry would override if this change were approved.
    pub(crate) async fn overridden_entries(
        &self,
        project: &Project,
        change: &ScopeChange,
    ) -> Result<Vec<EntryItem>> {
        let mut tx = self.store().begin_read().await?;
        let mut rows = rows(&mut tx, project).await?;
        let mut rules = project_policy(&mut tx, self.config(), project, None)
            .await?
            .rules;
        rules.exclusions.extend(change.exclude.iter().cloned());
        let added: HashSet<ScopeRequest> = change
            .add
            .iter()
            .cloned()
            .map(ScopeRequest::Include)
            .collect();
        rows.retain(|row| !added.contains(&row.request));
        rows.extend(change.add.iter().map(|entry| ScopeRow {
            request: ScopeRequest::Include(entry.clone()),
            state: EntryState::Approved,
            requested_by: String::new(),
            decided_by: String::new(),
        }));
        Ok(items(&rows, &rules)
            .into_iter()
            .filter(|item| item.warning().is_some())
            .collect())
    }

    /// Records the decision of an MCP client's user on pending requests. The interface that calls
    /// this must have checked [`Caller::may_approve`].
    pub async fn decide_approval(
        &self,
        caller: &Caller,
        approval: &Approval,
        state: EntryState,
    ) -> Result<ScopeSummary> {
        let (mut tx, mut project) = self.store().lock_project(approval.project.id()).await?;
        // The operator may have decided some requests meanwhile, and those decisions stand.
        let pending = tx
            .scope_rows(&Owner::from(&project))
            .await?
            .into_iter()
            .filter(|row| row.state == EntryState::Pending);
        let requests: Vec<ScopeRequest> = pending
            .map(|row| row.request)
            .filter(|request| approval.requests.contains(request))
            .collect();
        decide(
            &mut tx,
            self.config(),
            &mut project,
            &requests,
            state,
            &format!("user of {}", caller.name),
        )
        .await?;
        let summary = summarise(&mut tx, self.config(), caller, &project).await?;
        let detail = requests
            .iter()
            .map(ScopeRequest::to_string)
            .collect::<Vec<_>>()
            .join(" ");
        tx.audit(&[super::audit::row(
            caller,
            Some(project.id()),
            &format!("elicitation {state}"),
            None,
            &detail,
        )])
        .await?;
        tx.commit().await?;
        self.orchestrator.sync_project(project.id()).await;
        Ok(summary)
    }
}

impl From<&ScopeRow> for EntryItem {
    fn from(row: &ScopeRow) -> Self {
        let (entry, kind) = match &row.request {
            ScopeRequest::Include(entry) => (entry.to_string(), entry.kind()),
            ScopeRequest::Exclude(entry) => (entry.to_string(), "exclusion"),
            ScopeRequest::Lift(_) => (row.request.to_string(), "lift"),
            ScopeRequest::MaxRate(_) => (row.request.to_string(), "max_rate"),
        };
        Self {
            entry,
            kind,
            state: row.state,
            decided_by: row.decided_by.clone(),
            cancelled_by: None,
            covered_by: None,
        }
    }
}

/// Updates the graph's seed assets to match the project's current scope.
pub(super) async fn reseed(tx: &mut WriteTx, config: &Config, project: &mut Project) -> Result<()> {
    let rules = project_policy(tx, config, project, None).await?.rules;
    Ok(graph::reseed(
        &mut Edit {
            tx,
            project,
            run: None,
            routable: &config.routable_nets,
        },
        &rules,
    )
    .await?)
}

/// The longest list of entries that `approve_command` spells out before it uses `--all`.
const MAX_COMMAND_BYTES: usize = 2000;
/// The most JSON that the warnings of one summary may take.
const MAX_WARNINGS_BYTES: usize = 1500;

#[deprecated(note = "renamed to `ScopeSummary`")]
pub type ScopeAnswer = ScopeSummary;
