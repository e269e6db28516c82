//! Where alerts go. An address is itself a credential, so it is sealed, and no error repeats it.

use std::time::Duration;

use openssl::base64::{decode_block, encode_block};
use serde::{Deserialize, Serialize};

use super::{Subscription, message};
use crate::credentials::{decrypt, encrypt};
use crate::model::OrgId;
use crate::model::{hmac, now, random_word};
use crate::settings::{Config, ServiceUrl, SettingsError};
use crate::store::Document;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Channel {
    pub subscription: Subscription,
    /// The signing key in Base64, a space and the address.
    sealed: String,
}

/// Why a message did not arrive.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct DeliveryError {
    /// In our own words.
    reason: String,
    /// The pause that the receiver asked for.
    pub(super) retry_after: Duration,
}

impl Document for Channel {
    const KIND: &'static str = "alert_channel";
}

impl Channel {
    /// With the secret by which a receiver checks the signatures.
    pub fn create(
        config: &Config,
        org_id: &OrgId,
        subscription: Subscription,
        address: &str,
    ) -> Result<(Self, String), SettingsError> {
        let address = Some(address.trim())
            .filter(|it| it.len() <= MAX_ADDRESS && !it.contains(char::is_whitespace));
        let ServiceUrl(url) = address.and_then(|it| it.to_owned().try_into().ok()).ok_or_else(|| {
            SettingsError("give one https:// address on standard input; http:// is taken only for this machine".into())
        })?;
        let key = encode_block(&rand::random::<[u8; 32]>());
        let sealed = encrypt(
            config,
            &binding(org_id, &subscription),
            &format!("{key} {url}"),
        )
        .map_err(|error| SettingsError(format!("the address cannot be sealed: {error}")))?;
        Ok((
            Self {
                subscription,
                sealed,
            },
            format!("whsec_{key}"),
        ))
    }

    /// Sends a message that tells of nothing, past the queue.
    pub async fn send_test(&self, config: &Config, org_id: &OrgId) -> Result<(), DeliveryError> {
        self.post(
            config,
            org_id,
            &format!("msg_{}", random_word()),
            message::trial(self.subscription.format),
        )
        .await
    }

    /// Signed as Standard Webhooks has it. Each attempt has its own time, and the same id.
    pub(super) async fn post(
        &self,
        config: &Config,
        org_id: &OrgId,
        id: &str,
        body: String,
    ) -> Result<(), DeliveryError> {
        let (key, address) = self
            .open(config, org_id)
            .ok_or("its address cannot be decrypted with this home's key")?;
        let time = now().as_second();
        let signature =
            sign(&key, &format!("{id}.{time}.{body}")).ok_or("it could not be signed")?;
        let client = crate::outbound::client_for_service(&address, PATIENCE)
            .ok_or("TLS could not be set up")?;
        let request = client
            .post(address.0)
            .header("content-type", "application/json")
            .header("webhook-id", id);
        let request = request
            .header("webhook-timestamp", time)
            .header("webhook-signature", signature);
        let reply = request
            .body(body)
            .send()
            .await
            .map_err(|error| match error.is_timeout() {
                true => "the receiver did not answer in time",
                false => "the receiver could not be reached, or its certificate is not trusted",
            })?;
        if reply.status().is_success() {
            return Ok(());
        }
        let asked = crate::outbound::retry_after(&reply);
        let redirects = if reply.status().is_redirection() {
            ", and no redirect is followed"
        } else {
            ""
        };
        let reason = format!(
            "the receiver answered with HTTP status {}{redirects}",
            reply.status().as_u16()
        );
        Err(DeliveryError {
            reason,
            retry_after: asked.unwrap_or_default(),
        })
    }

    fn open(&self, config: &Config, org_id: &OrgId) -> Option<(Vec<u8>, ServiceUrl)> {
        let opened = decrypt(config, &binding(org_id, &self.subscription), &self.sealed)?;
        let (key, address) = opened.split_once(' ')?;
        Some((decode_block(key).ok()?, address.to_owned().try_into().ok()?))
    }
}

impl From<&str> for DeliveryError {
    fn from(reason: &str) -> Self {
        Self {
            reason: reason.to_owned(),
            retry_after: Duration::ZERO,
        }
    }
}

/// So that a write to the database cannot turn a channel to another's projects.
fn binding(org_id: &OrgId, subscription: &Subscription) -> Vec<u8> {
    serde_json::to_vec(&(Channel::KIND, org_id, &subscription.project_id)).unwrap_or_default()
}

fn sign(key: &[u8], signed: &str) -> Option<String> {
    let signature = hmac(key, signed.as_bytes()).ok()?;
    Some(format!("v1,{}", encode_block(&signature)))
}

pub(super) const PATIENCE: Duration = Duration::from_secs(10);
const MAX_ADDRESS: usize = 4096;
