//! Which graph a read is about, and the arguments that several tools read alike.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Code, Error, Result};
use crate::model::text::quoted;
use crate::model::{AssetKey, Host};
use crate::store::{Lens, Node, Project, Run, Tx, Version, View};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub(super) struct At {
    /// An older version.
    version: Option<i64>,
    /// A run under way, for what it has found so far.
    #[schemars(length(max = 64))]
    run: Option<String>,
}

impl At {
    pub(super) fn is_given(&self) -> bool {
        self.version.is_some() || self.run.is_some()
    }

    /// `kept` is the view of a cursor, which wins.
    pub(super) async fn lens(&self, tx: &mut Tx, project: &Project, kept: Option<View>) -> Result<Lens> {
        let view = match (kept, self.version, &self.run) {
            (Some(view), ..) => view,
            (None, Some(_), Some(_)) => return Err(Error::invalid("give `version` or `run`, not both")),
            (None, _, Some(run)) => View::Draft(run.clone()),
            (None, version, None) => View::Version(version.unwrap_or(project.version)),
        };
        let view = match view {
            View::Draft(id) => match run(tx, project, &id).await? {
                run if !run.state.has_ended() => View::Draft(run.id),
                Run { version: Some(number), .. } => View::Version(version(tx, project, number).await?.number),
                run => {
                    return Err(Error::new(
                        Code::Conflict,
                        format!("{} ended without publishing anything; leave `run` out", run.id),
                    ));
                }
            },
            View::Version(number) => View::Version(version(tx, project, number).await?.number),
        };
        Ok(Lens { project: project.clone(), view, with_muted: false })
    }
}

pub(super) async fn version(tx: &mut Tx, project: &Project, number: i64) -> Result<Version> {
    let unknown =
        || Error::new(Code::NotFound, format!("version {number} is not kept; list_versions gives those that are"));
    tx.version(&project.id, number).await?.ok_or_else(unknown)
}

pub(super) async fn run(tx: &mut Tx, project: &Project, id: &str) -> Result<Run> {
    let unknown =
        || Error::new(Code::NotFound, format!("this project has no run {}; list_runs gives the ids", quoted(id)));
    tx.find_run(&project.id, id.trim()).await?.ok_or_else(unknown)
}

/// The asset that a text means, in any spelling.
pub(super) async fn asset(tx: &mut Tx, lens: &Lens, text: &str) -> Result<Node> {
    for key in AssetKey::meant_by(text) {
        if let Some(node) = tx.node(lens, &key).await? {
            return Ok(node);
        }
    }
    Err(Error::new(
        Code::NotFound,
        format!("the graph has no asset {}; look for it with list_assets and `search`", quoted(text)),
    ))
}

/// A name or address in its one spelling.
pub(super) fn host(text: Option<&String>) -> Result<Option<String>> {
    text.map(|text| text.parse::<Host>().map(|host| host.to_string()))
        .transpose()
        .map_err(|error| Error::invalid(error).in_field("host"))
}

/// A moment, a date, or a date and time in `zone`.
pub(super) fn moment(field: &str, text: &str, zone: TimeZone) -> Result<Timestamp> {
    let local = || {
        text.trim().parse::<DateTime>().and_then(|local| local.to_zoned_datetime(zone)).map(|zoned| zoned.timestamp())
    };
    let wrong = |_| {
        Error::invalid(format!("{field}: {} is not a time; write 2030-01-31 or 2030-01-31T09:00:00Z", quoted(text)))
    };
    text.trim().parse().or_else(|_| local()).map_err(wrong)
}
