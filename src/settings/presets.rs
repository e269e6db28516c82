//! Named sets of tuning settings.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::Overrides;

pub const STANDARD: &str = "standard";

#[derive(Clone, Debug, Deserialize)]
pub struct Preset {
    pub purpose: String,
    /// The part of its purpose that Vedette does not do.
    pub leaves_out: Option<String>,
    #[serde(default)]
    pub settings: Overrides,
}

pub fn built_in() -> &'static BTreeMap<String, Preset> {
    static PRESETS: LazyLock<BTreeMap<String, Preset>> = LazyLock::new(|| {
        toml::from_str(include_str!("../../data/presets.toml")).unwrap_or_default()
    });
    &PRESETS
}

/// Returns the limits that `stealth` applies: each number is a cap, and each list is appended to
/// the setting.
pub fn stealth() -> &'static Overrides {
    static STEALTH: LazyLock<Overrides> = LazyLock::new(|| {
        toml::from_str(include_str!("../../data/stealth.toml")).unwrap_or_default()
    });
    &STEALTH
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Settings;

    #[test]
    fn presets_are_valid_and_leave_the_operators_settings_alone() {
        assert!(built_in()[STANDARD].settings.is_empty());
        for preset in built_in().values() {
            Settings::layered(&[&preset.settings]).unwrap();
            assert!(
                preset
                    .settings
                    .keys()
                    .all(|name| !Settings::OPERATOR_ONLY.contains(&name.as_str()))
            );
        }
    }
}
