//! Exchanges a user's password for a short-lived JWT.

use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Caller, Code, Error, Person, Result, Service, schema};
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

impl Service {
    /// Checks a password and issues a token. Returns `None` both for a wrong password and for an
    /// unknown user, so that it does not reveal which users exist.
    pub async fn sign_in(
        &self,
        credentials: Credentials,
        from: Option<IpAddr>,
    ) -> Result<Option<SignedIn>> {
        let name = credentials.user.trim().to_lowercase();
        self.authenticator.count_attempt(&name, from)?;
        let user = self.store().begin_read().await?.user_named(&name).await?;
        let is_correct = self
            .authenticator
            .is_password_of(user.as_ref(), credentials.password)
            .await?;
        if !is_correct {
            tracing::warn!(
                user = user.as_ref().map(|user| user.name.as_str()),
                from = from.map(|from| from.to_string()),
                "a sign-in failed"
            );
        }
        let Some(user) = user else { return Ok(None) };
        let caller = self
            .authenticator
            .first_membership(Person {
                user: user.clone(),
                delegated: None,
            })
            .await?;
        if let Some(caller) = &caller {
            let refusal =
                (!is_correct).then(|| Error::new(Code::Forbidden, "the password is wrong"));
            let from = from.map(|from| from.to_string()).unwrap_or_default();
            self.auditor
                .record(super::audit::row(
                    caller,
                    None,
                    "sign_in",
                    refusal.as_ref(),
                    &from,
                ))
                .await;
        }
        if !is_correct {
            return Ok(None);
        }
        if caller.is_none() {
            return Err(Error::new(
                Code::Forbidden,
                "this user is a member of no organisation; ask an admin for a role",
            ));
        }
        let expires_in = 60 * i64::from(self.config().server.sign_in_minutes.get());
        let access_token = self
            .authenticator
            .issue_sign_in_token(user, expires_in)
            .await?;
        Ok(Some(SignedIn {
            access_token,
            token_type: "Bearer",
            expires_in,
        }))
    }

    /// Ends every sign-in of the caller's user.
    pub(super) async fn sign_out(&self, caller: &Caller) -> Result<()> {
        let user = caller.signed_in()?;
        let mut tx = self.store().begin_write().await?;
        tx.lock_user(&user.name).await?;
        if let Some(user) = tx.user(&user.id).await? {
            tx.save_user(&User {
                stamp: crate::model::random_word(),
                ..user
            })
            .await?;
        }
        Ok(tx.commit().await?)
    }

    /// Fails unless `given` is the user's password. The attempt counts against the sign-in rate
    /// limit.
    pub(super) async fn confirm_password(&self, user: &User, given: String) -> Result<()> {
        self.authenticator.count_attempt(&user.name, None)?;
        let is_correct = self.authenticator.is_password_of(Some(user), given).await?;
        if is_correct {
            Ok(())
        } else {
            Err(Error::invalid(
                "`current_password` is wrong; nothing was changed",
            ))
        }
    }
}

/// Returns the JSON Schemas of the sign-in request and of its response.
pub fn schemas() -> [Map<String, Value>; 2] {
    [
        schema::input::<Credentials>(false),
        schema::output::<SignedIn>(),
    ]
}
