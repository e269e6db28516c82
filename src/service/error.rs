//! What a caller is told when a call fails: a code, what happened, and what to do next.

use crate::graph::WalkError;
use crate::model::vocabulary;
use crate::orchestrator::{PolicyError, Refused};
use crate::scope::{EntryError, Refusal};
use crate::settings::SettingsError;
use crate::store::StoreError;

vocabulary! {
    pub enum Code {
        InvalidArguments, NotFound, Forbidden, RateLimited, Busy, OutOfScope, Guardrail, OutsideWindow, Conflict, Unavailable, Internal,
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{code}: {message}")]
pub struct Error {
    pub code: Code,
    pub message: String,
    pub(super) is_flood: bool,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(code: Code, message: impl ToString) -> Self {
        Self { code, message: message.to_string(), is_flood: false }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(Code::InvalidArguments, message)
    }

    /// A refusal for too many calls, which is not audited.
    pub(super) fn flood(limit: &str, wait: std::time::Duration) -> Self {
        Self { is_flood: true, ..Self::new(Code::RateLimited, format!("{limit}; wait {} seconds", wait.as_secs() + 1)) }
    }

    /// Names the argument that is at fault.
    #[must_use]
    pub fn in_field(self, field: &str) -> Self {
        Self { message: format!("{field}: {}", self.message), ..self }
    }

    /// The cause goes to the log: it may hold what a caller should not see.
    pub fn internal(cause: impl std::fmt::Display) -> Self {
        tracing::error!(%cause, "a call failed");
        Self::new(
            Code::Internal,
            "the server failed, and its log says why; try again, and tell the operator if it lasts",
        )
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Full | StoreError::Open(_) => Self::new(Code::Unavailable, error),
            _ if error.is_outage() => {
                Self::new(Code::Unavailable, "the database does not answer; try again in a moment")
            }
            other => Self::internal(other),
        }
    }
}

impl From<SettingsError> for Error {
    fn from(error: SettingsError) -> Self {
        Self::invalid(error)
    }
}

impl From<PolicyError> for Error {
    fn from(error: PolicyError) -> Self {
        Refused::from(error).into()
    }
}

impl From<Refused> for Error {
    fn from(refusal: Refused) -> Self {
        let code = match refusal {
            Refused::Store(error) => return error.into(),
            Refused::NoScope | Refused::Proof(_) => Code::OutOfScope,
            Refused::OutsideWindow { .. } => Code::OutsideWindow,
            Refused::TooSoon(_) => Code::RateLimited,
            Refused::Busy(_) => Code::Busy,
            Refused::Pinned => Code::Conflict,
            Refused::Settings(_) => Code::InvalidArguments,
        };
        Self::new(code, refusal)
    }
}

impl From<EntryError> for Error {
    fn from(error: EntryError) -> Self {
        let code = match error {
            EntryError::Invalid(_) => Code::InvalidArguments,
            EntryError::Forbidden(_) => Code::OutOfScope,
            EntryError::Guardrail(_) => Code::Guardrail,
        };
        Self::new(code, error)
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::new(if refusal == Refusal::Guardrail { Code::Guardrail } else { Code::OutOfScope }, refusal)
    }
}

impl From<WalkError> for Error {
    fn from(error: WalkError) -> Self {
        match error {
            WalkError::Store(error) => error.into(),
            too_wide => Self::invalid(too_wide),
        }
    }
}
