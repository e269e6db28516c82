//! Reads a small JSON document from an address that the operator has configured.

use std::time::Duration;

use serde::de::DeserializeOwned;

use crate::settings::ServiceUrl;

/// The error is for the log.
pub(crate) async fn json<T: DeserializeOwned>(address: &ServiceUrl) -> Result<T, String> {
    let failed = |error: reqwest::Error| error.without_url().to_string();
    let client = crate::sources::client_for(address, PATIENCE).ok_or("TLS could not be set up")?;
    let response = client.get(address.0.clone()).send().await.map_err(failed)?;
    if !response.status().is_success() {
        return Err(format!("it answered {}", response.status()));
    }
    let body =
        crate::sources::body_up_to(response, MAX_BYTES).await.map_err(failed)?.ok_or("its answer is too long")?;
    serde_json::from_slice(&body).map_err(|error| error.to_string())
}

const PATIENCE: Duration = Duration::from_secs(10);
const MAX_BYTES: usize = 1 << 20;
