//! The error that a failed call returns: a code, what happened, and what to do next.

use std::time::Duration;

use super::{Audience, NextStep};
use crate::auth::AuthError;
use crate::graph::WalkError;
use crate::model::vocabulary;
use crate::orchestrator::{PolicyError, StartError};
use crate::report::ReportError;
use crate::scope::{EntryError, Refusal};
use crate::settings::SettingsError;
use crate::store::StoreError;

vocabulary! {
    pub enum Code {
        InvalidArguments, NotFound, Forbidden, RateLimited, Busy, OutOfScope, Guardrail,
        OutsideWindow, Conflict, Unavailable, Internal,
    }
}

/// Why a call failed. It is safe to show to the caller.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{code}: {message}")]
pub struct Error {
    pub code: Code,
    /// What happened and what to do next, worded for an agent.
    pub message: String,
    /// The message without its advice, and the advice, so that it can be reworded for a person.
    advice: Option<Box<(String, NextStep)>>,
    retry_after_seconds: Option<u64>,
    /// Whether the call was refused by a rate limiter, and so must not be audited.
    pub(super) skips_audit: bool,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(code: Code, message: impl ToString) -> Self {
        Self {
            code,
            message: message.to_string(),
            advice: None,
            retry_after_seconds: None,
            skips_audit: false,
        }
    }

    /// Creates an error with the code `invalid_arguments`.
    pub fn invalid(message: impl ToString) -> Self {
        Self::new(Code::InvalidArguments, message)
    }

    /// Returns how long to wait before trying again, if the error is a rate limit.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after_seconds.map(Duration::from_secs)
    }

    /// Returns the message for a person. It names no MCP tool.
    pub(crate) fn message_for(&self, audience: Audience) -> String {
        let Some((cause, next_step)) = self.advice.as_deref() else {
            return self.message.clone();
        };
        match next_step.wording_for(audience) {
            "" => cause.clone(),
            advice => format!("{cause}; {advice}"),
        }
    }

    /// Adds advice on what to do next.
    #[must_use]
    pub(super) fn then(self, next_step: NextStep) -> Self {
        Self {
            message: format!("{}; {}", self.message, next_step.for_agent),
            advice: Some(Box::new((self.message, next_step))),
            ..self
        }
    }

    /// Creates the error for a caller who exceeds a rate limit. It is not audited, because a flood
    /// of calls would become a flood of audit rows.
    pub(super) fn rate_limited(limit: &str, wait: Duration) -> Self {
        let seconds = wait.as_secs() + 1;
        Self {
            skips_audit: true,
            retry_after_seconds: Some(seconds),
            ..Self::new(
                Code::RateLimited,
                format!("{limit}; wait {seconds} seconds"),
            )
        }
    }

    /// Prefixes the message with the name of the argument that is wrong.
    #[must_use]
    pub fn in_field(mut self, field: &str) -> Self {
        self.message = format!("{field}: {}", self.message);
        if let Some((cause, _)) = self.advice.as_deref_mut() {
            *cause = format!("{field}: {cause}");
        }
        self
    }

    /// Logs `cause` and returns a generic error, because the cause may hold details that the caller
    /// must not see.
    pub fn internal(cause: impl std::fmt::Display) -> Self {
        tracing::error!(%cause, "a call failed");
        Self::new(
            Code::Internal,
            "the server failed, and its log says why; try again, and tell the operator if it \
             persists",
        )
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Full | StoreError::Open(_) => Self::new(Code::Unavailable, error),
            _ if error.is_outage() => Self::new(
                Code::Unavailable,
                "the database does not answer; try again in a moment",
            ),
            other => Self::internal(other),
        }
    }
}

impl From<SettingsError> for Error {
    fn from(error: SettingsError) -> Self {
        // Such an error begins with the name of the argument that is wrong.
        if error.0.starts_with("preset:") {
            return Self::invalid(error).then(NextStep::LIST_PRESETS);
        }
        Self::invalid(error)
    }
}

impl From<PolicyError> for Error {
    fn from(error: PolicyError) -> Self {
        StartError::from(error).into()
    }
}

impl From<StartError> for Error {
    fn from(refusal: StartError) -> Self {
        let refused = |code| Self::new(code, &refusal);
        match refusal {
            StartError::Store(error) => error.into(),
            StartError::NoScope => refused(Code::OutOfScope).then(NextStep::ADD_SCOPE),
            StartError::Proof(_) => refused(Code::OutOfScope).then(NextStep::PUBLISH_PROOF),
            StartError::OutsideWindow { .. } => {
                refused(Code::OutsideWindow).then(NextStep::SCHEDULE)
            }
            StartError::TooSoon(seconds) => Self {
                retry_after_seconds: u64::try_from(seconds).ok(),
                ..refused(Code::RateLimited).then(NextStep::QUEUE)
            },
            StartError::Busy(_) => refused(Code::Busy).then(NextStep::WAIT_FOR_RUN),
            StartError::Pinned => refused(Code::Conflict),
            StartError::Settings(error) => error.into(),
        }
    }
}

impl From<AuthError> for Error {
    fn from(error: AuthError) -> Self {
        match error {
            AuthError::TooManyAttempts { retry_after } => {
                Self::rate_limited(&error.to_string(), retry_after)
            }
            AuthError::IssuerUnavailable => Self::new(Code::Unavailable, error),
            AuthError::Store(error) => error.into(),
            AuthError::Internal(cause) => Self::internal(cause),
        }
    }
}

impl From<ReportError> for Error {
    fn from(error: ReportError) -> Self {
        match error {
            ReportError::SinceIsNotOlder { .. } => Self::invalid(error),
            ReportError::UnknownVersion(_) => {
                Self::new(Code::NotFound, error).then(NextStep::LIST_VERSIONS)
            }
            ReportError::Policy(error) => error.into(),
            ReportError::Store(error) => error.into(),
        }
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
        let code = if refusal == Refusal::Guardrail {
            Code::Guardrail
        } else {
            Code::OutOfScope
        };
        Self::new(code, refusal)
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
