//! Checks passwords, and issues and verifies the short-lived JWTs of users who have signed in.

use std::net::IpAddr;

use jiff::Timestamp;
use jsonwebtoken::{Algorithm, DecodingKey};
use serde::{Deserialize, Serialize};

use super::jwt::{self, Expected};
use super::{AuthError, Authenticator, password};
use crate::credentials::secret_key;
use crate::store::User;

/// The claims hold no role, because the role is looked up on every request.
#[derive(Serialize, Deserialize)]
struct SignInClaims {
    iss: String,
    aud: String,
    sub: String,
    exp: i64,
    /// The user's stamp at the time. A new stamp ends all of that user's sign-ins.
    stamp: String,
}

impl Authenticator {
    /// Counts one password attempt against the rate limits.
    pub(crate) fn count_attempt(
        &self,
        name: &str,
        client: Option<IpAddr>,
    ) -> Result<(), AuthError> {
        self.login_limiter.count_attempt(name, client)
    }

    /// Verifies a password. It takes as long for an unknown user as for a wrong password.
    pub(crate) async fn is_password_of(
        &self,
        user: Option<&User>,
        given: String,
    ) -> Result<bool, AuthError> {
        let stored = user.and_then(|user| user.password_hash.clone());
        self.run_hash(move || password::matches(&given, stored.as_deref()))
            .await
    }

    pub(crate) async fn hash_password(&self, password: String) -> Result<String, AuthError> {
        self.run_hash(move || password::hash(&password))
            .await?
            .map_err(AuthError::internal)
    }

    /// Returns a token for the user that is valid for `lifetime_seconds`.
    pub(crate) async fn issue_sign_in_token(
        &self,
        user: User,
        lifetime_seconds: i64,
    ) -> Result<String, AuthError> {
        let claims = SignInClaims {
            iss: ISSUER.to_owned(),
            aud: ISSUER.to_owned(),
            sub: user.id,
            exp: Timestamp::now().as_second() + lifetime_seconds,
            stamp: user.stamp,
        };
        jwt::sign(&claims, self.signing_key().await?).map_err(AuthError::internal)
    }

    /// Returns the user of a sign-in token that is still valid.
    pub(super) async fn verify_sign_in_token(
        &self,
        token: &str,
    ) -> Result<Option<User>, AuthError> {
        let key =
            DecodingKey::from_secret(self.signing_key().await?).map_err(AuthError::internal)?;
        let expected = Expected {
            algorithm: Algorithm::HS256,
            key: &key,
            issuer: ISSUER,
            audience: ISSUER,
            leeway: 0,
        };
        let Some(claims) = jwt::verify::<SignInClaims>(token, &expected) else {
            return Ok(None);
        };
        let user = self.store.begin_read().await?.user(&claims.sub).await?;
        Ok(user.filter(|user| user.stamp == claims.stamp))
    }

    /// The key is derived from the installation's, so a copy of the database is not enough to sign.
    async fn signing_key(&self) -> Result<&[u8; 32], AuthError> {
        let derive = async || {
            let secret = secret_key(&self.config).map_err(AuthError::internal)?;
            Ok(openssl::sha::sha256(
                &[b"sign-in\n".as_slice(), &secret].concat(),
            ))
        };
        self.signing_key.get_or_try_init(derive).await
    }

    /// Runs a hash on a blocking thread. The permit moves to that thread, so a client that hangs up
    /// does not free it early.
    async fn run_hash<T: Send + 'static>(
        &self,
        hash: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, AuthError> {
        let permit = self
            .hashing_permits
            .clone()
            .acquire_owned()
            .await
            .map_err(AuthError::internal)?;
        let hashing = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            hash()
        });
        hashing.await.map_err(AuthError::internal)
    }
}

/// Both the issuer and the audience of these tokens.
const ISSUER: &str = "vedette";
