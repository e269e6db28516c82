//! The units of work. Tasks wait in the store, so each is plain data.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::service::Service;
use super::via::Via;
use crate::inspect::banner::Identity;
use crate::inspect::crawl_summary::OriginServer;
use crate::model::{AssetKey, DomainName, Host, Site, Stage, sha256};
use crate::net::Target;
use crate::net::tls::Handshake;
use crate::scanners::ScanTarget;
use crate::scope::{Entry, WEB_PORTS};
use crate::settings::Settings;

#[derive(Clone, Debug, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Task {
    /// Up to 256 addresses of an approved range.
    Block {
        first: IpAddr,
        last: IpAddr,
    },
    Source {
        source: String,
        root: DomainName,
    },
    Resolve {
        name: DomainName,
    },
    /// The likeliest words under a branch. It offers the rest as `Words`.
    Branch {
        branch: DomainName,
    },
    Words {
        branch: DomainName,
        from: usize,
    },
    Permute {
        name: DomainName,
    },
    Transfer {
        zone: DomainName,
        servers: Vec<DomainName>,
    },
    Reverse {
        address: IpAddr,
    },
    /// What providers have seen on an address.
    Intel {
        target: Target,
    },
    /// Who registered a root's domain.
    Registration {
        root: DomainName,
    },
    /// Who holds an address's network.
    Network {
        address: IpAddr,
    },
    /// The ranges of an autonomous system or an organisation.
    Holdings {
        entry: Entry,
    },
    /// One run of an external scanner.
    Scan {
        scanner: String,
        aim: ScanTarget,
    },
    /// A port outside the list, which a link named.
    Link {
        host: Host,
        port: u16,
    },
    Ports {
        target: Target,
        set: PortSet,
    },
    /// Waits for the `Ports` of the same address and set, which all the names there share.
    Sites {
        target: Target,
        set: PortSet,
    },
    Crawl {
        target: Target,
        site: Site,
        /// What the port said of itself.
        #[serde(default)]
        server: Identity,
    },
    /// Paths of a crawled site that an archive or another site named.
    Paths {
        target: Target,
        site: Site,
        via: Via,
        paths: Vec<String>,
    },
    VirtualHosts {
        server: OriginServer,
        root: DomainName,
    },
    /// Asks one of the estate's own machines for a site that lies behind a CDN or a firewall.
    Origin {
        edge: Box<Edge>,
        server: OriginServer,
    },
    CheckService {
        target: Target,
        service: Service,
    },
    CheckTls {
        target: Target,
        port: u16,
        asset: AssetKey,
        handshake: Box<Handshake>,
    },
    /// A task whose lookups failed. It waits until the run has nothing else to do.
    Retry {
        task: Box<Task>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PortSet {
    These(Vec<u16>),
    /// The `ports` setting without 80 and 443, which go ahead by themselves.
    Rest,
}

/// A site that lies behind something.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Edge {
    pub(super) target: Target,
    pub(super) site: Site,
    /// Whether a CDN or a firewall shows itself in front of it.
    #[serde(alias = "filters")]
    pub(super) is_fronted: bool,
    pub(super) path: String,
    /// The digest of its page's title, by which most machines are ruled out with one request.
    pub(super) title: String,
}

impl Task {
    /// What a retry waits for. It is no task's key, and the run marks it as done whenever it is idle.
    pub(crate) const IDLE: &str = "idle";

    pub fn kind(&self) -> &'static str {
        self.into()
    }

    /// Tasks with one key are the same work, which a run does once.
    pub fn key(&self) -> String {
        let subject = match self {
            Self::Block { first, last } => format!("{first} {last}"),
            Self::Source { source, root } => format!("{source} {root}"),
            Self::Resolve { name }
            | Self::Permute { name }
            | Self::Branch { branch: name }
            | Self::Transfer { zone: name, .. } => name.to_string(),
            Self::Words { branch, from } => format!("{branch} {from}"),
            Self::Reverse { address } | Self::Network { address } => address.to_string(),
            Self::Intel { target } => target.address().to_string(),
            Self::Registration { root } => root.to_string(),
            Self::Holdings { entry } => entry.to_string(),
            Self::Scan { scanner, aim } => format!("{scanner} {aim}"),
            Self::Link { host, port } => format!("{host} {port}"),
            Self::Ports { target, set } => format!("{} {}", target.address(), set.key()),
            Self::Sites { target, set } => {
                format!("{} {} {}", target.host(), target.address(), set.key())
            }
            Self::Crawl { target, site, .. } => format!("{site} {}", target.address()),
            Self::Paths { site, paths, .. } => {
                format!("{site} {}", sha256(paths.join(" ").as_bytes()))
            }
            Self::VirtualHosts { server, root } => {
                format!("{} {} {root}", server.target.address(), server.port)
            }
            Self::Origin { edge, server } => {
                format!("{} {} {}", edge.site, server.target.address(), server.port)
            }
            Self::CheckService { target, service } => {
                format!("{} {}", target.address(), service.port)
            }
            Self::CheckTls { target, asset, .. } => format!("{} {}", asset.value, target.address()),
            Self::Retry { task } => task.key(),
        };
        format!("{} {subject}", self.kind())
    }

    /// The key of the task whose result this one waits for.
    pub fn after(&self) -> Option<String> {
        match self {
            Self::Sites { target, set } => Some(
                Self::Ports {
                    target: target.clone(),
                    set: set.clone(),
                }
                .key(),
            ),
            Self::Retry { .. } => Some(Self::IDLE.to_owned()),
            _ => None,
        }
    }

    pub fn stage(&self) -> Stage {
        match self {
            Self::Block { .. } => Stage::Scope,
            Self::Source { .. } => Stage::Sources,
            Self::Resolve { .. } | Self::Link { .. } => Stage::Resolve,
            Self::Branch { .. } | Self::Words { .. } => Stage::Guess,
            Self::Permute { .. } => Stage::Permute,
            Self::Transfer { .. } => Stage::ZoneTransfer,
            Self::Reverse { .. } => Stage::Reverse,
            Self::Intel { .. } => Stage::Intel,
            Self::Registration { .. } | Self::Network { .. } | Self::Holdings { .. } => {
                Stage::Registry
            }
            Self::Scan { .. } => Stage::Scanners,
            Self::Ports { .. } => Stage::Ports,
            Self::Sites { .. } => Stage::Sites,
            Self::Paths {
                via: Via::Archive, ..
            } => Stage::Archives,
            Self::Crawl { .. } | Self::Paths { .. } => Stage::Crawl,
            Self::VirtualHosts { .. } => Stage::VirtualHosts,
            Self::Origin { .. } => Stage::Origins,
            Self::CheckService { .. } | Self::CheckTls { .. } => Stage::Checks,
            Self::Retry { task } => task.stage(),
        }
    }

    /// The name or address that it is about, if it is about one.
    pub fn host(&self) -> Option<Host> {
        match self {
            Self::Block { .. } | Self::Holdings { .. } => None,
            Self::Scan { aim, .. } => aim.host(),
            Self::Retry { task } => task.host(),
            Self::Source { root: name, .. }
            | Self::Registration { root: name }
            | Self::Resolve { name }
            | Self::Branch { branch: name }
            | Self::Words { branch: name, .. }
            | Self::Permute { name }
            | Self::Transfer { zone: name, .. } => Some(name.clone().into()),
            Self::Reverse { address } | Self::Network { address } => Some((*address).into()),
            Self::Link { host, .. } => Some(host.clone()),
            Self::Origin { edge, .. } => Some(edge.site.host.clone()),
            Self::Ports { target, .. }
            | Self::Intel { target }
            | Self::Sites { target, .. }
            | Self::Crawl { target, .. }
            | Self::Paths { target, .. }
            | Self::VirtualHosts {
                server: OriginServer { target, .. },
                ..
            }
            | Self::CheckService { target, .. }
            | Self::CheckTls { target, .. } => Some(target.host()),
        }
    }

    pub fn is_wanted(&self, settings: &Settings) -> bool {
        match self {
            // Without a port scan, sites are still looked for on the web's own ports.
            Self::Ports {
                set: PortSet::These(_),
                ..
            } => settings.runs(Stage::Ports) || settings.runs(Stage::Sites),
            Self::Sites {
                set: PortSet::Rest, ..
            } => settings.runs(Stage::Ports) && settings.runs(Stage::Sites),
            Self::Crawl { .. } => [Stage::Crawl, Stage::Origins, Stage::Checks]
                .into_iter()
                .any(|stage| settings.runs(stage)),
            other => settings.runs(other.stage()),
        }
    }
}

impl PortSet {
    /// `listed` is the `ports` setting.
    pub(super) fn holds(&self, port: u16, listed: &[u16]) -> bool {
        match self {
            Self::These(ports) => ports.contains(&port),
            Self::Rest => !WEB_PORTS.contains(&port) && listed.contains(&port),
        }
    }

    fn key(&self) -> String {
        match self {
            Self::Rest => "rest".to_owned(),
            Self::These(ports) if ports.len() <= WEB_PORTS.len() => format!("{ports:?}"),
            Self::These(ports) => sha256(format!("{ports:?}").as_bytes()),
        }
    }
}
