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

/// The configuration of a home. It has no `Debug`, because it can hold a password and a key.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(skip)]
    pub home: PathBuf,
    /// The database's URL, or `None` for SQLite in the home.
    #[serde(skip)]
    pub database_url: Option<String>,
    /// If Redis is configured, worker processes execute the tasks of runs.
    #[serde(skip)]
    pub redis: Option<redis::Client>,
    /// The key that encrypts stored secrets, as 64 hexadecimal digits, or `None` for the key file
    /// in the home.
    #[serde(skip)]
    pub secret_key: Option<String>,
    /// The organisation in which the operator acts. `None` for the default one.
    #[serde(skip)]
    pub org: Option<String>,
    /// If Neo4j is configured, the graph is mirrored there.
    #[serde(skip)]
    pub neo4j: Option<Neo4jUrl>,
    /// The object store, or `None` to keep files in the home.
    #[serde(skip)]
    pub bucket: Option<BucketUrl>,
    /// The minimum number of seconds between the starts of one project's full runs.
    pub start_interval: u32,
    /// The maximum number of full runs at once, across all projects.
    pub max_runs: NonZeroUsize,
    /// The size limit of the SQLite file. At the limit, SQLite behaves as on a full disk.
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
    /// The number of calls that one key of a pool makes before the next key takes over.
    pub key_rotation: NonZeroU32,
    /// No name below these is sent to a provider.
    pub private_suffixes: Vec<DomainName>,
    pub model: ModelConfig,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerConfig {
    /// The allowed values of `Host`, besides loopback and the listening address.
    pub allowed_hosts: Vec<String>,
    /// Values of `Origin` that are served. A request with any other is refused.
    pub allowed_origins: Vec<String>,
    pub calls_per_minute: NonZeroU32,
    /// Whether a client's user may approve scope when asked through the client.
    pub elicitation: bool,
    /// How long the token of a sign-in lasts.
    pub sign_in_minutes: NonZeroU16,
    pub oauth: Option<OauthConfig>,
    /// The URL that describes the latest release, in the format of GitHub's API. Without it, there
    /// is no update check.
    pub release_url: Option<ServiceUrl>,
}

/// An authorisation server whose access tokens are accepted.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OauthConfig {
    /// The issuer, exactly as its tokens give it in `iss`.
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
        let invalid = |_| {
            SettingsError("VEDETTE_REDIS_URL is not of the form redis://:PASSWORD@HOST:PORT".into())
        };
        config.redis = variable("VEDETTE_REDIS_URL")
            .map(redis::Client::open)
            .transpose()
            .map_err(invalid)?;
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
            let invalid = |_| {
                SettingsError(format!(
                    "VEDETTE_START_INTERVAL: {} is not a number of seconds",
                    quoted(&seconds)
                ))
            };
            config.start_interval = seconds.trim().parse().map_err(invalid)?;
        }
        for net in variable("VEDETTE_ROUTABLE_NETS")
            .unwrap_or_default()
            .split([',', ' '])
            .filter(|net| !net.is_empty())
        {
            let invalid = |_| {
                SettingsError(format!(
                    "VEDETTE_ROUTABLE_NETS: {} is not a CIDR",
                    quoted(net)
                ))
            };
            config.routable_nets.push(net.parse().map_err(invalid)?);
        }
        Ok(config)
    }

    /// Reads a home's `vedette.toml`, if it has one.
    pub fn in_home(home: PathBuf) -> Result<Self, SettingsError> {
        let path = home.join("vedette.toml");
        let invalid =
            |error: &dyn std::fmt::Display| SettingsError(format!("{}: {error}", path.display()));
        let mut config: Self = match std::fs::read_to_string(&path) {
            // The whole error would quote the line, which can hold a key.
            Ok(text) => toml::from_str(&text).map_err(|error| {
                let before = text
                    .get(..error.span().map_or(0, |span| span.start))
                    .unwrap_or_default();
                invalid(&format!(
                    "line {}: {}",
                    before.matches('\n').count() + 1,
                    error.message()
                ))
            })?,
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Self::default(),
            Err(error) => return Err(invalid(&error)),
        };
        Settings::layered(&[&config.defaults]).map_err(|error| invalid(&error))?;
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
