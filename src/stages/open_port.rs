//! An open port and the service that was identified on it.

use serde::{Deserialize, Serialize};

use crate::inspect::banner::Identity;
use crate::model::Scheme;
use crate::net::tls::Handshake;

/// The result of identifying an open port. It is stored in tasks and in their results.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OpenPort {
    pub(super) port: u16,
    pub(super) identity: Identity,
    pub(super) tls: bool,
    #[serde(skip)]
    pub(super) handshake: Option<Box<Handshake>>,
}

impl OpenPort {
    /// Returns whether the port accepted a connection but revealed nothing, not even TLS.
    pub(super) fn is_silent(&self) -> bool {
        !self.tls && self.identity == Identity::default()
    }

    /// Returns the schemes with which each name on this address is tried. A server may respond only
    /// for its own names, so an unidentified port is tried too if HTTP is likely.
    pub(super) fn schemes(&self) -> &'static [Scheme] {
        match (self.identity.protocol.as_deref(), self.tls) {
            (Some("http"), false) => &[Scheme::Http],
            (Some("http"), true) => &[Scheme::Https],
            (None, _) if self.identity.banner.is_some() => &[],
            (None, true) => &[Scheme::Https],
            (None, false) if is_web(self.port) => &[Scheme::Https, Scheme::Http],
            _ => &[],
        }
    }
}

pub(super) fn is_web(port: u16) -> bool {
    PLAIN_WEB.contains(&port) || matches!(port, 443 | 4443 | 6443 | 8443 | 9443 | 10_443)
}

pub(super) const PLAIN_WEB: [u16; 10] = [80, 81, 3000, 5000, 8000, 8008, 8080, 8081, 8888, 9200];
