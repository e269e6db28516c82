//! The HTTP client for everything that is not a target: providers, feeds, language models, OAuth
//! issuers and alert receivers.
//!
//! These requests do not pass the gate, so nothing here may be used to contact a target.

use std::sync::LazyLock;
use std::time::Duration;

use reqwest::{Client, ClientBuilder, Response};
use serde::de::DeserializeOwned;

use crate::settings::ServiceUrl;

/// Returns a builder with Vedette's root certificates and user agent. Redirects are off, because
/// the gate does not check where they lead.
pub fn builder() -> ClientBuilder {
    #[expect(
        clippy::disallowed_methods,
        reason = "outside services are not targets"
    )]
    let builder = Client::builder().connect_timeout(CONNECT_TIMEOUT);
    let builder = match &*TLS {
        Ok(connector) => builder.tls_backend_preconfigured(connector.clone()),
        // With no roots, every HTTPS request fails.
        Err(_) => builder.tls_certs_only([]),
    };
    builder
        .redirect(reqwest::redirect::Policy::none())
        .user_agent(concat!("Vedette/", env!("CARGO_PKG_VERSION")))
}

/// Returns a client with the default settings, or `None` if TLS cannot be set up.
pub fn client() -> Option<Client> {
    builder().build().ok()
}

/// Returns a client for a URL that the operator configured, or `None` if TLS cannot be set up.
/// `timeout` covers the whole request, including the response body.
pub fn client_for_service(ServiceUrl(url): &ServiceUrl, timeout: Duration) -> Option<Client> {
    let mut builder = builder().timeout(timeout);
    // Plain HTTP is allowed only to this machine, and a proxy would carry it elsewhere.
    if url.scheme() == "http" {
        builder = builder.no_proxy();
    }
    builder.build().ok()
}

/// Fetches a small JSON document from a URL that the operator configured. The error is for the log.
pub(crate) async fn get_json<T: DeserializeOwned>(url: &ServiceUrl) -> Result<T, String> {
    let describe = |error: reqwest::Error| error.without_url().to_string();
    let client = client_for_service(url, JSON_TIMEOUT).ok_or("TLS could not be set up")?;
    let response = client.get(url.0.clone()).send().await.map_err(describe)?;
    if !response.status().is_success() {
        return Err(format!("it answered {}", response.status()));
    }
    let body = read_body(response, MAX_JSON_BYTES)
        .await
        .map_err(describe)?;
    let body = body.ok_or("its answer is too long")?;
    serde_json::from_slice(&body).map_err(|error| error.to_string())
}

/// Reads the response body. Returns `None` if it exceeds `limit` bytes.
pub async fn read_body(mut response: Response, limit: usize) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > limit {
            return Ok(None);
        }
    }
    Ok(Some(body))
}

/// Returns the delay in the `Retry-After` header, which holds a number of seconds or a date.
pub fn retry_after(response: &Response) -> Option<Duration> {
    parse_retry_after(response.headers().get("retry-after")?.to_str().ok()?)
}

fn parse_retry_after(text: &str) -> Option<Duration> {
    if let Ok(seconds) = text.trim().parse() {
        return Some(Duration::from_secs(seconds));
    }
    let until = jiff::fmt::rfc2822::parse(text).ok()?.timestamp();
    Some(
        jiff::Timestamp::now()
            .duration_until(until)
            .try_into()
            .unwrap_or_default(),
    )
}

/// Reading the root certificates takes long, so all clients share one TLS configuration.
static TLS: LazyLock<native_tls::Result<native_tls::TlsConnector>> = LazyLock::new(|| {
    let mut connector = native_tls::TlsConnector::builder();
    connector.disable_built_in_roots(true);
    for root in crate::net::tls::roots() {
        if let Ok(certificate) = native_tls::Certificate::from_der(root) {
            connector.add_root_certificate(certificate);
        }
    }
    connector.build()
});

const JSON_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_JSON_BYTES: usize = 1 << 20;
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(6);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        assert_eq!(parse_retry_after(" 7"), Some(Duration::from_secs(7)));
        assert_eq!(
            parse_retry_after("Sun, 06 Nov 1994 08:49:37 GMT"),
            Some(Duration::ZERO)
        );
        assert!(parse_retry_after("Fri, 01 Jan 2100 00:00:00 GMT") > Some(Duration::from_secs(60)));
        assert_eq!(parse_retry_after("soon"), None);
    }
}
