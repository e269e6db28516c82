//! Which graph a read is about, and the arguments that several tools read alike.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Code, Error, Result};
use crate::graph::Condition;
use crate::model::RunId;
use crate::model::VersionId;
use crate::model::text::quoted;
use crate::model::{AssetKey, Host};
use crate::service::NextStep;
use crate::store::{Node, Project, ReadTx, Run, Version, VersionView, ViewSource};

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
    pub(super) async fn lens(
        &self,
        tx: &mut ReadTx,
        project: &Project,
        kept: Option<ViewSource>,
    ) -> Result<VersionView> {
        let view = match (kept, self.version, &self.run) {
            (Some(view), ..) => view,
            (None, Some(_), Some(_)) => {
                return Err(Error::invalid("give `version` or `run`, not both"));
            }
            (None, _, Some(run)) => ViewSource::Draft(run.clone()),
            (None, version, None) => ViewSource::Version(version.unwrap_or(project.version)),
        };
        let view = match view {
            ViewSource::Draft(id) => match run(tx, project, &id).await? {
                run if !run.state.has_ended() => ViewSource::Draft(run.id),
                Run {
                    version: Some(number),
                    ..
                } => ViewSource::Version(version(tx, project, VersionId(number)).await?.number),
                run => {
                    return Err(Error::new(
                        Code::Conflict,
                        format!(
                            "{} ended without publishing anything; leave `run` out",
                            run.id
                        ),
                    ));
                }
            },
            ViewSource::Version(number) => {
                ViewSource::Version(version(tx, project, VersionId(number)).await?.number)
            }
        };
        Ok(VersionView {
            project: project.clone(),
            view,
            with_muted: false,
        })
    }
}

pub(super) async fn version(
    tx: &mut ReadTx,
    project: &Project,
    number: VersionId,
) -> Result<Version> {
    let unknown = || {
        Error::new(Code::NotFound, format!("version {number} is not kept"))
            .then(NextStep::LIST_VERSIONS)
    };
    tx.version(project.id(), number).await?.ok_or_else(unknown)
}

pub(super) async fn run(tx: &mut ReadTx, project: &Project, id: &str) -> Result<Run> {
    let unknown = || {
        Error::new(
            Code::NotFound,
            format!("this project has no run {}", quoted(id)),
        )
        .then(NextStep::LIST_RUNS)
    };
    tx.find_run(project.id(), &RunId::new(id.trim()))
        .await?
        .ok_or_else(unknown)
}

/// The asset that a text means, in any spelling.
pub(super) async fn asset(tx: &mut ReadTx, lens: &VersionView, text: &str) -> Result<Node> {
    for key in AssetKey::meant_by(text) {
        if let Some(node) = tx.node(lens, &key).await? {
            return Ok(node);
        }
    }
    Err(Error::new(
        Code::NotFound,
        format!("the graph has no asset {}", quoted(text)),
    )
    .then(NextStep::SEARCH_ASSETS))
}

/// A name or address in its one spelling.
pub(super) fn host(text: Option<&String>) -> Result<Option<String>> {
    text.map(|text| text.parse::<Host>().map(|host| host.to_string()))
        .transpose()
        .map_err(|error| Error::invalid(error).in_field("host"))
}

/// Why a list may be shorter than the truth: its host is not known, or it asks for what some assets do not tell.
pub(super) async fn caveat(
    tx: &mut ReadTx,
    lens: &VersionView,
    host: Option<&str>,
    conditions: &[Condition],
) -> Result<Option<String>> {
    if let Some(host) = host.and_then(|host| host.parse::<Host>().ok())
        && tx.node(lens, &AssetKey::host(&host)).await?.is_none()
    {
        return Ok(Some(UNKNOWN_HOST.to_owned()));
    }
    Ok(conditions
        .iter()
        .any(Condition::orders_versions)
        .then(|| HIDDEN_VERSIONS.to_owned()))
}

/// A [`moment`] in UTC, or one that is counted back from now.
pub(super) fn since(text: Option<&str>) -> Result<Option<Timestamp>> {
    let Some(text) = text else { return Ok(None) };
    let counted = counted_back(text, &Timestamp::now().to_zoned_datetime(TimeZone::UTC));
    let wrong = |_| {
        let forms = "2030-01-31, 2030-01-31T09:00:00Z, 7d, 12h, today, yesterday or monday";
        Error::invalid(format!(
            "since: {} is not a time; write {forms}",
            quoted(text)
        ))
    };
    moment("since", text, TimeZone::UTC)
        .or_else(|error| counted.ok_or(error))
        .map(Some)
        .map_err(wrong)
}

/// A span, or the start of the last such day. A weekday that is today means a week ago.
fn counted_back(text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let text = text.trim().to_lowercase();
    let days_ago = |days: i64| {
        now.checked_sub(Span::new().days(days))
            .ok()?
            .start_of_day()
            .ok()
    };
    let then = match text.as_str() {
        "today" => days_ago(0),
        "yesterday" => days_ago(1),
        _ => match text.trim_start_matches("now").parse::<Span>() {
            Ok(span) => now.checked_sub(span.abs()).ok(),
            Err(_) => (1..=7)
                .filter_map(days_ago)
                .find(|day| day.strftime("%A").to_string().to_lowercase() == text),
        },
    };
    then.map(|then| then.timestamp())
}

/// A moment, a date, or a date and time in `zone`.
pub(super) fn moment(field: &str, text: &str, zone: TimeZone) -> Result<Timestamp> {
    let local = || {
        text.trim()
            .parse::<DateTime>()
            .and_then(|local| local.to_zoned_datetime(zone))
            .map(|zoned| zoned.timestamp())
    };
    let wrong = |_| {
        Error::invalid(format!(
            "{field}: {} is not a time; write 2030-01-31 or 2030-01-31T09:00:00Z",
            quoted(text)
        ))
    };
    text.trim().parse().or_else(|_| local()).map_err(wrong)
}

const UNKNOWN_HOST: &str =
    "The graph has no such host, so this does not clear it. preflight says whether it is in scope.";
const HIDDEN_VERSIONS: &str = "Software that hides its version is left out. To count it, have query_graph group \
    by the same field, where `technologies` is the product: it is in the group null.";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_counted_back_as_people_say_it() {
        let wednesday = "2030-01-30T15:00:00Z"
            .parse::<Timestamp>()
            .unwrap()
            .to_zoned_datetime(TimeZone::UTC);
        for (said, meant) in [
            ("Monday", "2030-01-28T00:00:00Z"),
            ("wednesday", "2030-01-23T00:00:00Z"),
            ("today", "2030-01-30T00:00:00Z"),
            ("yesterday", "2030-01-29T00:00:00Z"),
            ("7d", "2030-01-23T15:00:00Z"),
            ("now-12h", "2030-01-30T03:00:00Z"),
            ("2 weeks ago", "2030-01-16T15:00:00Z"),
        ] {
            assert_eq!(
                counted_back(said, &wednesday),
                Some(meant.parse().unwrap()),
                "{said}"
            );
        }
        assert!(
            ["", "7", "soon", "19998y"]
                .iter()
                .all(|said| since(Some(said)).is_err())
        );
    }
}
