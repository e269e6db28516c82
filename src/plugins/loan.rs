//! What the gate lends one run of a program, and the values of the manifest's placeholders.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use tokio::process::Command;

use super::manifest::fill;
use super::process::{Desk, is_root};
use super::{Aim, Manifest, Reach};
use crate::net::dns::Relay;
use crate::net::proxy::Proxy;
use crate::net::sandbox::{RESOLVER_INSIDE, Sandbox, Ways, upstream_proxy};
use crate::net::{Gate, Share};

/// What a run's settings give a program.
#[derive(Default)]
pub struct Supplies<'a> {
    pub words: &'a [String],
    pub paths: &'a [String],
    pub ports: &'a [u16],
    pub tags: Vec<String>,
    /// The paths of the templates that nuclei may run.
    pub templates: &'a [String],
}

pub(super) struct Loan<'a> {
    pub(super) proxy: Proxy,
    pub(super) relay: Relay,
    pub(super) share: Option<Share<'a>>,
    pub(super) is_sandboxed: bool,
}

impl<'a> Loan<'a> {
    /// `None` if the scope leaves the program nothing to do.
    pub(super) async fn take(
        gate: &'a Arc<Gate>,
        manifest: &Manifest,
        aim: &'a Aim,
        supplies: &Supplies<'_>,
    ) -> Result<Option<Self>, String> {
        let is_sandboxed = match Sandbox::check(manifest.reach == Reach::Direct).await {
            Ok(()) => true,
            Err(_) if gate.policy().settings.dangerous_run_scanners_unsandboxed => false,
            Err(why) => return Err(format!("it has no sandbox, since {why}; see dangerous_run_scanners_unsandboxed")),
        };
        let share = match aim {
            Aim::Address(target) if manifest.uses("all_ports") => {
                Some(gate.lend(target, (1..=u16::MAX).collect()).await?)
            }
            Aim::Address(target) => Some(gate.lend(target, supplies.ports.to_vec()).await?),
            Aim::Tls { target, port } => Some(gate.lend(target, vec![*port]).await?),
            _ => None,
        };
        let own = if let Aim::Site { site, target, .. } = aim { Some((site.clone(), target.clone())) } else { None };
        let has_page = own.as_ref().is_none_or(|(site, _)| !gate.policy().rules.entry_paths(site).is_empty());
        if !has_page || share.as_ref().is_some_and(|share| share.ports.is_empty()) {
            return Ok(None);
        }
        let opened = tokio::try_join!(Proxy::start(gate, own), Relay::start(gate));
        let (proxy, relay) = opened.map_err(|_| "no port of loopback could be opened for it")?;
        Ok(Some(Self { proxy, relay, share, is_sandboxed }))
    }

    pub(super) fn ways(&self, manifest: &Manifest) -> Ways<'_> {
        let (asks_providers, share) = (manifest.reach == Reach::Providers, self.share.as_ref());
        Ways { proxy: self.proxy.address(), asks_providers, resolver: self.relay.address, share }
    }

    /// Empty if the program is to go straight to its providers.
    fn proxy_url(&self, manifest: &Manifest) -> String {
        match (manifest.reach, upstream_proxy()) {
            (Reach::Providers, upstream) if !self.is_sandboxed => upstream.map(String::from).unwrap_or_default(),
            // The password is passed on to the machine's own proxy.
            (Reach::Providers, Some(upstream)) if !upstream.username().is_empty() => {
                let (user, password) = (upstream.username(), upstream.password().unwrap_or_default());
                format!("http://{user}:{password}@{}", self.proxy.address())
            }
            (Reach::Providers, _) => format!("http://{}", self.proxy.address()),
            _ => self.proxy.url(),
        }
    }

    pub(super) fn command(
        &self,
        gate: &Gate,
        desk: &Desk,
        manifest: &Manifest,
        aim: &Aim,
        supplies: &Supplies<'_>,
    ) -> io::Result<Command> {
        let shown = |path: &Path| path.display().to_string();
        let resolver = if self.is_sandboxed { RESOLVER_INSIDE } else { self.relay.address };
        let mut values = BTreeMap::from([
            ("proxy", self.proxy_url(manifest)),
            ("proxy_address", self.proxy.address().to_string()),
            ("proxy_password", self.proxy.password().to_owned()),
            ("resolver", resolver.to_string()),
            ("folder", shown(desk.folder())),
            ("output", shown(&desk.folder().join(output_name(manifest)))),
            ("tags", supplies.tags.join(",")),
        ]);
        // shuffledns adds `:53` to each line of this file, even to one that has a port.
        let resolvers = [if self.is_sandboxed { resolver.ip().to_string() } else { resolver.to_string() }];
        for (name, lines) in
            [("resolver_file", resolvers.as_slice()), ("words", supplies.words), ("paths", supplies.paths)]
        {
            if manifest.uses(name) {
                let text: String = lines.iter().map(|line| format!("{}\n", line.trim_start_matches('/'))).collect();
                values.insert(name, shown(&desk.write(&format!("{name}.list"), &text)?));
            }
        }
        if manifest.uses("templates") {
            values.insert("templates", shown(&desk.write("templates.list", &supplies.templates.join("\n"))?));
        }
        values.extend(aim.target().map(|target| ("address", target.address().to_string())));
        values.extend(match aim {
            Aim::Domain(name) => vec![("domain", name.to_string())],
            Aim::System(number) => vec![("asn", format!("AS{number}"))],
            Aim::Address(_) => Vec::new(),
            Aim::Tls { target, port } => {
                let name = target.host().name().map(ToString::to_string).unwrap_or_default();
                vec![("socket", SocketAddr::new(target.address(), *port).to_string()), ("name", name)]
            }
            Aim::Site { site, .. } => vec![(
                "url",
                format!("{site}{}", gate.policy().rules.entry_paths(site).first().map_or("/", String::as_str)),
            )],
        });
        if let Some(share) = &self.share {
            values.extend([
                ("rate", share.rate.to_string()),
                ("ports", ranges(&share.ports)),
                ("all_ports", ranges(&share.ports)),
            ]);
        }
        let is_ipv6 = aim.target().is_some_and(|target| target.address().is_ipv6());
        let parts =
            [(is_root(), &manifest.root_arguments), (is_ipv6, &manifest.ipv6_arguments), (true, &manifest.arguments)];
        let templates = parts.into_iter().filter(|(applies, _)| *applies).flat_map(|(_, templates)| templates);
        let arguments: Vec<String> = templates.filter_map(|template| fill(template, &values)).collect();
        let mut command =
            desk.command(&manifest.program, &arguments, &fill(&manifest.input, &values).unwrap_or_default())?;
        // What else it fetches, such as an update or a certificate's revocation list, then meets the gate too.
        command.envs(
            ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"].map(|name| (name, self.proxy_url(manifest))),
        );
        Ok(command)
    }
}

pub(super) fn output_name(manifest: &Manifest) -> String {
    format!("output.{}", if manifest.output == super::Yield::Lines { "txt" } else { manifest.output.as_str() })
}

/// As in `22,80-90`.
fn ranges(ports: &[u16]) -> String {
    let mut ports = ports.to_vec();
    ports.sort_unstable();
    let runs = ports.chunk_by(|one, next| next - one == 1).filter_map(|run| match run {
        [first, .., last] => Some(format!("{first}-{last}")),
        only => only.first().map(u16::to_string),
    });
    runs.collect::<Vec<_>>().join(",")
}
