//! Reads a small JSON document from an address that the operator has configured.

use std::time::Duration;

use serde::de::DeserializeOwned;

use crate::settings::ServiceUrl;

/// The error is for the log.
pub(super) async fn json<T: DeserializeOwned>(ServiceUrl(url): &ServiceUrl) -> Result<T, String> {
    let failed = |error: reqwest::Error| error.without_url().to_string();
    let roots = crate::net::tls::roots().iter().filter_map(|root| reqwest::Certificate::from_der(root).ok());
    #[expect(clippy::disallowed_methods, reason = "an issuer and a publisher are not targets")]
    let builder = reqwest::Client::builder().tls_certs_only(roots).redirect(reqwest::redirect::Policy::none());
    // Plain HTTP is allowed only on this machine, and a proxy would carry it elsewhere.
    let builder = if url.scheme() == "http" { builder.no_proxy() } else { builder };
    let client = builder.timeout(PATIENCE).user_agent(concat!("Vedette/", env!("CARGO_PKG_VERSION"))).build();
    let mut response = client.map_err(failed)?.get(url.clone()).send().await.map_err(failed)?;
    if !response.status().is_success() {
        return Err(format!("it answered {}", response.status()));
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        body.extend(chunk);
        if body.len() > MAX_BYTES {
            return Err("its answer is too long".to_owned());
        }
    }
    serde_json::from_slice(&body).map_err(|error| error.to_string())
}

const PATIENCE: Duration = Duration::from_secs(10);
const MAX_BYTES: usize = 1 << 20;
