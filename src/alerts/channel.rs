//! An alert channel: a webhook or Slack address, and the signed request that is sent to it.
//!
//! The address is itself a credential, so it is stored encrypted and no error repeats it.

use std::time::Duration;

use openssl::base64::{decode_block, encode_block};
use serde::{Deserialize, Serialize};

use super::{Subscription, message};
use crate::credentials::{decrypt, encrypt};
use crate::model::OrgId;
use crate::model::{hmac, now, random_word};
use crate::settings::{Config, ServiceUrl, SettingsError};
use crate::store::Document;

/// A stored destination for alerts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Channel {
    pub subscription: Subscription,
    /// The encrypted text: the signing key in Base64, a space, and the address.
    #[serde(rename = "sealed")]
    ciphertext: String,
}

/// Why a message did not arrive.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct DeliveryError {
    /// Vedette writes this text itself, so it never holds the address or the receiver's response.
    reason: String,
    /// The delay that the receiver asked for in `Retry-After`.
    pub(super) retry_after: Duration,
}

impl Document for Channel {
    const KIND: &'static str = "alert_channel";
}

impl Channel {
    /// Creates a channel, and returns it with the secret that a receiver uses to verify signatures.
    pub fn create(
        config: &Config,
        org_id: &OrgId,
        subscription: Subscription,
        address: &str,
    ) -> Result<(Self, String), SettingsError> {
        let address = Some(address.trim())
            .filter(|it| it.len() <= MAX_ADDRESS_LENGTH && !it.contains(char::is_whitespace));
        let ServiceUrl(url) = address
            .and_then(|it| it.to_owned().try_into().ok())
            .ok_or_else(|| {
                let message = "give one https:// address on standard input; \
                           http:// is taken only for this machine";
                SettingsError(message.into())
            })?;
        let key = encode_block(&rand::random::<[u8; 32]>());
        let ciphertext = encrypt(
            config,
            &binding(org_id, &subscription),
            &format!("{key} {url}"),
        )
        .map_err(|error| SettingsError(format!("the address cannot be encrypted: {error}")))?;
        Ok((
            Self {
                subscription,
                ciphertext,
            },
            format!("whsec_{key}"),
        ))
    }

    /// Sends a test message at once, bypassing the queue.
    pub async fn send_test(&self, config: &Config, org_id: &OrgId) -> Result<(), DeliveryError> {
        self.post(
            config,
            org_id,
            &format!("msg_{}", random_word()),
            message::test_message(self.subscription.format),
        )
        .await
    }

    /// Posts `body`, signed according to the Standard Webhooks specification. Each attempt has its
    /// own timestamp but the same `id`.
    pub(super) async fn post(
        &self,
        config: &Config,
        org_id: &OrgId,
        id: &str,
        body: String,
    ) -> Result<(), DeliveryError> {
        let (key, address) = self
            .decrypt_address(config, org_id)
            .ok_or("its address cannot be decrypted with this home's key")?;
        let time = now().as_second();
        let signature =
            sign(&key, &format!("{id}.{time}.{body}")).ok_or("it could not be signed")?;
        let client = crate::outbound::client_for_service(&address, REQUEST_TIMEOUT)
            .ok_or("TLS could not be set up")?;
        let request = client
            .post(address.0)
            .header("content-type", "application/json")
            .header("webhook-id", id);
        let request = request
            .header("webhook-timestamp", time)
            .header("webhook-signature", signature);
        let response = request.body(body).send().await.map_err(|error| {
            if error.is_timeout() {
                "the receiver did not answer in time"
            } else {
                "the receiver could not be reached, or its certificate is not trusted"
            }
        })?;
        if response.status().is_success() {
            return Ok(());
        }
        let retry_after = crate::outbound::retry_after(&response);
        let redirects = if response.status().is_redirection() {
            ", and no redirect is followed"
        } else {
            ""
        };
        let reason = format!(
            "the receiver answered with HTTP status {}{redirects}",
            response.status().as_u16()
        );
        Err(DeliveryError {
            reason,
            retry_after: retry_after.unwrap_or_default(),
        })
    }

    /// Decrypts the signing key and the address.
    fn decrypt_address(&self, config: &Config, org_id: &OrgId) -> Option<(Vec<u8>, ServiceUrl)> {
        let plaintext = decrypt(
            config,
            &binding(org_id, &self.subscription),
            &self.ciphertext,
        )?;
        let (key, address) = plaintext.split_once(' ')?;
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

/// Returns the data that the encryption authenticates. It ties the address to its organisation and
/// project, so that a write to the database cannot point a channel at someone else's projects.
fn binding(org_id: &OrgId, subscription: &Subscription) -> Vec<u8> {
    serde_json::to_vec(&(Channel::KIND, org_id, &subscription.project_id)).unwrap_or_default()
}

fn sign(key: &[u8], signed: &str) -> Option<String> {
    let signature = hmac(key, signed.as_bytes()).ok()?;
    Some(format!("v1,{}", encode_block(&signature)))
}

pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ADDRESS_LENGTH: usize = 4096;
