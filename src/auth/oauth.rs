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

pub(super) struct Issuer {
    config: OauthConfig,
    /// With when they were fetched.
    keys: Mutex<Option<(Instant, Arc<[Key]>)>>,
    /// When they were last asked for. It is held while they are.
    asked: tokio::sync::Mutex<Option<Instant>>,
}

struct Key {
    id: Option<String>,
    /// The one algorithm that it is for, if the issuer says so.
    algorithm: Option<Value>,
    key: DecodingKey,
}

#[derive(Deserialize)]
struct KeySet {
    keys: Vec<Value>,
}

#[derive(Deserialize)]
struct Claims {
    sub: String,
    /// Issuers give either of these, as words in one text or as a list.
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
            asked: tokio::sync::Mutex::default(),
        }
    }

    /// The subject and the scopes of a token that is good.
    pub(super) async fn verify(
        &self,
        token: &str,
        header: &Header,
    ) -> Result<Option<(String, BTreeSet<Permission>)>, AuthError> {
        let fits = |key: &Key| {
            (header.kid.is_none() || key.id == header.kid)
                && key
                    .algorithm
                    .as_ref()
                    .is_none_or(|only| *only == serde_json::json!(header.alg))
        };
        let keys = match self.known(FRESH).filter(|keys| keys.iter().any(fits)) {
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
        let claims = keys
            .iter()
            .filter(|key| fits(key))
            .find_map(|Key { key, .. }| {
                jwt::verify::<Claims>(
                    token,
                    &Expected {
                        algorithm: header.alg,
                        key,
                        issuer,
                        audience,
                        leeway: LEEWAY,
                    },
                )
            });
        Ok(claims.map(|Claims { sub, scope, scp }| {
            let texts = [&scope, &scp].into_iter().flat_map(|it| {
                it.as_array()
                    .map_or(std::slice::from_ref(it), Vec::as_slice)
            });
            let words = texts
                .filter_map(Value::as_str)
                .flat_map(str::split_whitespace);
            (sub, words.filter_map(|word| word.parse().ok()).collect())
        }))
    }

    fn known(&self, younger_than: Duration) -> Option<Arc<[Key]>> {
        self.keys
            .lock()
            .clone()
            .filter(|(fetched, _)| fetched.elapsed() < younger_than)
            .map(|(_, keys)| keys)
    }

    /// Anyone can name an unknown key, so the issuer is asked only so often.
    async fn refresh(&self) -> Result<Arc<[Key]>, AuthError> {
        let mut asked = self.asked.lock().await;
        if asked.is_none_or(|asked| asked.elapsed() >= PAUSE) {
            *asked = Some(Instant::now());
            match outbound::get_json::<KeySet>(&self.config.jwks_url).await {
                Ok(set) => {
                    *self.keys.lock() = Some((
                        Instant::now(),
                        set.keys.iter().filter_map(Key::read).collect(),
                    ))
                }
                Err(error) => tracing::warn!(error, "the issuer's keys could not be fetched"),
            }
        }
        self.known(USABLE).ok_or(AuthError::IssuerUnavailable)
    }
}

impl Key {
    /// `None` for one that is not a public key for signatures, or is too weak.
    fn read(jwk: &Value) -> Option<Self> {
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
const FRESH: Duration = Duration::from_secs(600);
/// While the issuer does not answer.
const USABLE: Duration = Duration::from_secs(3600);
const PAUSE: Duration = Duration::from_secs(30);
const LEEWAY: u64 = 30;
