//! Parses settings from the command line.

use serde_json::Value;

use super::{Settings, SettingsError};
use crate::model::text::quoted;

impl Settings {
    /// Parses `name=value`. Lists are separated by commas. An empty value gives `null`, which
    /// restores the default.
    pub fn assignment(text: &str) -> Result<(String, Value), SettingsError> {
        let (name, value) = text
            .split_once('=')
            .ok_or_else(|| SettingsError(format!("write {} as name=value", quoted(text))))?;
        let (name, value) = (name.trim().to_lowercase().replace('-', "_"), value.trim());
        let kinds = Self::schema_of(&name)?["type"].to_string();
        let value = match value.to_lowercase().as_str() {
            "" => return Ok((name, Value::Null)),
            _ if kinds.contains("array") => value
                .split([',', ' '])
                .filter(|item| !item.is_empty())
                .collect(),
            "true" | "yes" | "on" if kinds.contains("boolean") => true.into(),
            "false" | "no" | "off" if kinds.contains("boolean") => false.into(),
            number if kinds.contains("integer") => number
                .parse::<i64>()
                .map_or_else(|_| value.into(), Value::from),
            _ => value.into(),
        };
        Self::check(&name, &value)?;
        Ok((name, value))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_take_the_type_of_their_setting() {
        let value = |text| Settings::assignment(text).unwrap().1;
        assert_eq!(value("max-rate=40"), json!(40));
        assert_eq!(value("ports=443"), json!("443"));
        assert_eq!(
            value("resolvers=192.0.2.1, 192.0.2.2:5353"),
            json!(["192.0.2.1", "192.0.2.2:5353"])
        );
        assert_eq!(value("require_proof=Yes"), json!(true));
        assert_eq!(value("window="), Value::Null);
        assert!(Settings::assignment("max_rate=fast").is_err());
    }
}
