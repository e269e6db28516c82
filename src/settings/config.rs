//! What the operator configures for a whole home: the environment, and `vedette.toml`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::num::{NonZeroU16, NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use ipnet::IpNet;
use serde::Deserialize;

use super::{
    BucketUrl, Keys, ModelConfig, Neo4jUrl, Overrides, ServiceUrl, Settings, SettingsError,
};
use crate::model::DomainName;
use crate::model::text::quoted;

/// It has no `Debug`, since it can hold a password and a key.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(skip)]
    pub home: PathBuf,
    /// `None` for SQLite in the home.
    #[serde(skip)]
    pub database_url: Option<String>,
    /// With it, workers do the tasks of runs.
    #[serde(skip)]
    pub redis: Option<redis::Client>,
    /// The key that seals sessions, as 64 hexadecimal digits. `None` for the one in the home.
    #[serde(skip)]
    pub secret_key: Option<String>,
    /// The organisation in which the operator acts. `None` for the default one.
    #[serde(skip)]
    pub org: Option<String>,
    /// With it, the graph is mirrored.
    #[serde(skip)]
    pub neo4j: Option<Neo4jUrl>,
    /// `None` for files in the home.
    #[serde(skip)]
    pub bucket: Option<BucketUrl>,
    /// Seconds between accepted starts of one project.
    pub start_interval: u32,
    /// Full runs under way at once, over all projects.
    pub max_runs: NonZeroUsize,
    /// SQLite's file never grows past this. It then behaves as on a full disk.
    pub max_store_mb: Option<NonZeroU32>,
    /// Days for which a row of the audit log is kept.
    pub audit_days: NonZeroU16,
    /// Reserved networks to treat as public.
    pub routable_nets: Vec<IpNet>,
    pub server: ServerConfig,
    /// Settings for every project that does not set its own.
    pub defaults: Overrides,
    /// Another base URL for a source, such as a mirror's, by the source's id.
    pub source_urls: BTreeMap<String, String>,
    /// Calls a minute, by the source's id, for a plan that allows more or less than the usual.
    pub source_rates: BTreeMap<String, NonZeroU32>,
    pub keys: Keys,
    /// subfinder's file of keys. By default `provider-config.yaml` in the home, if that is there.
    pub provider_config: Option<PathBuf>,
    /// The calls that one key of a pool makes before the next takes over.
    pub key_rotation: NonZeroU32,
    /// No name below these is sent to a provider.
    pub private_suffixes: Vec<DomainName>,
    pub model: ModelConfig,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerConfig {
    /// Values of `Host` that are served, beside loopback and the address listened on.
    pub allowed_hosts: Vec<String>,
    /// Values of `Origin` that are served. A request with any other is refused.
    pub allowed_origins: Vec<String>,
    pub calls_per_minute: NonZeroU32,
    /// Whether a client's user may approve scope when asked through the client.
    pub elicitation: bool,
    /// How long the token of a sign-in lasts.
    pub sign_in_minutes: NonZeroU16,
    pub oauth: Option<OauthConfig>,
    /// Where the latest release is described, in the form of GitHub's API. Without it nothing is asked.
    pub release_url: Option<ServiceUrl>,
}

/// An authorisation server whose access tokens are taken.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OauthConfig {
    /// Exactly as its tokens give it in `iss`.
    pub issuer: String,
    pub jwks_url: ServiceUrl,
    /// The address of `/mcp`, as clients reach it.
    pub resource: ServiceUrl,
    /// What a token must hold in `aud`. By default the resource.
    pub audience: Option<String>,
}

impl Config {
    /// Reads the environment, and the `vedette.toml` of the home that it names.
    pub fn from_environment() -> Result<Self, SettingsError> {
        let variable = |name: &str| {
            std::env::var(name)
                .ok()
                .filter(|value| !value.trim().is_empty())
        };
        let platform = || {
            directories::ProjectDirs::from("", "", "vedette")
                .map(|folders| folders.data_dir().to_owned())
        };
        let home = variable("VEDETTE_HOME")
            .map(PathBuf::from)
            .or_else(platform);
        let mut config = Self::in_home(home.ok_or_else(|| {
            SettingsError("this account has no data folder; set VEDETTE_HOME".into())
        })?)?;
        config.database_url = variable("VEDETTE_DATABASE_URL");
        let wrong = |_| {
            SettingsError("VEDETTE_REDIS_URL is not of the form redis://:PASSWORD@HOST:PORT".into())
        };
        config.redis = variable("VEDETTE_REDIS_URL")
            .map(redis::Client::open)
            .transpose()
            .map_err(wrong)?;
        let readable = |(name, value): (OsString, OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        config
            .keys
            .add_variables(std::env::vars_os().filter_map(readable));
        config.model.key = variable("VEDETTE_MODEL_KEY").or(config.model.key);
        config.secret_key = variable("VEDETTE_SECRET_KEY");
        config.neo4j = variable("VEDETTE_NEO4J_URL")
            .map(|url| url.parse())
            .transpose()?;
        let key = variable("AWS_ACCESS_KEY_ID").zip(variable("AWS_SECRET_ACCESS_KEY"));
        config.bucket = variable("VEDETTE_OBJECT_STORE_URL")
            .map(|url| BucketUrl::parse(&url, key))
            .transpose()?;
        if let Some(seconds) = variable("VEDETTE_START_INTERVAL") {
            let wrong = |_| {
                SettingsError(format!(
                    "VEDETTE_START_INTERVAL: {} is not a number of seconds",
                    quoted(&seconds)
                ))
            };
            config.start_interval = seconds.trim().parse().map_err(wrong)?;
        }
        for net in variable("VEDETTE_ROUTABLE_NETS")
            .unwrap_or_default()
            .split([',', ' '])
            .filter(|net| !net.is_empty())
        {
            let wrong = |_| {
                SettingsError(format!(
                    "VEDETTE_ROUTABLE_NETS: {} is not a CIDR",
                    quoted(net)
                ))
            };
            config.routable_nets.push(net.parse().map_err(wrong)?);
        }
        Ok(config)
    }

    /// Reads a home's `vedette.toml`, if it has one.
    pub fn in_home(home: PathBuf) -> Result<Self, SettingsError> {
        let path = home.join("vedette.toml");
        let wrong =
            |error: &dyn std::fmt::Display| SettingsError(format!("{}: {error}", path.display()));
        let mut config: Self = match std::fs::read_to_string(&path) {
            // The whole error would quote the line, which can hold a key.
            Ok(text) => toml::from_str(&text).map_err(|error| {
                let before = text
                    .get(..error.span().map_or(0, |span| span.start))
                    .unwrap_or_default();
                wrong(&format!(
                    "line {}: {}",
                    before.matches('\n').count() + 1,
                    error.message()
                ))
            })?,
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Self::default(),
            Err(error) => return Err(wrong(&error)),
        };
        Settings::layered(&[&config.defaults]).map_err(|error| wrong(&error))?;
        let named = config.provider_config.as_ref().map(|path| home.join(path));
        if let Some(path) =
            named.or_else(|| Some(home.join("provider-config.yaml")).filter(|path| path.exists()))
        {
            config.keys.add_subfinder_file(&path)?;
        }
        Ok(Self { home, ..config })
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            home: PathBuf::new(),
            database_url: None,
            redis: None,
            secret_key: None,
            org: None,
            neo4j: None,
            bucket: None,
            start_interval: 300,
            max_runs: const { NonZeroUsize::new(4).unwrap() },
            max_store_mb: None,
            audit_days: const { NonZeroU16::new(730).unwrap() },
            routable_nets: Vec::new(),
            server: ServerConfig::default(),
            defaults: Overrides::new(),
            source_urls: BTreeMap::new(),
            source_rates: BTreeMap::new(),
            keys: Keys::default(),
            provider_config: None,
            key_rotation: const { NonZeroU32::new(10).unwrap() },
            private_suffixes: Vec::new(),
            model: ModelConfig::default(),
        }
    }
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self {
            allowed_hosts: Vec::new(),
            allowed_origins: Vec::new(),
            calls_per_minute: const { NonZeroU32::new(600).unwrap() },
            elicitation: true,
            sign_in_minutes: const { NonZeroU16::new(15).unwrap() },
            oauth: None,
            release_url: None,
        }
    }
}
