//! The target of one run of an external scanner.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::manifest::TargetKind;
use crate::model::{AssetKey, AssetType, DomainName, Host, Site};
use crate::net::Target;

/// What a scanner is pointed at. It is serialised inside stored tasks, so its JSON must not change.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ScanTarget {
    Domain(DomainName),
    /// An autonomous system, by its number.
    System(u32),
    Address(Target),
    Tls {
        target: Target,
        port: u16,
    },
    Site {
        target: Target,
        site: Site,
        technologies: Vec<String>,
    },
}

impl ScanTarget {
    pub(super) fn kind(&self) -> TargetKind {
        match self {
            Self::Domain(_) => TargetKind::Domain,
            Self::System(_) => TargetKind::System,
            Self::Address(_) => TargetKind::Address,
            Self::Tls { .. } => TargetKind::Tls,
            Self::Site { .. } => TargetKind::Site,
        }
    }

    /// Returns the address and route that the gate approved, if this kind of target has them.
    pub fn target(&self) -> Option<&Target> {
        match self {
            Self::Address(target) | Self::Tls { target, .. } | Self::Site { target, .. } => {
                Some(target)
            }
            Self::Domain(_) | Self::System(_) => None,
        }
    }

    pub fn target_mut(&mut self) -> Option<&mut Target> {
        match self {
            Self::Address(target) | Self::Tls { target, .. } | Self::Site { target, .. } => {
                Some(target)
            }
            Self::Domain(_) | Self::System(_) => None,
        }
    }

    pub fn host(&self) -> Option<Host> {
        match self {
            Self::Domain(name) => Some(name.clone().into()),
            other => other.target().map(Target::host),
        }
    }

    pub fn asset(&self) -> AssetKey {
        match self {
            Self::Domain(name) => AssetKey::name(name),
            Self::System(number) => AssetKey::new(AssetType::Asn, format!("AS{number}")),
            Self::Address(target) => AssetKey::ip(target.address()),
            Self::Tls { target, port } => AssetKey::service(target.address(), *port),
            Self::Site { site, .. } => AssetKey::site(site),
        }
    }
}

/// Two targets with the same text count as the same task.
impl fmt::Display for ScanTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tls { target, port } => write!(f, "{}:{port}", target.host().in_url()),
            other => f.write_str(&other.asset().value),
        }
    }
}
