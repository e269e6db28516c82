//! Why a run may not start, and why its rules could not be put together.

use jiff::Timestamp;

use crate::settings::SettingsError;
use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("no approved entry admits a name or an address")]
    NoScope,
    #[error("{0}")]
    Proof(String),
    #[error("the project may be scanned only in `{window}`; start again at {opens}")]
    OutsideWindow { window: String, opens: Timestamp },
    #[error("the project was started too recently; wait {0} seconds")]
    TooSoon(i64),
    #[error("{0}")]
    Busy(String),
    #[error("the current version is pinned; unpin it, or start with mode `new`")]
    Pinned,
    #[error(transparent)]
    Settings(#[from] SettingsError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

#[derive(Debug, thiserror::Error)]
pub enum PolicyError {
    #[error(transparent)]
    Settings(#[from] SettingsError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl StartError {
    /// Whether it passes by itself, so that a queued run may wait for that.
    pub fn is_temporary(&self) -> bool {
        matches!(self, Self::TooSoon(_) | Self::Busy(_))
    }
}

impl From<PolicyError> for StartError {
    fn from(error: PolicyError) -> Self {
        match error {
            PolicyError::Settings(error) => error.into(),
            PolicyError::Store(error) => error.into(),
        }
    }
}
