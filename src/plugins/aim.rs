//! What one run of a scanner is pointed at.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::manifest::Takes;
use crate::model::{AssetKey, AssetType, DomainName, Host, Site};
use crate::net::Target;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Aim {
    Domain(DomainName),
    System(u32),
    Address(Target),
    Tls { target: Target, port: u16 },
    Site { target: Target, site: Site, technologies: Vec<String> },
}

impl Aim {
    pub(super) fn kind(&self) -> Takes {
        match self {
            Self::Domain(_) => Takes::Domain,
            Self::System(_) => Takes::System,
            Self::Address(_) => Takes::Address,
            Self::Tls { .. } => Takes::Tls,
            Self::Site { .. } => Takes::Site,
        }
    }

    pub fn target(&self) -> Option<&Target> {
        match self {
            Self::Address(target) | Self::Tls { target, .. } | Self::Site { target, .. } => Some(target),
            Self::Domain(_) | Self::System(_) => None,
        }
    }

    pub fn target_mut(&mut self) -> Option<&mut Target> {
        match self {
            Self::Address(target) | Self::Tls { target, .. } | Self::Site { target, .. } => Some(target),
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

/// Aims that read alike are the same work.
impl fmt::Display for Aim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tls { target, port } => write!(f, "{}:{port}", target.host().in_url()),
            other => f.write_str(&other.asset().value),
        }
    }
}
