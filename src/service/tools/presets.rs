//! The `list_presets`, `apply_preset` and `save_preset` tools.

use super::prelude::*;
use super::settings::{self, SettingsChange};
use crate::advice::{AdviceError, drafts};
use crate::model::text::{clean, quoted};
use crate::orchestrator::{SavedPreset, preset_tuning, providers};
use crate::service::NextStep;
use crate::settings::{Overrides, Settings, presets};
use crate::stages::Context;
use crate::store::Owner;

pub(super) fn list() -> Tool {
    let metadata = ToolMetadata {
        name: "list_presets",
        title: "List presets",
        description: "Call to choose a way of scanning, such as full-passive-scan or \
             stealth-recon. preflight shows a preset's settings.",
        permission: Permission::Read,
        effect: Effect::Reads,
    };
    Tool::new(metadata, run_list).without_project()
}

pub(super) fn apply() -> Tool {
    let metadata = ToolMetadata {
        name: "apply_preset",
        title: "Apply a preset",
        description: "Call to replace all of a project's tuning with a preset's. It never \
             touches scope, limits or credentials.",
        permission: Permission::Settings,
        effect: Effect::Replaces,
    };
    Tool::new(metadata, run_apply)
}

pub(super) fn save() -> Tool {
    let metadata = ToolMetadata {
        name: "save_preset",
        title: "Save a preset",
        description: "Call to keep tuning under a name for all the organisation's projects, or \
             to delete such a preset.",
        permission: Permission::Settings,
        effect: Effect::Replaces,
    };
    Tool::new(metadata, run_save)
}

#[derive(Serialize, JsonSchema)]
struct Item {
    name: String,
    purpose: String,
    /// What it leaves out of its purpose, since Vedette does no harm or has no engine for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    leaves_out: Option<String>,
    built_in: bool,
}

#[derive(Deserialize, JsonSchema)]
struct ApplyInput {
    #[schemars(length(max = 64))]
    preset: String,
    #[serde(default)]
    dry_run: bool,
}

#[derive(Deserialize, JsonSchema)]
struct SaveInput {
    #[schemars(regex(pattern = r"^[a-z0-9][a-z0-9_-]{0,63}$"))]
    name: String,
    #[serde(default)]
    #[schemars(length(max = 200))]
    purpose: String,
    /// By default the project's tuning.
    settings: Option<Overrides>,
    /// In place of `settings`, words from which the server's model writes them.
    #[schemars(length(max = 2000))]
    description: Option<String>,
    #[serde(default)]
    delete: bool,
    #[serde(default)]
    dry_run: bool,
}

#[derive(Serialize, JsonSchema)]
struct Saved {
    name: String,
    /// False for a dry run.
    saved: bool,
    /// Whether a preset of this name was there before.
    replaces: bool,
    settings: Overrides,
}

async fn run_list(call: Call, paging: Paging) -> Result<Page<Item>> {
    let built_in = presets::built_in().iter().map(|(name, preset)| Item {
        name: name.clone(),
        purpose: preset.purpose.clone(),
        leaves_out: preset.leaves_out.clone(),
        built_in: true,
    });
    let saved = call
        .service
        .store()
        .begin_read()
        .await?
        .documents::<SavedPreset>(&Owner::of_org(call.caller.org_id()))
        .await?;
    let saved = saved.into_iter().map(|(name, preset)| Item {
        name,
        purpose: preset.purpose,
        leaves_out: None,
        built_in: false,
    });
    paging.slice(built_in.chain(saved).collect(), None, PAGE_BUDGET)
}

async fn run_apply(call: Call, input: ApplyInput) -> Result<SettingsChange> {
    let (mut tx, project) = call.lock().await?;
    let mut changed = project.clone();
    changed.settings = project.operator_settings().into_overrides();
    changed.settings.extend(
        preset_tuning(&mut tx, project.org_id(), &input.preset)
            .await?
            .into_overrides(),
    );
    changed.preset = input.preset.trim().to_lowercase();
    providers::keep_off(
        &mut tx,
        call.service.config(),
        &project,
        &mut changed.settings,
    )
    .await?;
    settings::save(&call, tx, &project, changed, input.dry_run).await
}

async fn run_save(call: Call, mut input: SaveInput) -> Result<Saved> {
    call.caller.require_whole_org()?;
    if presets::built_in().contains_key(&input.name) {
        return Err(Error::new(
            Code::Conflict,
            format!("{} is built in; choose another name", quoted(&input.name)),
        ));
    }
    if let Some(description) = &input.description {
        if input.settings.is_some() {
            return Err(Error::invalid("give `settings` or `description`, not both"));
        }
        let project = call.read().await?.1;
        let drafted = call
            .service
            .advisor(&project)?
            .consult(drafts::preset(description))
            .await;
        input.settings = Some(drafted.map_err(|error| {
            let code = if error == AdviceError::Off {
                Code::Conflict
            } else {
                Code::Unavailable
            };
            Error::new(code, format!("{error}. Give `settings` instead"))
        })?);
    }
    let (mut tx, project) = call.lock().await?;
    let (owner, config) = (Owner::of_org(project.org_id()), call.service.config());
    let replaces = tx
        .remove_document::<SavedPreset>(&owner, &input.name)
        .await?;
    let mut tuning = input
        .settings
        .unwrap_or_else(|| project.tuning().into_overrides());
    settings::check_tuning(&tuning)?;
    tuning.retain(|_, value| !value.is_null() && !input.delete);
    Context::check(&Settings::layered(&[&config.defaults, &tuning])?, config)?;
    if input.delete {
        if !replaces {
            let message = format!("no preset is saved as {}", quoted(&input.name));
            return Err(Error::new(Code::NotFound, message).then(NextStep::LIST_PRESETS));
        }
    } else {
        if tx.documents::<SavedPreset>(&owner).await?.len() >= MAX_SAVED {
            let message = format!("{MAX_SAVED} presets are saved already; delete one");
            return Err(Error::new(Code::Conflict, message));
        }
        let preset = SavedPreset {
            purpose: clean(&input.purpose, 200),
            settings: tuning.clone(),
        };
        tx.put_document(&owner, &input.name, &preset).await?;
    }
    if !input.dry_run {
        tx.commit().await?;
    }
    Ok(Saved {
        name: input.name,
        saved: !input.dry_run,
        replaces,
        settings: settings::abbreviate(tuning),
    })
}

const MAX_SAVED: usize = 200;
