//! Turns real answers into proofs. An error gives none.

#![expect(clippy::disallowed_methods, reason = "this is where answers become proofs")]

use std::net::SocketAddr;

use super::dns::{Answer, Outcome, Transfer};
use super::http::{Client, Response};
use super::tls::Handshake;
use super::{NetError, PortState, Target};
use crate::model::{Evidence, Proof};

impl From<NetError> for Evidence {
    fn from(error: NetError) -> Self {
        Self::unknown(error)
    }
}

impl Answer {
    /// `None` if no resolver gave an answer that is evidence.
    pub(crate) fn proof(&self) -> Option<Proof> {
        let answer = match self.outcome {
            Outcome::Records => "answered with the name's records",
            Outcome::NoData => "answered that the name has no such record",
            Outcome::NoName => "answered NXDOMAIN",
            Outcome::Unknown => return None,
        };
        Some(Proof::from_answer(self.resolver?, answer))
    }
}

impl Client {
    pub(crate) fn socket(&self) -> SocketAddr {
        SocketAddr::new(self.target().address(), self.site().port)
    }

    pub(crate) fn proof(&self, response: &Response) -> Proof {
        Proof::from_answer(self.socket(), format!("answered with status {}", response.status))
    }

    /// A TLS alert is the server's own refusal of a name. No other error is an answer.
    pub(crate) fn refusal(&self, error: &NetError) -> Option<Proof> {
        (*error == NetError::TlsRefused).then(|| Proof::from_answer(self.socket(), "refused the TLS handshake"))
    }
}

impl Handshake {
    pub(crate) fn proof(&self, server: SocketAddr) -> Proof {
        Proof::from_answer(server, format!("completed a {} handshake", self.version))
    }
}

impl PortState {
    /// What a probe of a socket proves. Silence proves something only if a control port answered in the same moment.
    pub(crate) fn proof(self, socket: SocketAddr, control: Option<Self>) -> Option<Proof> {
        let answer = match (self, control) {
            (Self::Open, _) => "accepted a connection",
            (Self::Closed, _) => "refused the connection",
            (Self::Silent, Some(Self::Open | Self::Closed)) => {
                "stayed silent while another port of the address answered"
            }
            _ => return None,
        };
        Some(Proof::from_answer(socket, answer))
    }
}

impl Transfer {
    /// The proof that a name server refused a zone transfer, if it did.
    pub(crate) fn refusal(server: &Target, outcome: &Result<Option<Self>, NetError>) -> Option<Proof> {
        let socket = SocketAddr::new(server.address(), 53);
        matches!(outcome, Ok(None)).then(|| Proof::from_answer(socket, "refused the zone transfer"))
    }
}
