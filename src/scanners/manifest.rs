//! Manifests, which describe how to run an external scanner. The built-in ones are in the
//! repository's `tools/`, and the operator's are in `tools/` in the home.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::Deserialize;

use crate::model::text::{pattern, quoted};
use crate::model::vocabulary;
use crate::settings::SettingsError;

/// The description of one external scanner, as read from a TOML file.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub purpose: String,
    /// A name on `PATH`, or a full path.
    pub program: String,
    /// The command that installs the program.
    #[serde(default)]
    pub install: String,
    /// The arguments that make the program print its version.
    pub(super) version_arguments: Vec<String>,
    /// A regular expression whose first group captures the version.
    pub(super) version_pattern: String,
    pub(super) takes: TargetKind,
    pub reach: NetworkAccess,
    /// Whether running the program causes packets to reach the target.
    pub active: bool,
    /// The time limit of one run, in seconds.
    pub(super) timeout: u32,
    pub output: OutputFormat,
    pub(super) arguments: Vec<String>,
    /// Arguments that are put first when the target is an IPv6 address.
    #[serde(default)]
    pub(super) ipv6_arguments: Vec<String>,
    /// Arguments that are put first when Vedette runs as root.
    #[serde(default)]
    pub(super) root_arguments: Vec<String>,
    /// The template of the program's standard input.
    #[serde(default)]
    pub(super) input: String,
}

vocabulary! {
    /// The kind of [`ScanTarget`](super::ScanTarget) that a scanner accepts.
    pub enum TargetKind { Domain, System, Address, Tls, Site }
}

vocabulary! {
    /// Where a scanner's packets go: nowhere, to its own providers, through the gate's resolver or
    /// proxy, or directly to one address.
    pub enum NetworkAccess { Nothing, Providers, Resolver, Proxy, Direct }
}

vocabulary! {
    /// The format of a scanner's output. All but `Png` are parsed like an imported file.
    pub enum OutputFormat { Json, Xml, Lines, Png }
}

/// Loads every manifest, by name. An operator's manifest replaces a built-in one of the same name.
pub fn manifests(home: &Path) -> Result<BTreeMap<String, Manifest>, SettingsError> {
    let mut all = BTreeMap::new();
    for (name, text) in BUILT_IN {
        all.insert(
            (*name).to_owned(),
            Manifest::read(name, text).map_err(SettingsError)?,
        );
    }
    let files = std::fs::read_dir(home.join("tools"))
        .into_iter()
        .flatten()
        .flatten()
        .map(|file| file.path());
    for path in files.filter(|path| path.extension() == Some("toml".as_ref())) {
        let name = path
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        let read = std::fs::read_to_string(&path)
            .map_err(|error| error.to_string())
            .and_then(|text| Manifest::read(&name, &text));
        all.insert(
            name,
            read.map_err(|why| {
                SettingsError(format!("{}: {why}; fix or remove the file", path.display()))
            })?,
        );
    }
    Ok(all)
}

impl Manifest {
    /// Parses a manifest, and rejects one whose arguments would let the program bypass the gate.
    fn read(name: &str, text: &str) -> Result<Self, String> {
        let manifest: Self = toml::from_str(text).map_err(|error| error.message().to_owned())?;
        if !name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        {
            return Err("its name must be of letters, digits, `-` and `_`".to_owned());
        }
        Regex::new(&manifest.version_pattern)
            .map_err(|_| "version_pattern is not a regular expression")?;
        let (kind_placeholders, allowed_access): (&[&str], &[NetworkAccess]) = match manifest.takes
        {
            TargetKind::Domain => (
                &["domain", "words"],
                &[
                    NetworkAccess::Nothing,
                    NetworkAccess::Providers,
                    NetworkAccess::Resolver,
                ],
            ),
            TargetKind::System => (&["asn"], &[NetworkAccess::Providers]),
            TargetKind::Address => (
                &["address", "ports", "all_ports", "rate"],
                &[NetworkAccess::Direct],
            ),
            TargetKind::Tls => (
                &["address", "socket", "name", "rate"],
                &[NetworkAccess::Direct],
            ),
            TargetKind::Site => (
                &["url", "paths", "tags", "templates"],
                &[NetworkAccess::Proxy],
            ),
        };
        if let Some(unknown) = manifest
            .placeholders()
            .find(|word| !kind_placeholders.contains(word) && !COMMON_PLACEHOLDERS.contains(word))
        {
            return Err(format!(
                "{} is unknown; there are {}",
                quoted(unknown),
                [kind_placeholders, &COMMON_PLACEHOLDERS]
                    .concat()
                    .join(", ")
            ));
        }
        let uses_any = |words: &[&str]| words.iter().any(|word| manifest.uses(word));
        let is_confined = match manifest.reach {
            NetworkAccess::Nothing | NetworkAccess::Providers => true,
            NetworkAccess::Resolver => uses_any(&["resolver", "resolver_file"]),
            NetworkAccess::Proxy => uses_any(&["proxy", "proxy_address"]),
            NetworkAccess::Direct => {
                uses_any(&["socket"]) || uses_any(&["rate"]) && uses_any(&["ports", "all_ports"])
            }
        };
        if !allowed_access.contains(&manifest.reach) || !is_confined {
            return Err("its `reach` must suit what it takes, and its arguments must pass on the proxy, the resolver, or the ports and the rate".to_owned());
        }
        if manifest.active
            != matches!(
                manifest.reach,
                NetworkAccess::Resolver | NetworkAccess::Proxy | NetworkAccess::Direct
            )
        {
            return Err(
                "it is `active` exactly if its reach is resolver, proxy or direct".to_owned(),
            );
        }
        Ok(manifest)
    }

    /// Whether an argument or the standard input contains `{placeholder}`.
    pub fn uses(&self, placeholder: &str) -> bool {
        self.placeholders().any(|word| word == placeholder)
    }

    fn placeholders(&self) -> impl Iterator<Item = &str> {
        let texts = [&self.arguments, &self.ipv6_arguments, &self.root_arguments]
            .into_iter()
            .flatten()
            .chain([&self.input]);
        texts
            .flat_map(|text| PLACEHOLDER.find_iter(text))
            .map(|found| found.as_str().trim_matches(['{', '}']))
    }
}

/// Fills the placeholders of one argument, which stays a single argument whatever the values hold.
/// Returns `None` if a value is empty or could be mistaken for a flag.
pub(super) fn fill(template: &str, values: &BTreeMap<&str, String>) -> Option<String> {
    let mut is_complete = true;
    let filled = PLACEHOLDER.replace_all(template, |found: &Captures<'_>| {
        let value = values
            .get(&found[1])
            .filter(|value| !value.is_empty() && !value.starts_with('-'));
        is_complete &= value.is_some();
        value.cloned().unwrap_or_default()
    });
    is_complete.then(|| filled.into_owned())
}

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{([a-z_]+)\}"));

const COMMON_PLACEHOLDERS: [&str; 7] = [
    "proxy",
    "proxy_address",
    "proxy_password",
    "resolver",
    "resolver_file",
    "output",
    "folder",
];

const BUILT_IN: &[(&str, &str)] = &[
    ("alterx", include_str!("../../tools/alterx.toml")),
    ("amass", include_str!("../../tools/amass.toml")),
    ("asnmap", include_str!("../../tools/asnmap.toml")),
    ("chromium", include_str!("../../tools/chromium.toml")),
    ("dnsx", include_str!("../../tools/dnsx.toml")),
    ("ffuf", include_str!("../../tools/ffuf.toml")),
    ("gau", include_str!("../../tools/gau.toml")),
    ("httpx", include_str!("../../tools/httpx.toml")),
    ("katana", include_str!("../../tools/katana.toml")),
    ("masscan", include_str!("../../tools/masscan.toml")),
    ("naabu", include_str!("../../tools/naabu.toml")),
    ("nmap", include_str!("../../tools/nmap.toml")),
    ("nuclei", include_str!("../../tools/nuclei.toml")),
    ("shuffledns", include_str!("../../tools/shuffledns.toml")),
    ("subfinder", include_str!("../../tools/subfinder.toml")),
    ("tlsx", include_str!("../../tools/tlsx.toml")),
];
