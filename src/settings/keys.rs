//! The API keys of data providers. Nothing here has `Debug`, and no error quotes a key.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use super::SettingsError;

/// API keys by the provider's id, or by its name in subfinder.
#[derive(Clone, Default, Deserialize)]
#[serde(from = "BTreeMap<String, Option<OneOrMany>>")]
pub struct Keys(BTreeMap<String, KeySet>);

#[derive(Clone)]
pub struct KeySet {
    keys: Vec<String>,
    /// Where the operator set the keys: an environment variable's name or a file.
    pub place: String,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a key, or a list of keys")]
enum OneOrMany {
    One(String),
    Many(Vec<Option<String>>),
}

impl Keys {
    /// Returns the keys under any of a provider's names. The environment wins over `vedette.toml`,
    /// which wins over subfinder's file.
    pub fn of(&self, names: &[&str]) -> Option<&KeySet> {
        let rank = |set: &&KeySet| (set.place.ends_with(VARIABLE_SUFFIX), set.place == CONFIG);
        names
            .iter()
            .filter_map(|name| self.0.get(*name))
            .max_by_key(rank)
    }

    /// Adds the keys in variables such as `SHODAN_API_KEY`, each of which may hold several,
    /// separated by commas.
    pub fn add_variables(&mut self, variables: impl Iterator<Item = (String, String)>) {
        for (variable, value) in variables {
            if let Some(name) = variable.strip_suffix(VARIABLE_SUFFIX) {
                self.put(
                    name,
                    value.split(',').map(str::to_owned).collect(),
                    &variable,
                );
            }
        }
    }

    /// Adds the keys in subfinder's `provider-config.yaml`, for the providers that have none yet.
    pub fn add_subfinder_file(&mut self, path: &Path) -> Result<(), SettingsError> {
        let invalid =
            |why: &dyn std::fmt::Display| SettingsError(format!("{}: {why}", path.display()));
        let text = std::fs::read_to_string(path).map_err(|error| invalid(&error))?;
        let listed: Option<BTreeMap<String, Option<OneOrMany>>> = serde_saphyr::from_str(&text)
            .map_err(|error| {
                let line = error
                    .location()
                    .map(|place| format!("line {}: ", place.line()))
                    .unwrap_or_default();
                invalid(&format!(
                    "{line}each provider must have a list of keys, as in subfinder"
                ))
            })?;
        for (name, keys) in listed.into_iter().flatten() {
            if !self.0.contains_key(&name.to_lowercase()) {
                self.put(
                    &name,
                    keys.map(Vec::from).unwrap_or_default(),
                    &path.display().to_string(),
                );
            }
        }
        Ok(())
    }

    fn put(&mut self, name: &str, keys: Vec<String>, place: &str) {
        let keys: Vec<String> = keys
            .iter()
            .map(|key| key.trim().to_owned())
            .filter(|key| !key.is_empty())
            .collect();
        if !keys.is_empty() {
            self.0.insert(
                name.to_lowercase(),
                KeySet {
                    keys,
                    place: place.to_owned(),
                },
            );
        }
    }
}

impl KeySet {
    /// Returns the keys that are valid in a header or a URL.
    pub fn usable(&self) -> Vec<String> {
        self.keys
            .iter()
            .filter(|key| key.bytes().all(|byte| byte.is_ascii_graphic()))
            .cloned()
            .collect()
    }
}

impl From<BTreeMap<String, Option<OneOrMany>>> for Keys {
    fn from(listed: BTreeMap<String, Option<OneOrMany>>) -> Self {
        let mut keys = Self::default();
        for (name, listed_keys) in listed {
            keys.put(
                &name,
                listed_keys.map(Vec::from).unwrap_or_default(),
                CONFIG,
            );
        }
        keys
    }
}

impl From<OneOrMany> for Vec<String> {
    fn from(listed: OneOrMany) -> Self {
        match listed {
            OneOrMany::One(key) => vec![key],
            OneOrMany::Many(keys) => keys.into_iter().flatten().collect(),
        }
    }
}

const VARIABLE_SUFFIX: &str = "_API_KEY";
const CONFIG: &str = "vedette.toml";

#[cfg(test)]
mod tests {
    use crate::settings::Config;

    fn config(toml: &str, yaml: &str) -> Result<Config, String> {
        let home = tempfile::tempdir().unwrap();
        std::fs::write(home.path().join("vedette.toml"), toml).unwrap();
        std::fs::write(home.path().join("provider-config.yaml"), yaml).unwrap();
        Config::in_home(home.path().to_owned()).map_err(|error| error.to_string())
    }

    #[test]
    fn the_environment_stands_over_the_config_and_that_over_subfinders_file() {
        let yaml = "\u{feff}# keys\r\nbevigil: []\r\nchaos:\r\nShodan:\r\n  - y1\r\n  - \
            'y2'\r\nzoomeyeapi: [zoomeye.org:y3]\r\nfofa: [y4]\r\nc99: [y5]\r\n";
        let mut config = config("[keys]\nfofa = 't1'\nc99 = ['t2']\nzoomeye = 't3'", yaml).unwrap();
        config.keys.add_variables(
            [
                ("C99_API_KEY".into(), "e1, e2".into()),
                ("PATH".into(), "x".into()),
            ]
            .into_iter(),
        );
        let of = |names: &[&str]| {
            config
                .keys
                .of(names)
                .map(|set| set.usable().join(" "))
                .unwrap_or_default()
        };
        assert_eq!(
            [
                of(&["shodan"]),
                of(&["fofa"]),
                of(&["c99"]),
                of(&["chaos", "bevigil"])
            ],
            ["y1 y2", "t1", "e1 e2", ""]
        );
        assert_eq!(
            [of(&["zoomeyeapi"]), of(&["zoomeye", "zoomeyeapi"])],
            ["zoomeye.org:y3", "t3"]
        );
    }

    #[test]
    fn an_error_names_its_line_and_never_the_key() {
        let cases = [
            ("\n[keys]\nshodan = walnut-key", "", "line 3"),
            (
                "",
                "chaos: []\nshodan: {walnut-key: 1}",
                "provider-config.yaml",
            ),
        ];
        for (toml, yaml, place) in cases {
            let error = config(toml, yaml).err().unwrap();
            assert!(
                error.contains(place) && !error.contains("walnut"),
                "{error}"
            );
        }
        assert!(config("", "").is_ok());
    }
}
