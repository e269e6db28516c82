//! Why nothing useful came back.

use std::io::{Error, ErrorKind};

use crate::scope::Refusal;

/// None of these carries text from a target.
#[derive(Clone, Debug, thiserror::Error, PartialEq, Eq)]
pub enum NetError {
    /// The gate sent nothing.
    #[error("not contacted: {0}")]
    OutOfScope(#[from] Refusal),
    #[error("not sent: only the operator can allow intrusive checks")]
    Intrusive,
    #[error("the name gave no address")]
    Unresolved,
    #[error("the port is closed")]
    Closed,
    #[error("no answer in time")]
    Silent,
    #[error("no route to the address")]
    Unreachable,
    #[error("the connection broke off")]
    Broken,
    /// The other side speaks TLS, and said no.
    #[error("the TLS handshake was refused")]
    TlsRefused,
    #[error("the answer was not in the expected protocol")]
    Protocol,
    #[error("the site failed three times and is taken to be down")]
    Down,
}

impl From<Error> for NetError {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::ConnectionRefused => Self::Closed,
            ErrorKind::TimedOut => Self::Silent,
            ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable | ErrorKind::NetworkDown => Self::Unreachable,
            _ => Self::Broken,
        }
    }
}

impl From<tokio::time::error::Elapsed> for NetError {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::Silent
    }
}
