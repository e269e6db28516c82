//! The error type of every network operation.

use std::io::{Error, ErrorKind};

use crate::scope::Refusal;

/// Why a lookup, connection or request failed. No variant carries text from a target, so all are
/// safe to show.
#[derive(Clone, Debug, thiserror::Error, PartialEq, Eq)]
pub enum NetError {
    /// The scope refused it, and the gate sent nothing.
    #[error("not contacted: {0}")]
    OutOfScope(#[from] Refusal),
    #[error("not sent: only the operator can allow intrusive checks")]
    Intrusive,
    #[error("the name did not resolve to an address")]
    Unresolved,
    #[error("the port is closed")]
    Closed,
    /// The operation timed out.
    #[error("no answer in time")]
    Silent,
    #[error("no route to the address")]
    Unreachable,
    /// The connection was reset, or closed early.
    #[error("the connection broke off")]
    Broken,
    /// The server speaks TLS, but rejected the handshake.
    #[error("the TLS handshake was refused")]
    TlsRefused,
    #[error("the response was not in the expected protocol")]
    Protocol,
    #[error("the site failed three times and is considered down")]
    Down,
}

impl From<Error> for NetError {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::ConnectionRefused => Self::Closed,
            ErrorKind::TimedOut => Self::Silent,
            ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable | ErrorKind::NetworkDown => {
                Self::Unreachable
            }
            _ => Self::Broken,
        }
    }
}

impl From<tokio::time::error::Elapsed> for NetError {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::Silent
    }
}
