//! Signs and verifies JWTs.

use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// What a token must match to be accepted.
pub(super) struct Expected<'a> {
    pub(super) algorithm: Algorithm,
    pub(super) key: &'a DecodingKey,
    pub(super) issuer: &'a str,
    pub(super) audience: &'a str,
    /// The seconds by which the issuer's clock may differ from ours.
    pub(super) leeway: u64,
}

/// Signs the claims with HS256.
pub(super) fn sign(claims: &impl Serialize, secret: &[u8]) -> jsonwebtoken::errors::Result<String> {
    jsonwebtoken::encode(
        &Header::new(Algorithm::HS256),
        claims,
        &EncodingKey::from_secret(secret)?,
    )
}

/// Returns the claims of a valid token. The library refuses an algorithm of another family than the
/// key's, so a public key cannot be passed off as a shared secret.
pub(super) fn verify<T: DeserializeOwned>(token: &str, expected: &Expected<'_>) -> Option<T> {
    let mut validation = Validation::new(expected.algorithm);
    validation.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
    validation.set_issuer(&[expected.issuer]);
    validation.set_audience(&[expected.audience]);
    validation.leeway = expected.leeway;
    validation.validate_nbf = true;
    match jsonwebtoken::decode(token, expected.key, &validation) {
        Ok(decoded) => Some(decoded.claims),
        Err(error) => {
            tracing::debug!(%error, "a JWT was refused");
            None
        }
    }
}
