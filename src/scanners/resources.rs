//! The network resources that the gate grants to one scanner run, and the command line that passes
//! them to the program.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use tokio::process::Command;

use super::manifest::fill;
use super::process::{TempFolder, is_root};
use super::{Manifest, NetworkAccess, ScanTarget};
use crate::net::dns::Relay;
use crate::net::proxy::Proxy;
use crate::net::sandbox::{RESOLVER_INSIDE, Sandbox, SandboxEgress, upstream_proxy};
use crate::net::{Gate, RateShare};

/// The values from a run's settings that fill a manifest's placeholders.
#[derive(Default)]
pub struct ScanInputs<'a> {
    /// The word list for guessing subdomains.
    pub words: &'a [String],
    /// The word list for guessing paths.
    pub paths: &'a [String],
    pub ports: &'a [u16],
    /// The nuclei tags to select.
    pub tags: Vec<String>,
    /// The paths of the templates that nuclei may run.
    pub templates: &'a [String],
}

/// The proxy, the DNS relay and, for a scanner that connects directly, the rate share of one
/// scanner run. Dropping it releases them.
pub(super) struct ScannerResources<'a> {
    pub(super) proxy: Proxy,
    pub(super) relay: Relay,
    pub(super) rate_share: Option<RateShare<'a>>,
    pub(super) is_sandboxed: bool,
}

impl<'a> ScannerResources<'a> {
    /// Starts the proxy and the relay, and reserves the rate share. Returns `None` if the scope
    /// leaves the program nothing to scan.
    pub(super) async fn acquire(
        gate: &'a Arc<Gate>,
        manifest: &Manifest,
        scan_target: &'a ScanTarget,
        inputs: &ScanInputs<'_>,
    ) -> Result<Option<Self>, String> {
        let is_sandboxed = match Sandbox::check(manifest.reach == NetworkAccess::Direct).await {
            Ok(()) => true,
            Err(_) if gate.policy().settings.dangerous_run_scanners_unsandboxed => false,
            Err(why) => {
                return Err(format!(
                    "it has no sandbox, since {why}; see dangerous_run_scanners_unsandboxed"
                ));
            }
        };
        let share = match scan_target {
            ScanTarget::Address(target) if manifest.uses("all_ports") => {
                Some(gate.reserve_share(target, (1..=u16::MAX).collect()).await?)
            }
            ScanTarget::Address(target) => {
                Some(gate.reserve_share(target, inputs.ports.to_vec()).await?)
            }
            ScanTarget::Tls { target, port } => {
                Some(gate.reserve_share(target, vec![*port]).await?)
            }
            _ => None,
        };
        let allowed_site = if let ScanTarget::Site { site, target, .. } = scan_target {
            Some((site.clone(), target.clone()))
        } else {
            None
        };
        let has_entry_path = allowed_site
            .as_ref()
            .is_none_or(|(site, _)| !gate.policy().rules.entry_paths(site).is_empty());
        if !has_entry_path || share.as_ref().is_some_and(|share| share.ports.is_empty()) {
            return Ok(None);
        }
        let opened = tokio::try_join!(Proxy::start(gate, allowed_site), Relay::start(gate));
        let (proxy, relay) = opened.map_err(|_| "no loopback port could be opened for it")?;
        Ok(Some(Self {
            proxy,
            relay,
            rate_share: share,
            is_sandboxed,
        }))
    }

    /// Returns the routes out of the sandbox that this scanner may use.
    pub(super) fn ways(&self, manifest: &Manifest) -> SandboxEgress<'_> {
        let (asks_providers, share) = (
            manifest.reach == NetworkAccess::Providers,
            self.rate_share.as_ref(),
        );
        SandboxEgress {
            proxy: self.proxy.address(),
            asks_providers,
            resolver: self.relay.address,
            share,
        }
    }

    /// Returns the proxy URL for the program, or an empty string if it should contact its providers
    /// directly.
    fn proxy_url(&self, manifest: &Manifest) -> String {
        match (manifest.reach, upstream_proxy()) {
            (NetworkAccess::Providers, upstream) if !self.is_sandboxed => {
                upstream.map(String::from).unwrap_or_default()
            }
            // These credentials are forwarded to the machine's upstream proxy.
            (NetworkAccess::Providers, Some(upstream)) if !upstream.username().is_empty() => {
                let (user, password) =
                    (upstream.username(), upstream.password().unwrap_or_default());
                format!("http://{user}:{password}@{}", self.proxy.address())
            }
            (NetworkAccess::Providers, _) => format!("http://{}", self.proxy.address()),
            _ => self.proxy.url(),
        }
    }

    /// Builds the command line by filling the manifest's placeholders, and writes the list files
    /// that they refer to.
    pub(super) fn command(
        &self,
        gate: &Gate,
        folder: &TempFolder,
        manifest: &Manifest,
        scan_target: &ScanTarget,
        inputs: &ScanInputs<'_>,
    ) -> io::Result<Command> {
        let display = |path: &Path| path.display().to_string();
        let resolver = if self.is_sandboxed {
            RESOLVER_INSIDE
        } else {
            self.relay.address
        };
        let mut values = BTreeMap::from([
            ("proxy", self.proxy_url(manifest)),
            ("proxy_address", self.proxy.address().to_string()),
            ("proxy_password", self.proxy.password().to_owned()),
            ("resolver", resolver.to_string()),
            ("folder", display(folder.path())),
            (
                "output",
                display(&folder.path().join(output_name(manifest))),
            ),
            ("tags", inputs.tags.join(",")),
        ]);
        // shuffledns adds `:53` to each line of this file, even to one that has a port.
        let resolvers = [if self.is_sandboxed {
            resolver.ip().to_string()
        } else {
            resolver.to_string()
        }];
        for (name, lines) in [
            ("resolver_file", resolvers.as_slice()),
            ("words", inputs.words),
            ("paths", inputs.paths),
        ] {
            if manifest.uses(name) {
                let text: String = lines
                    .iter()
                    .map(|line| format!("{}\n", line.trim_start_matches('/')))
                    .collect();
                values.insert(
                    name,
                    display(&folder.write(&format!("{name}.list"), &text)?),
                );
            }
        }
        if manifest.uses("templates") {
            // Given an empty list, nuclei would run all of its own templates, harmful ones included.
            if inputs.templates.is_empty() {
                return Err(std::io::Error::other("no template was selected"));
            }
            values.insert(
                "templates",
                display(&folder.write("templates.list", &inputs.templates.join("\n"))?),
            );
        }
        if let Some(target) = scan_target.target() {
            values.insert("address", target.address().to_string());
        }
        match scan_target {
            ScanTarget::Domain(name) => {
                values.insert("domain", name.to_string());
            }
            ScanTarget::System(number) => {
                values.insert("asn", format!("AS{number}"));
            }
            ScanTarget::Address(_) => {}
            ScanTarget::Tls { target, port } => {
                values.insert(
                    "socket",
                    SocketAddr::new(target.address(), *port).to_string(),
                );
                values.insert(
                    "name",
                    target
                        .host()
                        .name()
                        .map(ToString::to_string)
                        .unwrap_or_default(),
                );
            }
            ScanTarget::Site { site, .. } => {
                let url = format!(
                    "{site}{}",
                    gate.policy()
                        .rules
                        .entry_paths(site)
                        .first()
                        .map_or("/", String::as_str)
                );
                values.insert("url", url);
            }
        }
        if let Some(share) = &self.rate_share {
            values.insert("rate", share.rate.to_string());
            values.insert("ports", port_ranges(&share.ports));
            values.insert("all_ports", port_ranges(&share.ports));
        }
        let is_ipv6 = scan_target
            .target()
            .is_some_and(|target| target.address().is_ipv6());
        let mut templates = Vec::new();
        if is_root() {
            templates.extend(&manifest.root_arguments);
        }
        if is_ipv6 {
            templates.extend(&manifest.ipv6_arguments);
        }
        templates.extend(&manifest.arguments);
        let arguments: Vec<String> = templates
            .into_iter()
            .filter_map(|template| fill(template, &values))
            .collect();
        let mut command = folder.command(
            &manifest.program,
            &arguments,
            &fill(&manifest.input, &values).unwrap_or_default(),
        )?;
        // These variables send the program's other requests, such as update checks and certificate
        // revocation lists, through the gate too.
        command.envs(
            ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"]
                .map(|name| (name, self.proxy_url(manifest))),
        );
        Ok(command)
    }
}

pub(super) fn output_name(manifest: &Manifest) -> String {
    format!(
        "output.{}",
        if manifest.output == super::OutputFormat::Lines {
            "txt"
        } else {
            manifest.output.as_str()
        }
    )
}

/// Formats ports compactly, as in `22,80-90`.
fn port_ranges(ports: &[u16]) -> String {
    let mut ports = ports.to_vec();
    ports.sort_unstable();
    let runs = ports
        .chunk_by(|one, next| next - one == 1)
        .filter_map(|run| match run {
            [first, .., last] => Some(format!("{first}-{last}")),
            only => only.first().map(u16::to_string),
        });
    runs.collect::<Vec<_>>().join(",")
}
