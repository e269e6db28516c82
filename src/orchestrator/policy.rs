//! Puts together what a project's gate enforces.

use super::providers::{self, SwitchedOff};
use super::{PolicyError, sessions};
use crate::feeds::Feeds;
use crate::net::Policy;
use crate::scope::{Grant, Rules};
use crate::settings::{Config, Overrides, Settings};
use crate::store::{EntryState, Owner, Project, Request, ScopeRow, Tx};

/// `tuning` stands in for the project's own. Whatever it holds, it cannot touch what only the operator may set.
pub async fn policy(
    tx: &mut Tx,
    config: &Config,
    project: &Project,
    tuning: Option<&Overrides>,
) -> Result<Policy, PolicyError> {
    let (operators, own_tuning) = Settings::split(&project.settings);
    let tuning = tuning.map_or(own_tuning, |tuning| Settings::split(tuning).1);
    let mut settings = Settings::layered(&[&config.defaults, &operators, &tuning])?;
    SwitchedOff::new(config, &providers::switches(tx, project).await?)?.add_to(&mut settings);
    let ceilings = [settings.max_rate, tx.org_ceiling(&project.org_id).await?, settings.pace];
    settings.max_rate = ceilings.into_iter().flatten().min();

    let mut rules = Rules::default();
    rules.reachable_nets.clone_from(&settings.reachable_nets);
    rules.routable_nets.clone_from(&config.routable_nets);
    rules.self_hosted.clone_from(&settings.self_hosted);
    let mut rows = tx.scope_rows(&Owner::org(&project.org_id)).await?;
    rows.extend(tx.scope_rows(&project.into()).await?);
    for row in rows.into_iter().filter(|row| row.state == EntryState::Approved) {
        match row.request {
            Request::Include(entry) => {
                rules.approve(Grant { entry, by_operator: row.decided_by != ScopeRow::BY_PROOF })
            }
            Request::Exclude(entry) => rules.exclusions.push(entry),
            Request::Lift(_) | Request::MaxRate(_) => {}
        }
    }
    Ok(Policy { rules, settings, sessions: Vec::new() })
}

/// With what only the sending of packets needs: the sessions, and the refreshed CDN ranges.
pub(super) async fn for_gate(
    tx: &mut Tx,
    config: &Config,
    project: &Project,
    tuning: &Overrides,
) -> Result<Policy, PolicyError> {
    let mut policy = policy(tx, config, project, Some(tuning)).await?;
    policy.rules.cdn.extend(&Feeds::open(&config.home).cdn_table());
    policy.sessions = sessions::open(tx, config, project).await?;
    Ok(policy)
}
