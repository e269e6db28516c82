use std::collections::BTreeMap;

use super::get_recon_status::Coverage;
use super::list_findings::{FindingItem, select};
use super::prelude::*;
use crate::graph::versions;
use crate::model::RunId;
use crate::model::VersionId;
use crate::model::{RunState, Severity, vocabulary};
use crate::orchestrator::RestoreMarker;
use crate::service::retention::Importing;
use crate::store::{FindingFilter, Project, ReadTx, Version, ViewSource};

pub(super) fn tool() -> Tool {
    let about = About {
        name: "graph_summary",
        title: "Summarise the graph",
        description: "Call first when asked about an estate, and after each run: counts, top risks, what changed and what was not covered.",
        permission: Permission::Read,
        effect: Effect::Reads,
    };
    Tool::new(about, run).quoting("host, asset, subject")
}

vocabulary! {
    /// In every state, a version is whole. `agent_writing`: a partial run or an import. `unknown`: a run's process has gone.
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

async fn run(call: Call, at: At) -> Result<Output> {
    let (mut tx, project) = call.read().await?;
    let lens = at.lens(&mut tx, &project, None).await?;
    let (state, active_run) = state(&mut tx, &project).await?;
    let version = match &lens.view {
        ViewSource::Version(number) => view::version(&mut tx, &project, VersionId(*number)).await?,
        ViewSource::Draft(run) => {
            let mut so_far = Version {
                run: Some(run.clone()),
                ..Version::new(project.version)
            };
            versions::count(&mut tx, &lens, &mut so_far).await?;
            so_far
        }
    };
    let (top, findings) = select(
        &call,
        &mut tx,
        &lens,
        FindingFilter::open(version.number),
        None,
        TOP_RISKS,
    )
    .await?;
    // Triage since then must not redraw an older version.
    let as_published = version
        .as_published
        .as_ref()
        .filter(|_| version.number != project.version);
    let findings = as_published.map_or(findings, |then| then.findings.clone());
    let top_risks = fit(top.iter().map(FindingItem::from), 3500);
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
    let provisional = matches!(lens.view, ViewSource::Draft(_));
    let next = match state {
        _ if provisional => {
            "This is what the run has found so far. Wait for its end with get_recon_status."
        }
        GraphState::ScanRunning | GraphState::AgentWriting => {
            "This is the last whole version. Give `run` for what the run under way has found."
        }
        GraphState::Unknown => {
            "This is the last whole version. The run's process has gone; a server takes it up within seconds."
        }
        _ if version.run.is_none() && version.number == 0 => {
            "No full run has been made. Call start_recon."
        }
        _ if coverage.as_ref().is_some_and(Coverage::is_cut_short) => {
            "The run that made this version did not reach its end, so it is incomplete. Call start_recon."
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

async fn state(tx: &mut ReadTx, project: &Project) -> Result<(GraphState, Option<String>)> {
    let Some(run) = tx.active_runs(project.id()).await?.pop() else {
        let is_activating = tx
            .document::<RestoreMarker>(&project.into(), "")
            .await?
            .is_some();
        let is_importing = tx
            .documents::<Importing>(&project.into())
            .await?
            .iter()
            .any(|(_, it)| it.is_alive());
        let quiet = if is_importing {
            GraphState::AgentWriting
        } else {
            GraphState::Stable
        };
        return Ok((
            if is_activating {
                GraphState::Activating
            } else {
                quiet
            },
            None,
        ));
    };
    let state = match run.is_full() {
        _ if run.state == RunState::Running && !tx.is_leased(project.id()).await? => {
            GraphState::Unknown
        }
        true => GraphState::ScanRunning,
        false => GraphState::AgentWriting,
    };
    Ok((state, Some(run.id)))
}

const TOP_RISKS: usize = 10;
