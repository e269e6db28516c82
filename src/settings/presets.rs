//! Named sets of tuning settings.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::{Overrides, SettingsError};
use crate::model::text::quoted;

pub const STANDARD: &str = "standard";

#[derive(Clone, Debug, Deserialize)]
pub struct Preset {
    pub purpose: String,
    #[serde(default)]
    pub settings: Overrides,
}

pub fn built_in() -> &'static BTreeMap<String, Preset> {
    static PRESETS: LazyLock<BTreeMap<String, Preset>> =
        LazyLock::new(|| toml::from_str(include_str!("../../data/presets.toml")).unwrap_or_default());
    &PRESETS
}

pub fn named(name: &str) -> Result<&'static Preset, SettingsError> {
    built_in().get(&name.trim().to_lowercase()).ok_or_else(|| {
        let known: Vec<&str> = built_in().keys().map(String::as_str).collect();
        SettingsError(format!("preset: {} is unknown; use one of {}", quoted(name), known.join(", ")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Settings;

    #[test]
    fn presets_are_valid_and_leave_the_operators_settings_alone() {
        assert!(named(STANDARD).unwrap().settings.is_empty());
        for preset in built_in().values() {
            Settings::layered(&[&preset.settings]).unwrap();
            assert!(preset.settings.keys().all(|name| !Settings::OPERATOR_ONLY.contains(&name.as_str())));
        }
    }
}
