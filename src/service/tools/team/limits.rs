//! Operations that let a signed-in admin set what is otherwise the operator's: the organisation's
//! limits, and a project's rules of engagement.

use super::super::prelude::*;
use super::super::settings::{self, SettingsChange};
use super::super::update_scope::{entries, titles};
use super::{NoInput, metadata};
use crate::orchestrator::providers;
use crate::service::scope::EntryItem;
use crate::service::{Rank, operator};
use crate::settings::{Overrides, Settings};

pub(super) fn show() -> Tool {
    let description = "The ceiling and the exclusions that bind every project.";
    let metadata = metadata(
        "get_limits",
        "Show an organisation's limits",
        description,
        Effect::Reads,
    );
    Tool::new(metadata, |call, _: NoInput| limits(call)).without_project()
}

pub(super) fn update() -> Tool {
    let description = "They bind every project, running scans too. All or none.";
    let metadata = metadata(
        "update_limits",
        "Change an organisation's limits",
        description,
        Effect::Replaces,
    );
    Tool::new(metadata, run_update)
        .without_project()
        .only_for(Rank::SignedInAdmin)
}

pub(super) fn rules() -> Tool {
    let metadata = ToolMetadata {
        name: "update_rules",
        title: "Change a project's rules of engagement",
        description: "Sets any setting, also those that decide where packets go, such as the \
             ceiling and the window.",
        permission: Permission::Settings,
        effect: Effect::Replaces,
    };
    Tool::new(metadata, run_rules).only_for(Rank::SignedInAdmin)
}

#[derive(Deserialize, JsonSchema)]
struct LimitsInput {
    #[serde(default)]
    #[schemars(length(max = 10_000))]
    exclude: Vec<String>,
    /// Exclusions to end.
    #[serde(default)]
    #[schemars(length(max = 10_000))]
    lift: Vec<String>,
    /// Requests a second. 0 removes the ceiling.
    #[schemars(range(min = 0, max = 1_000_000))]
    max_rate: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
struct Limits {
    max_rate: Option<u32>,
    exclusions: Vec<EntryItem>,
    /// The lines that were taken for titles.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct RulesInput {
    /// By name. null puts one back to its default.
    settings: Overrides,
    #[serde(default)]
    dry_run: bool,
}

async fn limits(call: Call) -> Result<Limits> {
    let (max_rate, exclusions) = call.service.limits_of(call.caller.org_id()).await?;
    Ok(Limits {
        max_rate,
        exclusions,
        warnings: Vec::new(),
    })
}

async fn run_update(call: Call, input: LimitsInput) -> Result<Limits> {
    let exclude = entries("exclude", &input.exclude)?;
    let lift = entries("lift", &input.lift)?;
    let mut tx = call
        .service
        .store()
        .write_to_narrow(call.caller.org_id())
        .await?;
    operator::apply_org_exclusions(&mut tx, &call.caller, &exclude, &lift).await?;
    if let Some(rate) = input.max_rate {
        tx.set_org_ceiling(call.caller.org_id(), (rate > 0).then_some(rate))
            .await?;
    }
    tx.commit().await?;
    Ok(Limits {
        warnings: titles(&[&input.exclude, &input.lift]),
        ..limits(call).await?
    })
}

async fn run_rules(call: Call, input: RulesInput) -> Result<SettingsChange> {
    for name in input.settings.keys() {
        Settings::schema_of(name)?;
    }
    let (mut tx, project) = call.lock_to_narrow().await?;
    providers::remember(&mut tx, &project, &input.settings).await?;
    let mut changed = project.clone();
    changed.settings.extend(input.settings);
    let changed = settings::save(&call, tx, &project, changed, input.dry_run).await?;
    call.service.orchestrator.sync_project(project.id()).await;
    Ok(changed)
}
