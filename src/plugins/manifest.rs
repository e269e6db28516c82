//! How an external scanner is run. The built-in manifests lie in `tools/`, and the operator's in `tools/` of the home.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::Deserialize;

use crate::model::text::{pattern, quoted};
use crate::model::vocabulary;
use crate::settings::SettingsError;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub purpose: String,
    /// A name on `PATH`, or a full path.
    pub program: String,
    /// How to get it.
    #[serde(default)]
    pub install: String,
    /// The arguments that make it print its version, and an expression whose first group finds that.
    pub(super) version_arguments: Vec<String>,
    pub(super) version_pattern: String,
    pub(super) takes: Takes,
    pub reach: Reach,
    /// Whether packets reach the target because of it.
    pub active: bool,
    /// In seconds.
    pub(super) timeout: u32,
    pub output: Yield,
    pub(super) arguments: Vec<String>,
    /// These go first, for an IPv6 address and under the root account.
    #[serde(default)]
    pub(super) ipv6_arguments: Vec<String>,
    #[serde(default)]
    pub(super) root_arguments: Vec<String>,
    /// Its standard input.
    #[serde(default)]
    pub(super) input: String,
}

vocabulary! {
    pub enum Takes { Domain, System, Address, Tls, Site }
}

vocabulary! {
    /// Where its packets go: nowhere, to providers of its own, through the gate's resolver or proxy, or straight to one address.
    pub enum Reach { Nothing, Providers, Resolver, Proxy, Direct }
}

vocabulary! {
    /// The first three are read as a file that is imported.
    pub enum Yield { Json, Xml, Lines, Png }
}

/// By name. One of the operator's replaces a built-in one.
pub fn manifests(home: &Path) -> Result<BTreeMap<String, Manifest>, SettingsError> {
    let mut all = BTreeMap::new();
    for (name, text) in BUILT_IN {
        all.insert((*name).to_owned(), Manifest::read(name, text).map_err(SettingsError)?);
    }
    let files = std::fs::read_dir(home.join("tools")).into_iter().flatten().flatten().map(|file| file.path());
    for path in files.filter(|path| path.extension() == Some("toml".as_ref())) {
        let name = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
        let read = std::fs::read_to_string(&path)
            .map_err(|error| error.to_string())
            .and_then(|text| Manifest::read(&name, &text));
        all.insert(
            name,
            read.map_err(|why| SettingsError(format!("{}: {why}; mend or remove the file", path.display())))?,
        );
    }
    Ok(all)
}

impl Manifest {
    fn read(name: &str, text: &str) -> Result<Self, String> {
        let manifest: Self = toml::from_str(text).map_err(|error| error.message().to_owned())?;
        if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
            return Err("its name must be of letters, digits, `-` and `_`".to_owned());
        }
        Regex::new(&manifest.version_pattern).map_err(|_| "version_pattern is not a regular expression")?;
        let (own, reaches): (&[&str], &[Reach]) = match manifest.takes {
            Takes::Domain => (&["domain", "words"], &[Reach::Nothing, Reach::Providers, Reach::Resolver]),
            Takes::System => (&["asn"], &[Reach::Providers]),
            Takes::Address => (&["address", "ports", "all_ports", "rate"], &[Reach::Direct]),
            Takes::Tls => (&["address", "socket", "name", "rate"], &[Reach::Direct]),
            Takes::Site => (&["url", "paths", "tags", "templates"], &[Reach::Proxy]),
        };
        if let Some(unknown) = manifest.placeholders().find(|word| !own.contains(word) && !COMMON.contains(word)) {
            return Err(format!("{} is unknown; there are {}", quoted(unknown), [own, &COMMON].concat().join(", ")));
        }
        let is_told = |words: &[&str]| words.iter().any(|word| manifest.uses(word));
        let is_held = match manifest.reach {
            Reach::Nothing | Reach::Providers => true,
            Reach::Resolver => is_told(&["resolver", "resolver_file"]),
            Reach::Proxy => is_told(&["proxy", "proxy_address"]),
            Reach::Direct => is_told(&["socket"]) || is_told(&["rate"]) && is_told(&["ports", "all_ports"]),
        };
        if !reaches.contains(&manifest.reach) || !is_held {
            return Err("its `reach` must suit what it takes, and its arguments must pass on the proxy, the resolver, or the ports and the rate".to_owned());
        }
        if manifest.active != matches!(manifest.reach, Reach::Resolver | Reach::Proxy | Reach::Direct) {
            return Err("it is `active` exactly if its reach is resolver, proxy or direct".to_owned());
        }
        Ok(manifest)
    }

    pub fn uses(&self, placeholder: &str) -> bool {
        self.placeholders().any(|word| word == placeholder)
    }

    fn placeholders(&self) -> impl Iterator<Item = &str> {
        let texts =
            [&self.arguments, &self.ipv6_arguments, &self.root_arguments].into_iter().flatten().chain([&self.input]);
        texts.flat_map(|text| PLACEHOLDER.find_iter(text)).map(|found| found.as_str().trim_matches(['{', '}']))
    }
}

/// One argument, which stays one whatever the values hold. `None` if a value is empty, or would pass for a flag.
pub(super) fn fill(template: &str, values: &BTreeMap<&str, String>) -> Option<String> {
    let mut is_whole = true;
    let filled = PLACEHOLDER.replace_all(template, |found: &Captures<'_>| {
        let value = values.get(&found[1]).filter(|value| !value.is_empty() && !value.starts_with('-'));
        is_whole &= value.is_some();
        value.cloned().unwrap_or_default()
    });
    is_whole.then(|| filled.into_owned())
}

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{([a-z_]+)\}"));

const COMMON: [&str; 7] = ["proxy", "proxy_address", "proxy_password", "resolver", "resolver_file", "output", "folder"];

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
