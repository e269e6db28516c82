//! Turns responses into a [`Proof`], which is needed to record that an asset is gone or a finding
//! is fixed. A timeout or other error gives none. No other file may construct one.

#![expect(
    clippy::disallowed_methods,
    reason = "this is where responses become proofs"
)]

use std::net::SocketAddr;

use super::dns::{DnsAnswer, DnsOutcome, Transfer};
use super::http::{Client, Response};
use super::tls::Handshake;
use super::{NetError, PortState, Target};
use crate::model::{Evidence, Proof};

impl From<NetError> for Evidence {
    fn from(error: NetError) -> Self {
        Self::unknown(error)
    }
}

impl DnsAnswer {
    /// Returns the proof of this answer, or `None` if no resolver gave a definite one.
    pub(crate) fn proof(&self) -> Option<Proof> {
        let description = match self.outcome {
            DnsOutcome::Records => "answered with the name's records",
            DnsOutcome::NoData => "answered that the name has no such record",
            DnsOutcome::NoName => "answered NXDOMAIN",
            DnsOutcome::Unknown => return None,
        };
        Some(Proof::from_answer(self.resolver?, description))
    }
}

impl Client {
    pub(crate) fn socket(&self) -> SocketAddr {
        SocketAddr::new(self.target().address(), self.site().port)
    }

    pub(crate) fn proof(&self, response: &Response) -> Proof {
        Proof::from_answer(
            self.socket(),
            format!("answered with status {}", response.status),
        )
    }

    /// Returns a proof if `error` is a TLS alert, which is the server's own rejection of the name.
    /// No other error is a response from the server.
    pub(crate) fn refusal(&self, error: &NetError) -> Option<Proof> {
        (*error == NetError::TlsRefused)
            .then(|| Proof::from_answer(self.socket(), "refused the TLS handshake"))
    }
}

impl Handshake {
    pub(crate) fn proof(&self, server: SocketAddr) -> Proof {
        Proof::from_answer(server, format!("completed a {} handshake", self.version))
    }
}

impl PortState {
    /// Returns what a probe of `socket` proves. A silent port proves something only if a `control`
    /// port of the same address responded at the same time.
    pub(crate) fn proof(self, socket: SocketAddr, control: Option<Self>) -> Option<Proof> {
        let description = match (self, control) {
            (Self::Open, _) => "accepted a connection",
            (Self::Closed, _) => "refused the connection",
            (Self::Silent, Some(Self::Open | Self::Closed)) => {
                "stayed silent while another port of the address answered"
            }
            _ => return None,
        };
        Some(Proof::from_answer(socket, description))
    }
}

impl Transfer {
    /// Returns the proof that a name server refused a zone transfer, if it did.
    pub(crate) fn refusal(
        server: &Target,
        outcome: &Result<Option<Self>, NetError>,
    ) -> Option<Proof> {
        let socket = SocketAddr::new(server.address(), 53);
        matches!(outcome, Ok(None)).then(|| Proof::from_answer(socket, "refused the zone transfer"))
    }
}
