//! The units of work. Tasks wait in the store as JSON, so each is plain data, and neither their
//! serialised names nor their keys may change.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::open_port::OpenPort;
use super::url_source::UrlSource;
use crate::inspect::banner::Identity;
use crate::inspect::crawl_summary::OriginServer;
use crate::model::{AssetKey, DomainName, Host, Site, Stage, sha256};
use crate::net::Target;
use crate::net::tls::Handshake;
use crate::scanners::ScanTarget;
use crate::scope::{Entry, WEB_PORTS};
use crate::settings::Settings;

/// One unit of work of a run.
#[derive(Clone, Debug, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Task {
    /// Queues the work for up to 256 addresses of an approved range.
    Block { first: IpAddr, last: IpAddr },
    /// Asks one passive source for the names under a root.
    Source { source: String, root: DomainName },
    /// Looks up the records of a name.
    Resolve { name: DomainName },
    /// Tries the most likely words under a branch, and queues the rest as `Words` tasks.
    Branch { branch: DomainName },
    /// Tries the chunk of the word list that starts at index `from`.
    Words { branch: DomainName, from: usize },
    /// Tries permutations of a name.
    Permute { name: DomainName },
    /// Attempts a zone transfer from each name server.
    Transfer {
        zone: DomainName,
        servers: Vec<DomainName>,
    },
    /// Looks up the PTR record of an address.
    Reverse { address: IpAddr },
    /// Asks providers what they have seen on an address.
    Intel { target: Target },
    /// Looks up who registered a root's domain.
    Registration { root: DomainName },
    /// Looks up who holds an address's network.
    Network { address: IpAddr },
    /// Looks up the ranges of an autonomous system or an organisation.
    Holdings { entry: Entry },
    /// Runs an external scanner once. `aim` is its scan target.
    Scan { scanner: String, aim: ScanTarget },
    /// Queues the scan of a port that a link named and that is not in the port list.
    Link { host: Host, port: u16 },
    /// Scans and identifies a set of ports on one address.
    Ports { target: Target, set: PortSet },
    /// Looks for the sites of one name. It waits for the `Ports` task of the same address and set,
    /// which all the names on that address share.
    Sites { target: Target, set: PortSet },
    /// Crawls a site and runs its checks.
    Crawl {
        target: Target,
        site: Site,
        /// The identity that the port scan found.
        #[serde(default)]
        server: Identity,
    },
    /// Requests paths of a crawled site that an archive, a scanner or another site mentioned. `via`
    /// says which of those it was.
    Paths {
        target: Target,
        site: Site,
        via: UrlSource,
        paths: Vec<String>,
    },
    /// Guesses the virtual hosts under `root` on one web port.
    VirtualHosts {
        server: OriginServer,
        root: DomainName,
    },
    /// Tests whether `server` is the origin of `edge`, a site behind a CDN or WAF.
    Origin {
        edge: Box<ProtectedSite>,
        server: OriginServer,
    },
    /// Runs the checks of an open port.
    CheckService { target: Target, service: OpenPort },
    /// Runs the checks of a TLS handshake.
    CheckTls {
        target: Target,
        port: u16,
        asset: AssetKey,
        handshake: Box<Handshake>,
    },
    /// Repeats a task whose lookups failed. It waits until the run has nothing else to do.
    Retry { task: Box<Task> },
}

/// The ports that one scan covers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PortSet {
    These(Vec<u16>),
    /// The `ports` setting without 80 and 443, which are scanned first in a set of their own.
    Rest,
}

/// A site that may be behind a CDN or WAF.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProtectedSite {
    pub(super) target: Target,
    pub(super) site: Site,
    /// Whether a CDN or WAF was detected in front of the site.
    #[serde(alias = "filters")]
    pub(super) is_fronted: bool,
    pub(super) path: String,
    /// The digest of the page's title, which rules out most servers with one request.
    pub(super) title: String,
}

impl Task {
    /// The key that a retry waits for. No task has it; the run marks it as done whenever it is
    /// idle.
    pub(crate) const IDLE: &str = "idle";

    pub fn kind(&self) -> &'static str {
        self.into()
    }

    /// Returns the task's identity. Tasks with the same key are the same work, which a run does
    /// once.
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

    /// Returns the key of the task whose result this one waits for.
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
                via: UrlSource::Archive,
                ..
            } => Stage::Archives,
            Self::Crawl { .. } | Self::Paths { .. } => Stage::Crawl,
            Self::VirtualHosts { .. } => Stage::VirtualHosts,
            Self::Origin { .. } => Stage::Origins,
            Self::CheckService { .. } | Self::CheckTls { .. } => Stage::Checks,
            Self::Retry { task } => task.stage(),
        }
    }

    /// Returns the name or address that the task is about, if there is one.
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

    /// Returns whether the settings enable a stage that needs this task.
    pub fn is_wanted(&self, settings: &Settings) -> bool {
        match self {
            // Even without a port scan, sites are still looked for on ports 80 and 443.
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
    /// Returns whether the set contains `port`. `listed` is the `ports` setting.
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
