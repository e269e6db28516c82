//! The errors of admitting a run and of building its policy.

use jiff::Timestamp;

use crate::settings::SettingsError;
use crate::store::StoreError;

/// The reason why a run cannot start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("no approved entry admits a name or an address")]
    NoScope,
    #[error("{0}")]
    Proof(String),
    #[error("the project may be scanned only in `{window}`; start again at {opens}")]
    OutsideWindow { window: String, opens: Timestamp },
    #[error(
        "the project was started too recently; wait {0} seconds \
         (`start_interval` in vedette.toml sets the time between full runs)"
    )]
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

/// The reason why a project's policy could not be built.
#[derive(Debug, thiserror::Error)]
pub enum PolicyError {
    #[error(transparent)]
    Settings(#[from] SettingsError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl StartError {
    /// Returns whether the obstacle passes by itself, so that a run may queue for it.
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
