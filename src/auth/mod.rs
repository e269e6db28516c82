//! Authentication: finds out who a bearer token or a password belongs to.
//!
//! The result is a [`Caller`]. `bearer` accepts three kinds of token: an API token, the JWT that
//! `sign_in` issues for a password, and an access token of an `oauth` issuer. `jwt` and `password`
//! wrap the cryptography, and `login_limiter` slows down guessing. What a caller may then do is
//! decided in the `service` module.

mod bearer;
mod caller;
mod jwt;
mod login_limiter;
mod oauth;
mod password;
mod sign_in;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use bearer::API_TOKEN_PREFIX;
pub use caller::{Caller, Person, Rank};
use login_limiter::LoginLimiter;
use oauth::Issuer;
use tokio::sync::{OnceCell, Semaphore};

use crate::settings::Config;
use crate::store::{Store, StoreError};

pub(crate) struct Authenticator {
    store: Store,
    config: Config,
    issuer: Option<Issuer>,
    login_limiter: LoginLimiter,
    /// Bounds the memory and the cores that password hashing takes.
    hashing_permits: Arc<Semaphore>,
    signing_key: OnceCell<[u8; 32]>,
}

/// Why no decision could be made. A wrong token or password is not an error.
#[derive(Debug, thiserror::Error)]
pub(crate) enum AuthError {
    #[error("there have been too many sign-ins")]
    TooManyAttempts { retry_after: Duration },
    #[error("the issuer's keys cannot be fetched; try again in a moment")]
    IssuerUnavailable,
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("{0}")]
    Internal(String),
}

impl Authenticator {
    pub(crate) fn new(store: Store, config: Config) -> Self {
        Self {
            store,
            issuer: config.server.oauth.clone().map(Issuer::new),
            config,
            login_limiter: LoginLimiter::new(),
            hashing_permits: Arc::new(Semaphore::new(2)),
            signing_key: OnceCell::new(),
        }
    }
}

impl AuthError {
    fn internal(cause: impl ToString) -> Self {
        Self::Internal(cause.to_string())
    }
}
