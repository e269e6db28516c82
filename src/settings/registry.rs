//! Every setting, with its type, default, bounds and description, and who may set it.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;
use std::sync::LazyLock;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Header, HeaderText, Hook, HookMode, PemCertificates, SettingsError};
use crate::model::text::{clean, data_lines, quoted};
use crate::model::{PortList, Stage};
use crate::scope::{Entry, Window};

/// Settings that differ from their defaults, by name.
pub type Overrides = Map<String, Value>;

macro_rules! settings {
    (
        tuning { $($(#[$tm:meta])* $tuning:ident: $tt:ty = $td:expr,)* }
        operator { $($(#[$om:meta])* $operator:ident: $ot:ty = $od:expr,)* }
    ) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct Settings {
            $($(#[$tm])* pub $tuning: $tt,)*
            $($(#[$om])* pub $operator: $ot,)*
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($tuning: $td,)* $($operator: $od,)* }
            }
        }

        impl Settings {
            /// The settings that decide where packets or data go. No agent or preset can set them.
            pub const OPERATOR_ONLY: &[&str] = &[$(stringify!($operator)),*];
        }
    };
}

settings! {
    tuning {
        /// Stages that do not run. Those that ask providers stay off if the operator has switched them off.
        stages_off: Vec<Stage> = Vec::new(),
        /// Switches off the noisy stages and checks and slows the run, when it starts. It only ever lowers a setting.
        stealth: bool = false,
        /// Connections, probes and requests a second, where that is less than the operator's ceiling.
        #[schemars(range(min = 1, max = 1_000_000))]
        pace: Option<u32> = None,
        /// How many tasks run at once, in percent of the usual.
        #[schemars(range(min = 1, max = 400))]
        concurrency: u32 = 100,
        /// Seconds that a run may take, without its pauses. It then publishes what it has, and fails.
        #[schemars(range(min = 1, max = 2_592_000))]
        run_timeout: u32 = 86_400,
        /// Seconds that one stage may take. The run then goes on without it.
        #[schemars(range(min = 1, max = 2_592_000))]
        stage_timeout: u32 = 43_200,
        /// The most seconds that a run waits for failed resolvers or a failed network. It waits as long as it has worked, and at least 20.
        #[schemars(range(min = 0, max = 86_400))]
        outage_timeout: u32 = 600,
        /// Providers that are not asked. Those that the operator has switched off stay off.
        sources_off: Vec<String> = Vec::new(),
        /// Checks that do not run.
        checks_off: Vec<String> = Vec::new(),
        /// The registered word list for guessing names.
        word_list: String = super::word_lists::BUILT_IN.to_owned(),
        /// How many of its words are tried in a branch.
        #[schemars(range(min = 0, max = 1_000_000))]
        max_words: u32 = 200_000,
        /// How many branches, such as `dev.acme.com`, are searched with the word list.
        #[schemars(range(min = 0, max = 10_000))]
        max_branches: u32 = 100,
        /// How many names have their variations tried. One branch takes at most 300 of them.
        #[schemars(range(min = 0, max = 100_000))]
        max_permuted: u32 = 2000,
        /// How many names are looked into in all.
        #[schemars(range(min = 1, max = 2_000_000))]
        max_names: u32 = 250_000,
        /// How many names are taken from one certificate or one site.
        #[schemars(range(min = 0, max = 10_000))]
        max_names_per_lead: u32 = 200,
        /// TCP ports, likeliest first, as in `80,443,8000-8100`.
        ports: PortList = default_ports(),
        /// Probe ports with half-open connections where the process may: on Linux, with `CAP_NET_RAW`.
        syn_probes: bool = true,
        /// Seconds to wait for a connection or a TLS handshake.
        #[schemars(range(min = 1, max = 60))]
        connect_timeout: u32 = 5,
        /// Seconds for one HTTP request, to the last byte.
        #[schemars(range(min = 1, max = 120))]
        request_timeout: u32 = 10,
        /// Kilobytes of one HTTP body that are read, after decoding.
        #[schemars(range(min = 16, max = 16_384))]
        max_body_kb: u32 = 2048,
        /// How many linked pages of one site are requested.
        #[schemars(range(min = 0, max = 5000))]
        max_pages: u32 = 100,
        /// How many links from the front page the crawl goes.
        #[schemars(range(min = 0, max = 50))]
        max_depth: u32 = 6,
        /// How many URLs that differ only in numbers or ids are requested.
        #[schemars(range(min = 1, max = 1000))]
        max_per_shape: u32 = 5,
        /// How many scripts of one site are read, and as many source maps.
        #[schemars(range(min = 0, max = 1000))]
        max_scripts: u32 = 40,
        /// How many paths that scripts, API descriptions and archives name are requested of one site.
        #[schemars(range(min = 0, max = 5000))]
        max_endpoints: u32 = 100,
        /// Seconds that the crawl of one site may take. It does not apply under `max_rate`.
        #[schemars(range(min = 5, max = 86_400))]
        crawl_timeout: u32 = 180,
        /// The registered word list for guessing paths.
        path_list: String = super::word_lists::BUILT_IN.to_owned(),
        /// How many of its words are tried on each site.
        #[schemars(range(min = 0, max = 100_000))]
        max_path_words: u32 = 24,
        /// The registered word list for guessing hidden parameters.
        parameter_list: String = super::word_lists::BUILT_IN.to_owned(),
        /// How many of its words are tried on each of a site's first ten pages.
        #[schemars(range(min = 0, max = 10_000))]
        max_parameter_words: u32 = 0,
        /// How many words of `word_list` are tried as virtual hosts on each web port of your own machines.
        #[schemars(range(min = 0, max = 10_000))]
        max_virtual_hosts: u32 = 0,
        /// How many times in all one of your machines is asked for a site that lies behind a CDN or a firewall.
        #[schemars(range(min = 0, max = 1_000_000))]
        max_origin_tests: u32 = 4000,
        /// Days before its end at which a certificate is reported as expiring.
        #[schemars(range(min = 1, max = 365))]
        expiry_days: u32 = 30,
        /// Seconds that one source may take.
        #[schemars(range(min = 1, max = 1800))]
        source_timeout: u32 = 120,
        /// How many pages of one source's answer are read.
        #[schemars(range(min = 1, max = 10_000))]
        max_source_pages: u32 = 200,
        /// Hours for which a provider's answer is used again. Names that cost no quota are always fetched afresh.
        #[schemars(range(min = 0, max = 720))]
        cache_hours: u32 = 24,
        /// How many addresses are looked up at the providers of host data.
        #[schemars(range(min = 0, max = 100_000))]
        max_intel_hosts: u32 = 100,
        /// How many addresses get their network's holder and autonomous system.
        #[schemars(range(min = 0, max = 1_000_000))]
        max_registry_hosts: u32 = 500,
    }
    operator {
        /// The ceiling: connections, probes and requests a second. DNS lookups have a second budget of the same size.
        #[schemars(range(min = 1, max = 1_000_000))]
        max_rate: Option<u32> = None,
        /// Port probes a second, at most, when there is no lower ceiling.
        #[schemars(range(min = 1, max = 1_000_000))]
        probe_rate: u32 = 8000,
        /// When scans may run, as in `Mon-Fri 09:00-17:00 Europe/Berlin`.
        window: Option<Window> = None,
        /// DNS resolvers, as `address` or `address:port`, in place of the system's.
        resolvers: Vec<ResolverAddress> = Vec::new(),
        /// Private networks in which in-scope names may be contacted. They are never swept.
        #[schemars(with = "Vec<String>")]
        reachable_nets: Vec<IpNet> = Vec::new(),
        /// Names or wildcards whose machines are yours, though a CNAME or a CDN range says otherwise.
        self_hosted: Vec<Entry> = Vec::new(),
        /// The User-Agent of every request to a target.
        user_agent: HeaderText = HeaderText(http::HeaderValue::from_static(USER_AGENT)),
        /// An identifying header for every request to a target, as `Name: value`.
        header: Option<Header> = None,
        /// The certificates of a private CA, as PEM. A host whose certificate it has signed may be sent a session.
        session_ca: Option<PemCertificates> = None,
        /// Send sessions to hosts that have not proved their name, to third parties' machines, and over plain HTTP where a session's entry names it.
        dangerous_send_sessions_unverified: bool = false,
        /// Refuse a run unless every domain's TXT proof is in place at that moment.
        require_proof: bool = false,
        /// Let a TXT proof approve the pending entries of its domain.
        proof_approves: bool = false,
        /// Allow the checks that send made-up purges, sign-ins and cache probes.
        intrusive_checks: bool = false,
        /// The external scanners that run, by the names of their manifests.
        scanners: Vec<String> = Vec::new(),
        /// Run external scanners even where no sandbox can be had. Only their arguments then hold them to the scope.
        dangerous_run_scanners_unsandboxed: bool = false,
        /// The folder of nuclei's templates, in place of `nuclei-templates` in the account's home folder.
        nuclei_templates: Option<String> = None,
        /// The tags of the templates that nuclei runs. Without any it runs all that do no harm.
        nuclei_tags: Vec<String> = Vec::new(),
        /// The master switch for the model of `vedette.toml`, which is then shown parts of pages.
        use_model: bool = false,
        /// Hooks of the model that are not asked.
        hooks_off: Vec<Hook> = Vec::new(),
        /// Hooks whose answers are only logged.
        hooks_in_shadow: Vec<Hook> = vec![Hook::ToolHealth],
    }
}

/// An address, with port 53 unless another is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResolverAddress(pub SocketAddr);

impl Settings {
    /// Returns the defaults with each layer applied in turn. A later layer wins.
    pub fn layered(layers: &[&Overrides]) -> Result<Self, SettingsError> {
        let merged: Overrides = layers.iter().flat_map(|layer| (*layer).clone()).collect();
        for (name, value) in &merged {
            Self::check(name, value)?;
        }
        serde_json::from_value(merged.into()).map_err(|error| SettingsError(error.to_string()))
    }

    /// Splits overrides into those that only the operator may set, and the tuning.
    pub fn split(overrides: &Overrides) -> (Overrides, Overrides) {
        overrides
            .clone()
            .into_iter()
            .partition(|(name, _)| Self::OPERATOR_ONLY.contains(&name.as_str()))
    }

    /// Returns whether a stage is switched on.
    pub fn runs(&self, stage: Stage) -> bool {
        // Switching off `sources` stops the queries to every provider.
        let asks_providers = matches!(stage, Stage::Intel | Stage::Registry);
        !self
            .stages_off
            .iter()
            .any(|off| *off == stage || asks_providers && *off == Stage::Sources)
    }

    /// Scales the concurrency `usual` by the `concurrency` setting and by the number of available
    /// sockets.
    pub fn at_once(&self, usual: usize, sockets: usize) -> usize {
        (usual * self.concurrency as usize * sockets.min(4096) / (100 * 4096)).max(2)
    }

    pub fn mode_of(&self, hook: Hook) -> HookMode {
        if !self.use_model || self.hooks_off.contains(&hook) {
            HookMode::Off
        } else if self.hooks_in_shadow.contains(&hook) {
            HookMode::Shadow
        } else {
            HookMode::Act
        }
    }

    /// The JSON Schema of each setting, by name.
    pub fn schemas() -> &'static Map<String, Value> {
        static SCHEMAS: LazyLock<Map<String, Value>> = LazyLock::new(|| {
            let inlined = schemars::generate::SchemaSettings::draft2020_12()
                .with(|s| s.inline_subschemas = true);
            let root = inlined.into_generator().into_root_schema_for::<Settings>();
            root.get("properties")
                .and_then(Value::as_object)
                .cloned()
                .unwrap_or_default()
        });
        &SCHEMAS
    }

    pub fn schema_of(name: &str) -> Result<&'static Value, SettingsError> {
        Self::schemas().get(name).ok_or_else(|| {
            let known: Vec<&str> = Self::schemas().keys().map(String::as_str).collect();
            SettingsError(format!(
                "{} is not a setting; the settings are {}",
                quoted(name),
                known.join(", ")
            ))
        })
    }

    pub(super) fn check(name: &str, value: &Value) -> Result<(), SettingsError> {
        let schema = Self::schema_of(name)?;
        let bound = |which: &str| schema.get(which).and_then(Value::as_i64);
        if let (Some(min), Some(max), Some(number)) =
            (bound("minimum"), bound("maximum"), value.as_i64())
            && !(min..=max).contains(&number)
        {
            return Err(SettingsError(format!(
                "{name}: must be from {min} to {max}"
            )));
        }
        let alone = Overrides::from_iter([(name.to_owned(), value.clone())]);
        let read = serde_json::from_value::<Self>(alone.into());
        read.map(drop)
            .map_err(|error| SettingsError(format!("{name}: {}", clean(&error.to_string(), 400))))
    }
}

impl FromStr for ResolverAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let socket = text.parse().or_else(|_| {
            text.parse::<IpAddr>()
                .map(|address| SocketAddr::new(address, 53))
        });
        socket.map(Self).map_err(|_| {
            format!(
                "{} is not an address, or an address and a port",
                quoted(text)
            )
        })
    }
}

impl fmt::Display for ResolverAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

crate::model::stored_as_text!(ResolverAddress);

/// The list is parsed once, because every read of the settings begins with their defaults.
fn default_ports() -> PortList {
    static PORTS: LazyLock<PortList> = LazyLock::new(|| {
        let lines: Vec<&str> = data_lines(include_str!("../../data/ports.txt")).collect();
        lines.join(" ").parse().unwrap_or_default()
    });
    PORTS.clone()
}

const USER_AGENT: &str = concat!(
    "Mozilla/5.0 (compatible; Vedette/",
    env!("CARGO_PKG_VERSION"),
    ")"
);

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn layer(value: Value) -> Overrides {
        value.as_object().unwrap().clone()
    }

    #[test]
    fn about_a_thousand_ports_are_scanned_with_the_data_stores() {
        let ports = Settings::default().ports.ports();
        assert!((950..1100).contains(&ports.len()), "{}", ports.len());
        assert!(
            [3306, 5432, 6379, 9200, 11211, 27017]
                .iter()
                .all(|port| ports.contains(port))
        );
    }

    #[test]
    fn a_later_layer_wins() {
        let settings = Settings::layered(&[
            &layer(json!({ "max_rate": 5, "max_words": 9 })),
            &layer(json!({ "max_rate": 7 })),
        ])
        .unwrap();
        assert_eq!((settings.max_rate, settings.max_words), (Some(7), 9));
    }

    #[test]
    fn an_error_names_the_setting() {
        let error = |value| Settings::layered(&[&layer(value)]).unwrap_err().to_string();
        assert_eq!(
            error(json!({ "max_rate": 0 })),
            "max_rate: must be from 1 to 1000000"
        );
        assert!(error(json!({ "resolvers": ["dns.test"] })).starts_with("resolvers:"));
        assert!(error(json!({ "speed": 1 })).contains("is not a setting"));
    }
}
