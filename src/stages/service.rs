//! What is known of an open port.

use serde::{Deserialize, Serialize};

use crate::inspect::banner::Identity;
use crate::model::Scheme;
use crate::net::tls::Handshake;

/// An open port, and what it turned out to be.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Service {
    pub(super) port: u16,
    pub(super) identity: Identity,
    pub(super) tls: bool,
    #[serde(skip)]
    pub(super) handshake: Option<Box<Handshake>>,
}

impl Service {
    pub(super) fn is_mute(&self) -> bool {
        !self.tls && self.identity == Identity::default()
    }

    /// The schemes under which each name on this address is tried.
    /// A server may answer for its own names only, so an unknown protocol is tried too where HTTP is likely.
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
