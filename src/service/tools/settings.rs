//! Shows and changes a project's settings.

use serde_json::{Map, Value, json};

use super::prelude::*;
use crate::model::text::{clean, quoted};
use crate::orchestrator::{project_policy, providers};
use crate::settings::{Overrides, Settings, word_lists};
use crate::store::{Project, ReadTx, WriteTx};

pub(super) fn get() -> Tool {
    let about = About {
        name: "get_settings",
        title: "Show settings",
        description: "Call to see a project's settings, or with `describe` what they mean and which values they take.",
        permission: Permission::Read,
        effect: Effect::Reads,
    };
    Tool::new(about, run_get)
}

pub(super) fn update() -> Tool {
    let about = About {
        name: "update_settings",
        title: "Change settings",
        description: "Call to tune how much is looked at. What decides where packets go is the operator's alone. A run under way keeps its settings.",
        permission: Permission::Settings,
        effect: Effect::Replaces,
    };
    Tool::new(about, run_update)
}

#[derive(Deserialize, JsonSchema)]
struct GetInput {
    /// Names of settings to describe in full.
    #[serde(default)]
    #[schemars(length(max = 12), inner(length(max = 64)))]
    describe: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Shown {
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
pub(super) struct Changed {
    saved: bool,
    /// Each setting whose value changes, `from` and `to`.
    changes: Map<String, Value>,
}

async fn run_get(call: Call, input: GetInput) -> Result<Shown> {
    let (mut tx, project) = call.read().await?;
    let settings = in_force(&call, &mut tx, &project).await?;
    let mut described = Map::new();
    for name in input.describe {
        let mut schema = Settings::schema_of(&name)?
            .as_object()
            .cloned()
            .unwrap_or_default();
        schema.extend(brief(
            schema
                .get("default")
                .map(|default| ("default".to_owned(), default.clone()))
                .into_iter()
                .collect(),
        ));
        schema.insert(
            "value".into(),
            settings.get(&name).cloned().unwrap_or_default(),
        );
        described.insert(name, schema.into());
    }
    Ok(Shown {
        settings: brief(settings),
        changed: project.settings.keys().cloned().collect(),
        operator_only: Settings::OPERATOR_ONLY,
        word_lists: fit(word_lists::registered(&call.service.config().home), 1000),
        preset: project.preset,
        described,
    })
}

async fn run_update(call: Call, input: UpdateInput) -> Result<Changed> {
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

/// Refuses what is no setting, and what only the operator may set.
pub(super) fn check_tuning(settings: &Overrides) -> Result<()> {
    settings
        .keys()
        .try_for_each(|name| Settings::schema_of(name).map(drop))?;
    let Some(name) = settings
        .keys()
        .find(|name| Settings::OPERATOR_ONLY.contains(&name.as_str()))
    else {
        return Ok(());
    };
    let lower = if name == "max_rate" {
        "; update_scope can lower it"
    } else {
        ""
    };
    Err(Error::new(
        Code::Forbidden,
        format!(
            "only the operator can set {}, with `vedette project set`{lower}",
            quoted(name)
        ),
    ))
}

/// Saves a project with other settings, and says how they differ.
pub(super) async fn save(
    call: &Call,
    mut tx: WriteTx,
    before: &Project,
    mut after: Project,
    dry_run: bool,
) -> Result<Changed> {
    call.service.save_settings(&mut tx, &mut after).await?;
    let (mut from, to) = (
        in_force(call, &mut tx, before).await?,
        in_force(call, &mut tx, &after).await?,
    );
    let pairs = to
        .into_iter()
        .filter_map(|(name, to)| Some((from.remove(&name).filter(|from| *from != to)?, to, name)));
    let changes = pairs
        .map(|(from, to, name)| {
            (
                name,
                brief(Map::from_iter([("from".into(), from), ("to".into(), to)])).into(),
            )
        })
        .collect();
    if !dry_run {
        tx.commit().await?;
    }
    Ok(Changed {
        saved: !dry_run,
        changes,
    })
}

/// Cuts the long values, such as the list of ports.
pub(super) fn brief(mut settings: Overrides) -> Overrides {
    for value in settings.values_mut().filter(|value| size(value) > 400) {
        let text = value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned);
        *value = format!("{} ({} items)", clean(&text, 80), text.split(',').count()).into();
    }
    settings
}

async fn in_force(call: &Call, tx: &mut ReadTx, project: &Project) -> Result<Overrides> {
    Ok(json!(
        project_policy(tx, call.service.config(), project, None)
            .await?
            .settings
    )
    .as_object()
    .cloned()
    .unwrap_or_default())
}
