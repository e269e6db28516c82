//! The `get_project` tool: shows a project's scope, rules of engagement and schedules.

use serde_json::json;

use super::prelude::*;
use crate::orchestrator::{Schedule, project_policy};
use crate::service::scope::{self, EntryItem};
use crate::settings::{Overrides, Settings};

pub(super) fn tool() -> Tool {
    let metadata = ToolMetadata {
        name: "get_project",
        title: "Show a project",
        description: "Call to see a project's scope with each entry's state, its exclusions, \
             rules of engagement and schedules.",
        permission: Permission::Read,
        effect: Effect::Reads,
    };
    Tool::new(metadata, run)
}

#[derive(Serialize, JsonSchema)]
struct Output {
    name: String,
    id: String,
    version: i64,
    /// The preset that was last applied.
    preset: String,
    /// What only the operator can set.
    rules: Overrides,
    schedules: Vec<Schedule>,
    /// For the operator to run, if anything is pending.
    approve_command: Option<String>,
    /// The entries and exclusions, those that are pending first.
    #[serde(flatten)]
    entries: Page<EntryItem>,
}

async fn run(call: Call, paging: Paging) -> Result<Output> {
    let (mut tx, project) = call.read().await?;
    let config = call.service.config();
    let policy = project_policy(&mut tx, config, &project, None).await?;
    let settings = json!(policy.settings);
    let rules = super::settings::abbreviate(
        Settings::split(settings.as_object().unwrap_or(&Overrides::new())).0,
    );
    let schedules: Vec<Schedule> = tx
        .documents(&(&project).into())
        .await?
        .into_iter()
        .map(|(_, schedule)| schedule)
        .collect();
    let approve_command = scope::summarise(&mut tx, config, &call.caller, &project)
        .await?
        .approve_command;
    let entries = scope::items(&scope::rows(&mut tx, &project).await?, &policy.rules);
    let entries = paging.slice(
        entries,
        None,
        PAGE_BUDGET.saturating_sub(json_size(&(&rules, &schedules, &approve_command))),
    )?;
    Ok(Output {
        name: project.name,
        id: project.id,
        version: project.version,
        preset: project.preset,
        rules,
        schedules,
        approve_command,
        entries,
    })
}
