//! Checks the access tokens of an authorisation server against the keys that it publishes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{AlgorithmFamily, DecodingKey, DecodingKeyKind, Header};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use super::AuthError;
use super::jwt::{self, Expected};
use crate::model::Permission;
use crate::outbound;
use crate::settings::OauthConfig;

/// An OAuth authorisation server, with a cache of its signing keys.
pub(super) struct Issuer {
    config: OauthConfig,
    /// The cached keys, and when they were fetched.
    keys: Mutex<Option<(Instant, Arc<[SigningKey]>)>>,
    /// When a fetch was last attempted. The lock is held during a fetch, so only one runs at a
    /// time.
    last_fetch: tokio::sync::Mutex<Option<Instant>>,
}

struct SigningKey {
    id: Option<String>,
    /// The only algorithm that the key may be used with, if the issuer names one.
    algorithm: Option<Value>,
    key: DecodingKey,
}

#[derive(Deserialize)]
struct PublishedKeys {
    keys: Vec<Value>,
}

#[derive(Deserialize)]
struct Claims {
    sub: String,
    /// Issuers use either `scope` or `scp`, as a space-separated string or as a list.
    #[serde(default)]
    scope: Value,
    #[serde(default)]
    scp: Value,
}

impl Issuer {
    pub(super) fn new(config: OauthConfig) -> Self {
        Self {
            config,
            keys: Mutex::default(),
            last_fetch: tokio::sync::Mutex::default(),
        }
    }

    /// Returns the subject and the scopes of a valid token, or `None` for an invalid one.
    pub(super) async fn verify(
        &self,
        token: &str,
        header: &Header,
    ) -> Result<Option<(String, BTreeSet<Permission>)>, AuthError> {
        let could_have_signed = |key: &SigningKey| {
            (header.kid.is_none() || key.id == header.kid)
                && key
                    .algorithm
                    .as_ref()
                    .is_none_or(|only| *only == serde_json::json!(header.alg))
        };
        let keys = match self
            .cached_keys(KEY_CACHE_TTL)
            .filter(|keys| keys.iter().any(could_have_signed))
        {
            Some(keys) => keys,
            None => self.refresh().await?,
        };
        let OauthConfig {
            issuer,
            audience,
            resource,
            ..
        } = &self.config;
        let audience = audience.as_deref().unwrap_or(resource.0.as_str());
        let claims = keys.iter().filter(|key| could_have_signed(key)).find_map(
            |SigningKey { key, .. }| {
                jwt::verify::<Claims>(
                    token,
                    &Expected {
                        algorithm: header.alg,
                        key,
                        issuer,
                        audience,
                        leeway: LEEWAY_SECONDS,
                    },
                )
            },
        );
        Ok(claims.map(|Claims { sub, scope, scp }| {
            let texts = [&scope, &scp].into_iter().flat_map(|claim| {
                claim
                    .as_array()
                    .map_or(std::slice::from_ref(claim), Vec::as_slice)
            });
            let words = texts
                .filter_map(Value::as_str)
                .flat_map(str::split_whitespace);
            (sub, words.filter_map(|word| word.parse().ok()).collect())
        }))
    }

    fn cached_keys(&self, younger_than: Duration) -> Option<Arc<[SigningKey]>> {
        self.keys
            .lock()
            .clone()
            .filter(|(fetched, _)| fetched.elapsed() < younger_than)
            .map(|(_, keys)| keys)
    }

    /// Fetches the keys, at most once per [`MIN_FETCH_INTERVAL`], because anyone can trigger a
    /// fetch by naming an unknown key.
    async fn refresh(&self) -> Result<Arc<[SigningKey]>, AuthError> {
        let mut last_fetch = self.last_fetch.lock().await;
        if last_fetch.is_none_or(|last_fetch| last_fetch.elapsed() >= MIN_FETCH_INTERVAL) {
            *last_fetch = Some(Instant::now());
            match outbound::get_json::<PublishedKeys>(&self.config.jwks_url).await {
                Ok(set) => {
                    *self.keys.lock() = Some((
                        Instant::now(),
                        set.keys.iter().filter_map(SigningKey::from_jwk).collect(),
                    ))
                }
                Err(error) => tracing::warn!(error, "the issuer's keys could not be fetched"),
            }
        }
        self.cached_keys(MAX_KEY_AGE)
            .ok_or(AuthError::IssuerUnavailable)
    }
}

impl SigningKey {
    /// Parses a JWK. Returns `None` if it is not a public signing key, or is too weak.
    fn from_jwk(jwk: &Value) -> Option<Self> {
        let key = DecodingKey::from_jwk(&Jwk::deserialize(jwk).ok()?).ok()?;
        if let DecodingKeyKind::RsaModulusExponent { n: modulus, .. } = key.kind()
            && openssl::bn::BigNum::from_slice(modulus).ok()?.num_bits() < MIN_RSA_BITS
        {
            return None;
        }
        let signs = key.family() != AlgorithmFamily::Hmac
            && jwk.get("use").is_none_or(|purpose| purpose == "sig");
        signs.then(|| Self {
            id: jwk["kid"].as_str().map(str::to_owned),
            algorithm: jwk.get("alg").cloned(),
            key,
        })
    }
}

const MIN_RSA_BITS: i32 = 2048;
/// How long cached keys are used before they are fetched again.
const KEY_CACHE_TTL: Duration = Duration::from_secs(600);
/// How long cached keys stay in use while the issuer is unreachable.
const MAX_KEY_AGE: Duration = Duration::from_secs(3600);
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(30);
const LEEWAY_SECONDS: u64 = 30;
