//! The `graph_summary` tool: gives a version's counts, top risks and coverage.

use std::collections::BTreeMap;

use super::get_recon_status::Coverage;
use super::list_findings::{FindingItem, select};
use super::prelude::*;
use crate::graph::versions;
use crate::model::RunId;
use crate::model::VersionId;
use crate::model::{RunState, Severity, vocabulary};
use crate::orchestrator::RestoreMarker;
use crate::service::retention::ImportMarker;
use crate::store::{FindingFilter, Project, ReadTx, Version, ViewSource};

pub(super) fn tool() -> Tool {
    let metadata = ToolMetadata {
        name: "graph_summary",
        title: "Summarise the graph",
        description: "Call first when asked about an estate, and after each run: counts, top \
             risks, what changed and what was not covered.",
        permission: Permission::Read,
        effect: Effect::Reads,
    };
    Tool::new(metadata, run).quoting("host, asset, subject")
}

vocabulary! {
    /// In every state, a version is whole. `agent_writing`: a partial run or an import. `unknown`:
    /// a run's process has gone.
    pub enum GraphState { Stable, ScanRunning, AgentWriting, Activating, Unknown }
}

#[derive(Serialize, JsonSchema)]
struct Output {
    project: String,
    state: GraphState,
    /// The run under way.
    active_run: Option<String>,
    /// Whether the counts are those of a run under way, and not of a version.
    provisional: bool,
    #[serde(flatten)]
    version: Version,
    /// Those that are open and not muted, by severity. For an older version, as it was published.
    #[schemars(with = "BTreeMap<String, i64>")]
    findings: BTreeMap<Severity, i64>,
    top_risks: Vec<FindingItem>,
    /// Of the run that made the version.
    coverage: Option<Coverage>,
    next: &'static str,
}

async fn run(call: Call, selector: VersionSelector) -> Result<Output> {
    let (mut tx, project) = call.read().await?;
    let version_view = selector.resolve(&mut tx, &project, None).await?;
    let (state, active_run) = state(&mut tx, &project).await?;
    let version = match &version_view.view {
        ViewSource::Version(number) => {
            lookup::version(&mut tx, &project, VersionId(*number)).await?
        }
        ViewSource::Draft(run) => {
            let mut so_far = Version {
                run: Some(run.clone()),
                ..Version::new(project.version)
            };
            versions::count(&mut tx, &version_view, &mut so_far).await?;
            so_far
        }
    };
    let (top, findings) = select(
        &call,
        &mut tx,
        &version_view,
        FindingFilter::open(version.number),
        None,
        TOP_RISKS,
    )
    .await?;
    // An older version shows its counts as published, so that later triage does not rewrite
    // history.
    let as_published = version
        .as_published
        .as_ref()
        .filter(|_| version.number != project.version);
    let findings = as_published.map_or(findings, |then| then.findings.clone());
    let top_risks = take_within(top.iter().map(FindingItem::from), 3500);
    let coverage = match tx
        .find_run(
            project.id(),
            &RunId::new(version.run.clone().unwrap_or_default()),
        )
        .await?
    {
        Some(run) => Some(Coverage::of(&mut tx, &run, None, 3000).await?),
        None => None,
    };
    let provisional = matches!(version_view.view, ViewSource::Draft(_));
    let next = match state {
        _ if provisional => {
            "This is what the run has found so far. Wait for its end with get_recon_status."
        }
        GraphState::ScanRunning | GraphState::AgentWriting => {
            "This is the last whole version. Give `run` for what the run under way has found."
        }
        GraphState::Unknown => {
            "This is the last whole version. The run's process has gone; a server takes it up \
             within seconds."
        }
        _ if version.run.is_none() && version.number == 0 => {
            "No full run has been made. Call start_recon."
        }
        _ if coverage.as_ref().is_some_and(Coverage::is_cut_short) => {
            "The run that made this version did not reach its end, so it is incomplete. Call \
             start_recon."
        }
        _ => "Go on with list_findings, list_assets or compare_versions.",
    };
    Ok(Output {
        project: project.name,
        state,
        active_run,
        provisional,
        version,
        findings,
        top_risks,
        coverage,
        next,
    })
}

/// Returns what is writing to the graph now, and the id of the active run if there is one.
async fn state(tx: &mut ReadTx, project: &Project) -> Result<(GraphState, Option<String>)> {
    let Some(run) = tx.active_runs(project.id()).await?.pop() else {
        let is_restoring = tx
            .document::<RestoreMarker>(&project.into(), "")
            .await?
            .is_some();
        let imports = tx.documents::<ImportMarker>(&project.into()).await?;
        let state = if is_restoring {
            GraphState::Activating
        } else if imports.iter().any(|(_, import)| import.is_alive()) {
            GraphState::AgentWriting
        } else {
            GraphState::Stable
        };
        return Ok((state, None));
    };
    let state = if run.state == RunState::Running && !tx.is_leased(project.id()).await? {
        GraphState::Unknown
    } else if run.is_full() {
        GraphState::ScanRunning
    } else {
        GraphState::AgentWriting
    };
    Ok((state, Some(run.id)))
}

const TOP_RISKS: usize = 10;
