//! The two kinds of setting that a project holds, as separate types.
//!
//! Agents and presets choose the [`Tuning`]. Only the operator chooses the [`OperatorSettings`],
//! which decide where packets and data go. Neither type can hold a setting of the other kind, so
//! tuning cannot widen a scan, whatever file or call it came from.

use serde_json::Value;

use super::{Overrides, Settings, SettingsError};

/// The tuning settings that differ from their defaults.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tuning(Overrides);

/// The operator's settings that differ from their defaults.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OperatorSettings(Overrides);

impl Tuning {
    /// Takes the tuning from stored or imported settings, and leaves the operator's behind.
    pub fn from_overrides(overrides: &Overrides) -> Self {
        Self(Settings::split(overrides).1)
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    pub fn into_overrides(self) -> Overrides {
        self.0
    }
}

impl OperatorSettings {
    /// Takes the operator's settings from stored or imported settings, and leaves the tuning
    /// behind.
    pub fn from_overrides(overrides: &Overrides) -> Self {
        Self(Settings::split(overrides).0)
    }

    pub fn into_overrides(self) -> Overrides {
        self.0
    }
}

impl Settings {
    /// Returns the settings in force: the defaults of `vedette.toml`, with both kinds laid over
    /// them.
    pub fn resolve(
        defaults: &Overrides,
        operator: &OperatorSettings,
        tuning: &Tuning,
    ) -> Result<Self, SettingsError> {
        Self::layered(&[defaults, &operator.0, &tuning.0])
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn tuning_cannot_carry_a_setting_of_the_operator() {
        let overrides = |value: Value| value.as_object().unwrap().clone();
        let operator =
            OperatorSettings::from_overrides(&overrides(json!({ "max_rate": 5, "max_pages": 1 })));
        let tuning = Tuning::from_overrides(&overrides(json!({ "max_rate": 900, "max_words": 9 })));
        let settings = Settings::resolve(&Overrides::new(), &operator, &tuning).unwrap();
        assert_eq!((settings.max_rate, settings.max_words), (Some(5), 9));
        assert_eq!(settings.max_pages, Settings::default().max_pages);
    }
}
