//! Chooses the tuning of a run: the project's or a preset's, lowered for stealth and for low
//! memory.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::PolicyError;
use crate::model::OrgId;
use crate::model::text::{clean, quoted};
use crate::settings::Tuning;
use crate::settings::{Config, Overrides, Settings, SettingsError, presets};
use crate::store::{Document, LoweredSetting, Owner, Project, ReadTx};
use crate::system::MemoryStatus;

/// A preset that a user saved for the organisation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedPreset {
    pub purpose: String,
    pub settings: Overrides,
}

impl Document for SavedPreset {
    const KIND: &'static str = "preset";
}

/// A run's tuning after it was lowered for stealth and for low memory.
#[derive(Clone, Debug)]
pub struct AdjustedTuning {
    pub tuning: Overrides,
    /// The settings that were lowered, with the reasons.
    pub cuts: Vec<LoweredSetting>,
}

/// Returns the tuning of a built-in or saved preset.
pub async fn preset_tuning(
    tx: &mut ReadTx,
    org_id: &OrgId,
    name: &str,
) -> Result<Tuning, PolicyError> {
    let name = name.trim().to_lowercase();
    if let Some(preset) = presets::built_in().get(&name) {
        return Ok(Tuning::from_overrides(&preset.settings));
    }
    let saved = tx
        .document::<SavedPreset>(&Owner::of_org(org_id), &name)
        .await?;
    let unknown = || SettingsError(format!("preset: {} is unknown", quoted(&name)));
    Ok(Tuning::from_overrides(&saved.ok_or_else(unknown)?.settings))
}

/// Returns the tuning that a run asks for: that of the preset `name`, or else the project's. A
/// preset replaces all of the project's tuning.
pub async fn requested_tuning(
    tx: &mut ReadTx,
    project: &Project,
    name: Option<&str>,
) -> Result<Tuning, PolicyError> {
    match name {
        Some(name) => preset_tuning(tx, project.org_id(), name).await,
        None => Ok(project.tuning()),
    }
}

impl AdjustedTuning {
    pub fn new(
        config: &Config,
        tuning: Overrides,
        memory: Option<MemoryStatus>,
    ) -> Result<Self, SettingsError> {
        let settings = Settings::layered(&[&config.defaults, &tuning])?;
        let current = json!(settings);
        let mut tuned = Self {
            tuning,
            cuts: Vec::new(),
        };
        for (name, limit) in presets::stealth().iter().filter(|_| settings.stealth) {
            tuned.lower(name, &current[name], limit, "stealth is on");
        }
        if let Some(memory) = memory.filter(|memory| memory.share() < 1.0) {
            let why = format!(
                "only {} of {} MB of memory are free",
                memory.available >> 20,
                memory.total >> 20
            );
            let concurrency = (f64::from(settings.concurrency) * memory.share()).ceil() as u64;
            let limits = [
                ("concurrency", concurrency),
                (
                    "max_names",
                    (memory.available / 10 / BYTES_PER_NAME).max(1000),
                ),
                (
                    "max_body_kb",
                    (memory.available / 10 / BODIES_AT_ONCE / 1024).max(64),
                ),
            ];
            for (name, limit) in limits {
                let value = tuned.tuning.get(name).unwrap_or(&current[name]).clone();
                tuned.lower(name, &value, &limit.into(), &why);
            }
        }
        Ok(tuned)
    }

    /// Caps a number, or adds to a list of what is switched off. It never raises anything.
    fn lower(&mut self, name: &str, value: &Value, limit: &Value, why: &str) {
        let lowered = match (value, limit) {
            (Value::Array(off), Value::Array(more)) => off
                .iter()
                .chain(more.iter().filter(|it| !off.contains(it)))
                .cloned()
                .collect(),
            (Value::Number(_), _) if value.as_u64() <= limit.as_u64() => value.clone(),
            _ => limit.clone(),
        };
        if lowered != *value {
            let text = |value: &Value| clean(&value.to_string().replace('"', ""), 300);
            self.cuts.push(LoweredSetting {
                setting: name.to_owned(),
                from: text(value),
                to: text(&lowered),
                why: why.to_owned(),
            });
            self.tuning.insert(name.to_owned(), lowered);
        }
    }
}

const BYTES_PER_NAME: u64 = 400;
const BODIES_AT_ONCE: u64 = 32;

#[cfg(test)]
mod tests {
    use super::*;

    fn tuned(tuning: Value, available_mb: u64) -> AdjustedTuning {
        let memory = MemoryStatus {
            total: 1000 << 20,
            available: available_mb << 20,
        };
        AdjustedTuning::new(
            &Config::default(),
            tuning.as_object().unwrap().clone(),
            Some(memory),
        )
        .unwrap()
    }

    #[test]
    fn nothing_is_cut_while_half_the_memory_is_free() {
        assert_eq!(tuned(json!({}), 500).cuts, []);
    }

    #[test]
    fn each_cut_for_memory_is_reported() {
        let tuned = tuned(json!({ "max_names": 5000 }), 250);
        let cuts: Vec<_> = tuned
            .cuts
            .iter()
            .map(|cut| (cut.setting.as_str(), cut.to.as_str()))
            .collect();
        assert_eq!(cuts, [("concurrency", "50"), ("max_body_kb", "800")]);
    }

    #[test]
    fn stealth_lowers_and_never_raises() {
        assert_eq!(tuned(json!({ "stealth": true }), 900).tuning["pace"], 5);
        let slow = tuned(
            json!({ "stealth": true, "pace": 1, "stages_off": ["sources"] }),
            900,
        )
        .tuning;
        assert_eq!(slow["pace"], 1);
        assert!(["sources", "guess"].iter().all(|stage| {
            slow["stages_off"]
                .as_array()
                .unwrap()
                .contains(&json!(stage))
        }));
    }
}
