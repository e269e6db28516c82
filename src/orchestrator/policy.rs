//! Builds the policy that a project's gate enforces, from the stored scope and settings.

use super::PolicyError;
use super::providers::{self, SwitchedOff};
use crate::credentials::decrypt_sessions;
use crate::feeds::Feeds;
use crate::net::{Policy, Session};
use crate::scope::{Grant, Rules};
use crate::settings::Tuning;
use crate::settings::{Config, Settings};
use crate::store::{EntryState, Owner, Project, ReadTx, ScopeRequest, ScopeRow};

/// Reads a project's scope and settings. If `tuning` is given, it replaces the project's tuning.
pub async fn project_policy(
    tx: &mut ReadTx,
    config: &Config,
    project: &Project,
    tuning: Option<&Tuning>,
) -> Result<Policy, PolicyError> {
    let own_tuning = project.tuning();
    let mut settings = Settings::resolve(
        &config.defaults,
        &project.operator_settings(),
        tuning.unwrap_or(&own_tuning),
    )?;
    SwitchedOff::new(config, &providers::switches(tx, project).await?)?.add_to(&mut settings);
    let ceilings = [
        settings.max_rate,
        tx.org_ceiling(project.org_id()).await?,
        settings.pace,
    ];
    settings.max_rate = ceilings.into_iter().flatten().min();

    let mut rules = Rules::default();
    rules.reachable_nets.clone_from(&settings.reachable_nets);
    rules.routable_nets.clone_from(&config.routable_nets);
    rules.self_hosted.clone_from(&settings.self_hosted);
    let mut rows = tx.scope_rows(&Owner::of_org(project.org_id())).await?;
    rows.extend(tx.scope_rows(&project.into()).await?);
    for row in rows
        .into_iter()
        .filter(|row| row.state == EntryState::Approved)
    {
        match row.request {
            ScopeRequest::Include(entry) => rules.approve(Grant {
                entry,
                by_operator: row.decided_by != ScopeRow::BY_PROOF,
            }),
            ScopeRequest::Exclude(entry) => rules.exclusions.push(entry),
            ScopeRequest::Lift(_) | ScopeRequest::MaxRate(_) => {}
        }
    }
    Ok(Policy {
        rules,
        settings,
        sessions: Vec::new(),
    })
}

/// Returns the project's policy with what only sending traffic needs: the decrypted sessions and
/// the refreshed CDN ranges.
pub(super) async fn gate_policy(
    tx: &mut ReadTx,
    config: &Config,
    project: &Project,
    tuning: &Tuning,
) -> Result<Policy, PolicyError> {
    let mut policy = project_policy(tx, config, project, Some(tuning)).await?;
    policy
        .rules
        .cdn
        .extend(&Feeds::open(&config.home).cdn_table());
    policy.sessions = sessions(tx, config, project).await?;
    Ok(policy)
}

/// Reads and decrypts the sessions of a project's authenticated scans.
pub(super) async fn sessions(
    tx: &mut ReadTx,
    config: &Config,
    project: &Project,
) -> Result<Vec<Session>, PolicyError> {
    let stored = tx.documents(&project.into()).await?;
    Ok(decrypt_sessions(config, project, &stored)?)
}
