//! Resolves the arguments that name a version, a run, an asset or a host.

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
pub(super) struct VersionSelector {
    /// An older version.
    version: Option<i64>,
    /// A run under way, for what it has found so far.
    #[schemars(length(max = 64))]
    run: Option<String>,
}

impl VersionSelector {
    pub(super) fn is_given(&self) -> bool {
        self.version.is_some() || self.run.is_some()
    }

    /// Resolves the arguments to a view of the graph. A cursor's view takes precedence, so that all
    /// pages show the same graph. A run that has ended resolves to the version that it published.
    pub(super) async fn resolve(
        &self,
        tx: &mut ReadTx,
        project: &Project,
        cursor_view: Option<ViewSource>,
    ) -> Result<VersionView> {
        let view = match (cursor_view, self.version, &self.run) {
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

/// Finds a version that is still kept.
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

/// Finds a run of this project by its id.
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

/// Finds the asset that `text` refers to, in any accepted spelling.
pub(super) async fn asset(tx: &mut ReadTx, version_view: &VersionView, text: &str) -> Result<Node> {
    for key in AssetKey::meant_by(text) {
        if let Some(node) = tx.node(version_view, &key).await? {
            return Ok(node);
        }
    }
    Err(Error::new(
        Code::NotFound,
        format!("the graph has no asset {}", quoted(text)),
    )
    .then(NextStep::SEARCH_ASSETS))
}

/// Normalises a `host` argument, which is a name or an IP address.
pub(super) fn host(text: Option<&String>) -> Result<Option<String>> {
    text.map(|text| text.parse::<Host>().map(|host| host.to_string()))
        .transpose()
        .map_err(|error| Error::invalid(error).in_field("host"))
}

/// Explains why a list may be incomplete: the host is unknown, or a condition compares software
/// versions, which some assets hide.
pub(super) async fn caveat(
    tx: &mut ReadTx,
    version_view: &VersionView,
    host: Option<&str>,
    conditions: &[Condition],
) -> Result<Option<String>> {
    if let Some(host) = host.and_then(|host| host.parse::<Host>().ok())
        && tx
            .node(version_view, &AssetKey::host(&host))
            .await?
            .is_none()
    {
        return Ok(Some(UNKNOWN_HOST.to_owned()));
    }
    Ok(conditions
        .iter()
        .any(Condition::orders_versions)
        .then(|| HIDDEN_VERSIONS.to_owned()))
}

const UNKNOWN_HOST: &str =
    "The graph has no such host, so this does not clear it. preflight says whether it is in scope.";
const HIDDEN_VERSIONS: &str = "Software that hides its version is left out. To count it, have \
     query_graph group by the same field, where `technologies` is the product: it is in the \
     group null.";
