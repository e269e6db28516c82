//! Ensures that the data providers that the operator has switched off stay off.
//!
//! `stages_off` and `sources_off` are tuning, which agents, presets and partial runs may replace.
//! The operator's own values are therefore stored separately, and their provider stages and sources
//! are added to whichever values are in force.

use serde::{Deserialize, Serialize};

use crate::model::Stage;
use crate::settings::{Config, Overrides, Settings, SettingsError, presets};
use crate::store::{self, Document, Project, ReadTx, WriteTx};

/// The values of [`SWITCHES`] that the operator has set on a project.
#[derive(Debug, Serialize, Deserialize)]
struct OperatorSwitches(Overrides);

impl Document for OperatorSwitches {
    const KIND: &'static str = "provider_switches";
}

/// What the operator has switched off, on the project or else in `vedette.toml`.
pub(crate) struct SwitchedOff {
    stages: Vec<Stage>,
    sources: Vec<String>,
}

impl SwitchedOff {
    pub(crate) fn new(config: &Config, switches: &Overrides) -> Result<Self, SettingsError> {
        let Settings {
            stages_off: mut stages,
            sources_off: sources,
            ..
        } = Settings::layered(&[&config.defaults, switches])?;
        stages.retain(|stage| {
            matches!(
                stage,
                Stage::Sources | Stage::Intel | Stage::Registry | Stage::Archives
            )
        });
        Ok(Self { stages, sources })
    }

    pub(crate) fn forbids(&self, stage: Stage) -> bool {
        !Settings {
            stages_off: self.stages.clone(),
            ..Settings::default()
        }
        .runs(stage)
    }

    pub(super) fn add_to(&self, settings: &mut Settings) {
        add_missing(&mut settings.stages_off, &self.stages);
        add_missing(&mut settings.sources_off, &self.sources);
    }
}

/// Returns the operator's values of [`SWITCHES`].
///
/// If none are recorded, no agent has changed the project's settings since they were imported or
/// upgraded from store format 1. Those settings then count as the operator's, unless they equal the
/// preset's.
pub(crate) async fn switches(tx: &mut ReadTx, project: &Project) -> store::Result<Overrides> {
    if let Some(OperatorSwitches(switches)) = tx.document(&project.into(), "").await? {
        return Ok(switches);
    }
    let preset = presets::built_in()
        .get(&project.preset)
        .map(|preset| &preset.settings);
    let mut own = project.settings.clone();
    own.retain(|name, value| {
        SWITCHES.contains(&name.as_str()) && preset.and_then(|it| it.get(name)) != Some(value)
    });
    Ok(own)
}

/// Records what the operator is about to change. `null` puts a setting back to its default.
pub(crate) async fn remember(
    tx: &mut WriteTx,
    project: &Project,
    changes: &Overrides,
) -> store::Result<()> {
    let mut switches = switches(tx, project).await?;
    switches.extend(changes.clone());
    switches.retain(|name, value| SWITCHES.contains(&name.as_str()) && !value.is_null());
    tx.put_document(&project.into(), "", &OperatorSwitches(switches))
        .await
}

/// Adds what the operator has switched off to the `tuning` that someone else gives a project, so
/// that the project's settings and its exports say so too.
pub(crate) async fn keep_off(
    tx: &mut WriteTx,
    config: &Config,
    project: &Project,
    tuning: &mut Overrides,
) -> Result<(), super::PolicyError> {
    remember(tx, project, &Overrides::new()).await?;
    tuning.retain(|_, value| !value.is_null());
    let asked = Settings::layered(&[&config.defaults, tuning])?;
    let mut kept = asked.clone();
    SwitchedOff::new(config, &switches(tx, project).await?)?.add_to(&mut kept);
    if kept.stages_off != asked.stages_off {
        tuning.insert("stages_off".to_owned(), serde_json::json!(kept.stages_off));
    }
    if kept.sources_off != asked.sources_off {
        tuning.insert("sources_off".to_owned(), kept.sources_off.into());
    }
    Ok(())
}

fn add_missing<T: Clone + PartialEq>(list: &mut Vec<T>, more: &[T]) {
    let missing: Vec<T> = more
        .iter()
        .filter(|item| !list.contains(item))
        .cloned()
        .collect();
    list.extend(missing);
}

const SWITCHES: [&str; 2] = ["stages_off", "sources_off"];
