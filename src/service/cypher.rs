//! Runs Cypher queries on the Neo4j mirror. A query cannot be restricted to one project, so the
//! caller must be allowed to read every mirrored project.

use super::{Call, Caller, Code, Error, Result};
use crate::graph::mirror::{Mirror, MirrorError, ReadQuery, Rows};
use crate::model::{Permission, Role};

/// Runs a read-only query. Returns its rows, and whether the mirror lags behind the database.
pub(super) async fn run(call: &Call, text: &str) -> Result<(Rows, bool)> {
    call.caller.require(Permission::Cypher)?;
    call.caller.require_whole_org()?;
    let no_mirror = || Error::invalid("this server has no Neo4j; ask with `start` and `steps`");
    let mirror = call
        .service
        .orchestrator
        .mirror
        .as_ref()
        .ok_or_else(no_mirror)?;
    let query: ReadQuery = text.parse()?;
    require_every_project(call, mirror).await?;
    let is_behind = mirror.is_behind().await?;
    let rows = mirror.query(&query, call.project_id()?.as_str()).await;
    // Check again before returning rows or an error, since either can quote a value. Another
    // tenant's first project may have been mirrored while the query ran.
    require_every_project(call, mirror).await?;
    Ok((rows?, is_behind))
}

/// Fails unless the caller may read every project in the mirror.
///
/// Neo4j may hold projects that the SQL database does not, after a restore or when it is shared.
/// Nobody may read those.
async fn require_every_project(call: &Call, mirror: &Mirror) -> Result<()> {
    let refused = |remedy: &str| {
        Err(Error::new(
            Code::Forbidden,
            format!("Cypher is only for a caller who may read all of the mirror; {remedy}"),
        ))
    };
    let mirrored_ids = mirror.project_ids().await?;
    let projects = call
        .service
        .store()
        .begin_read()
        .await?
        .mirrored_projects()
        .await?;
    // An API token is confined to its organisation, even if it is an admin's.
    let Caller {
        role,
        person,
        token,
        ..
    } = &call.caller;
    let sees_every_org = *role == Role::Admin && (person.is_some() || token.is_none());
    if !sees_every_org && !projects.iter().all(|project| call.caller.may_see(project)) {
        return refused("ask with `start` and `steps`");
    }
    if !mirrored_ids
        .iter()
        .all(|id| projects.iter().any(|project| project.id == *id))
    {
        return refused(
            "it holds what this database does not, until the operator runs `vedette mirror \
             rebuild`",
        );
    }
    Ok(())
}

impl From<MirrorError> for Error {
    fn from(error: MirrorError) -> Self {
        match error {
            MirrorError::Query(advice) => Self::invalid(advice).in_field("cypher"),
            MirrorError::Store(error) => error.into(),
            MirrorError::Thread(_) => Self::internal(error),
            MirrorError::Silent | MirrorError::Neo4j(_) | MirrorError::Claimed => {
                tracing::warn!(%error, "a query could not reach the mirror");
                Self::new(
                    Code::Unavailable,
                    "Neo4j does not answer; try again later, or ask with `start` and `steps`",
                )
            }
        }
    }
}
