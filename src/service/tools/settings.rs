//! The `get_settings` and `update_settings` tools.

use serde_json::{Map, Value, json};

use super::prelude::*;
use crate::model::text::{clean, quoted};
use crate::orchestrator::{project_policy, providers};
use crate::service::NextStep;
use crate::settings::{Overrides, Settings, word_lists};
use crate::store::{Project, ReadTx, WriteTx};

pub(super) fn get() -> Tool {
    let metadata = ToolMetadata {
        name: "get_settings",
        title: "Show settings",
        description: "Call to see a project's settings, or with `describe` what they mean and \
             which values they take.",
        permission: Permission::Read,
        effect: Effect::Reads,
    };
    Tool::new(metadata, run_get)
}

pub(super) fn update() -> Tool {
    let metadata = ToolMetadata {
        name: "update_settings",
        title: "Change settings",
        description: "Call to tune how much is looked at. What decides where packets go is the \
             operator's alone. A run under way keeps its settings.",
        permission: Permission::Settings,
        effect: Effect::Replaces,
    };
    Tool::new(metadata, run_update)
}

#[derive(Deserialize, JsonSchema)]
struct GetInput {
    /// Names of settings to describe in full.
    #[serde(default)]
    #[schemars(length(max = 12), inner(length(max = 64)))]
    describe: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct GetOutput {
    preset: String,
    /// Those in force. Long values are cut, unless they are described.
    settings: Overrides,
    /// The names that this project sets for itself.
    changed: Vec<String>,
    operator_only: &'static [&'static str],
    /// The registered word lists.
    word_lists: Vec<String>,
    /// For each: its description, bounds, default and value.
    described: Map<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
struct UpdateInput {
    /// By name, as get_settings shows them. null puts one back to its default.
    settings: Overrides,
    #[serde(default)]
    dry_run: bool,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct SettingsChange {
    saved: bool,
    /// Each setting whose value changes, `from` and `to`.
    changes: Map<String, Value>,
}

async fn run_get(call: Call, input: GetInput) -> Result<GetOutput> {
    let (mut tx, project) = call.read().await?;
    let settings = effective_settings(&call, &mut tx, &project).await?;
    let mut described = Map::new();
    for name in input.describe {
        let mut schema = Settings::schema_of(&name)?
            .as_object()
            .cloned()
            .unwrap_or_default();
        if let Some(default) = schema.get("default").cloned() {
            schema.extend(abbreviate(Map::from_iter([(
                "default".to_owned(),
                default,
            )])));
        }
        schema.insert(
            "value".into(),
            settings.get(&name).cloned().unwrap_or_default(),
        );
        described.insert(name, schema.into());
    }
    Ok(GetOutput {
        settings: abbreviate(settings),
        changed: project.settings.keys().cloned().collect(),
        operator_only: Settings::OPERATOR_ONLY,
        word_lists: take_within(word_lists::registered(&call.service.config().home), 1000),
        preset: project.preset,
        described,
    })
}

async fn run_update(call: Call, input: UpdateInput) -> Result<SettingsChange> {
    check_tuning(&input.settings)?;
    let (mut tx, project) = call.lock().await?;
    let mut changed = project.clone();
    changed.settings.extend(input.settings);
    providers::keep_off(
        &mut tx,
        call.service.config(),
        &project,
        &mut changed.settings,
    )
    .await?;
    save(&call, tx, &project, changed, input.dry_run).await
}

/// Rejects unknown settings, and those that only the operator may set.
pub(super) fn check_tuning(settings: &Overrides) -> Result<()> {
    for name in settings.keys() {
        Settings::schema_of(name)?;
    }
    let Some(name) = settings
        .keys()
        .find(|name| Settings::OPERATOR_ONLY.contains(&name.as_str()))
    else {
        return Ok(());
    };
    let message = format!(
        "only the operator can set {}, with `vedette project set`",
        quoted(name)
    );
    let error = Error::new(Code::Forbidden, message);
    if name == "max_rate" {
        return Err(error.then(NextStep::LOWER_MAX_RATE));
    }
    Err(error)
}

/// Saves the settings of `after`, unless it is a dry run, and reports how they differ from those of
/// `before`.
pub(super) async fn save(
    call: &Call,
    mut tx: WriteTx,
    before: &Project,
    mut after: Project,
    dry_run: bool,
) -> Result<SettingsChange> {
    call.service.save_settings(&mut tx, &mut after).await?;
    let mut old_settings = effective_settings(call, &mut tx, before).await?;
    let new_settings = effective_settings(call, &mut tx, &after).await?;
    let mut changes = Map::new();
    for (name, to) in new_settings {
        if let Some(from) = old_settings.remove(&name)
            && from != to
        {
            let change = Map::from_iter([("from".into(), from), ("to".into(), to)]);
            changes.insert(name, abbreviate(change).into());
        }
    }
    if !dry_run {
        tx.commit().await?;
    }
    Ok(SettingsChange {
        saved: !dry_run,
        changes,
    })
}

/// Abbreviates long values, such as the list of ports.
pub(super) fn abbreviate(mut settings: Overrides) -> Overrides {
    for value in settings.values_mut().filter(|value| json_size(value) > 400) {
        let text = value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned);
        *value = format!("{} ({} items)", clean(&text, 80), text.split(',').count()).into();
    }
    settings
}

/// Returns a project's effective settings, with defaults and limits applied.
async fn effective_settings(call: &Call, tx: &mut ReadTx, project: &Project) -> Result<Overrides> {
    Ok(json!(
        project_policy(tx, call.service.config(), project, None)
            .await?
            .settings
    )
    .as_object()
    .cloned()
    .unwrap_or_default())
}
