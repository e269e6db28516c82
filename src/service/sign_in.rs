//! Trades a password for a short-lived JWT.

use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::Arc;

use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use jiff::Timestamp;
use jsonwebtoken::{Algorithm, DecodingKey};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::sync::{OnceCell, Semaphore};

use super::jwt::{self, Expected};
use super::{Caller, Code, Error, Person, Result, Service, password, schema};
use crate::model::text::clean;
use crate::orchestrator::secret_key;
use crate::store::User;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Credentials {
    pub user: String,
    pub password: String,
}

#[derive(Serialize, JsonSchema)]
pub struct SignedIn {
    /// Send it as `Authorization: Bearer TOKEN`.
    pub access_token: String,
    pub token_type: &'static str,
    /// Seconds.
    pub expires_in: i64,
}

pub(super) struct Doorway {
    by_name: DefaultKeyedRateLimiter<String>,
    by_address: DefaultKeyedRateLimiter<String>,
    /// Bounds the memory and the cores that hashing takes.
    hashing: Arc<Semaphore>,
    key: OnceCell<[u8; 32]>,
}

/// It holds no role, since that is looked up on every request.
#[derive(Serialize, Deserialize)]
struct Claims {
    iss: String,
    aud: String,
    sub: String,
    exp: i64,
    stamp: String,
}

impl Service {
    /// `None` alike for a wrong password and for an unknown user.
    pub async fn sign_in(&self, credentials: Credentials, from: Option<IpAddr>) -> Result<Option<SignedIn>> {
        let name = credentials.user.trim().to_lowercase();
        self.doorway.admit(&name, from)?;
        let user = self.store().read().await?.user_named(&name).await?;
        let hash = user.as_ref().and_then(|user| user.password_hash.clone());
        let is_right = self.doorway.work(move || password::matches(&credentials.password, hash.as_deref())).await?;
        if !is_right {
            tracing::warn!(
                user = user.as_ref().map(|user| user.name.as_str()),
                from = from.map(|from| from.to_string()),
                "a sign-in failed"
            );
        }
        let Some(user) = user else { return Ok(None) };
        let caller = self.home_of(Person { user: user.clone(), delegated: None }).await?;
        if let Some(caller) = &caller {
            let refusal = (!is_right).then(|| Error::new(Code::Forbidden, "the password is wrong"));
            let from = from.map(|from| from.to_string()).unwrap_or_default();
            self.auditor.record(super::audit::row(caller, "", "sign_in", refusal.as_ref(), &from)).await;
        }
        if !is_right {
            return Ok(None);
        }
        if caller.is_none() {
            return Err(Error::new(
                Code::Forbidden,
                "this user is a member of no organisation; ask an admin for a role",
            ));
        }
        let expires_in = 60 * i64::from(self.config().server.sign_in_minutes.get());
        let exp = Timestamp::now().as_second() + expires_in;
        let claims = Claims { iss: OWN.to_owned(), aud: OWN.to_owned(), sub: user.id, exp, stamp: user.stamp };
        let access_token = jwt::sign(&claims, self.signing_key().await?).map_err(Error::internal)?;
        Ok(Some(SignedIn { access_token, token_type: "Bearer", expires_in }))
    }

    /// Ends every sign-in of the caller's user.
    pub(super) async fn sign_out(&self, caller: &Caller) -> Result<()> {
        let user = caller.signed_in()?;
        let mut tx = self.store().write().await?;
        tx.hold_user(&user.name).await?;
        if let Some(user) = tx.user(&user.id).await? {
            tx.save_user(&User { stamp: crate::model::random_word(), ..user }).await?;
        }
        Ok(tx.commit().await?)
    }

    /// Refuses a password that is not the user's. A try counts as a sign-in.
    pub(super) async fn confirm_password(&self, user: &User, given: String) -> Result<()> {
        self.doorway.admit(&user.name, None)?;
        let hash = user.password_hash.clone();
        let is_right = self.doorway.work(move || password::matches(&given, hash.as_deref())).await?;
        if is_right { Ok(()) } else { Err(Error::invalid("`current_password` is wrong; nothing was changed")) }
    }

    /// Whom a token from [`Service::sign_in`] stands for, if it is still good.
    pub(super) async fn signed_in(&self, token: &str) -> Result<Option<User>> {
        let key = DecodingKey::from_secret(self.signing_key().await?).map_err(Error::internal)?;
        let expected = Expected { algorithm: Algorithm::HS256, key: &key, issuer: OWN, audience: OWN, leeway: 0 };
        let Some(claims) = jwt::verify::<Claims>(token, &expected) else { return Ok(None) };
        Ok(self.store().read().await?.user(&claims.sub).await?.filter(|user| user.stamp == claims.stamp))
    }

    /// Derived from the installation's key, so that a copy of the database is not enough to sign.
    async fn signing_key(&self) -> Result<&[u8; 32]> {
        let derive = async || {
            let secret = secret_key(self.config()).map_err(Error::internal)?;
            Ok(openssl::sha::sha256(&[b"sign-in\n".as_slice(), &secret].concat()))
        };
        self.doorway.key.get_or_try_init(derive).await
    }
}

/// What a sign-in takes, and what it gives.
pub fn schemas() -> [Map<String, Value>; 2] {
    [schema::input::<Credentials>(false), schema::output::<SignedIn>()]
}

impl Doorway {
    pub(super) fn new() -> Self {
        let limiter = |rate| RateLimiter::keyed(Quota::per_minute(NonZeroU32::new(rate).unwrap_or(NonZeroU32::MIN)));
        let hashing = Arc::new(Semaphore::new(2));
        Self { by_name: limiter(PER_NAME), by_address: limiter(PER_ADDRESS), hashing, key: OnceCell::new() }
    }

    /// Runs a hash. The permit goes with it, so that a client which hangs up frees no place early.
    pub(super) async fn work<T: Send + 'static>(&self, hash: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        let permit = self.hashing.clone().acquire_owned().await.map_err(Error::internal)?;
        tokio::task::spawn_blocking(move || (hash(), permit).0).await.map_err(Error::internal)
    }

    /// Names that nobody has are counted too, or the refusal would tell who exists.
    fn admit(&self, name: &str, from: Option<IpAddr>) -> Result<()> {
        // One subscriber has a whole IPv6 /64.
        let network = from.map(|from| match from.to_canonical() {
            IpAddr::V6(address) => format!("{:x}", address.to_bits() >> 64),
            address => address.to_string(),
        });
        for (limiter, key) in [(&self.by_address, network.unwrap_or_default()), (&self.by_name, clean(name, 80))] {
            if limiter.len() > MAX_KEYS {
                limiter.retain_recent();
            }
            let refused = limiter.check_key(&key).map_err(|refusal| refusal.wait_time_from(limiter.clock().now()));
            refused.map_err(|wait| Error::flood("there have been too many sign-ins", wait))?;
        }
        Ok(())
    }
}

/// The issuer and the audience of these tokens.
const OWN: &str = "vedette";
/// Tries a minute.
const PER_NAME: u32 = 5;
const PER_ADDRESS: u32 = 60;
const MAX_KEYS: usize = 10_000;
