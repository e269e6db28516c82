//! The one HTTP client for all that is not a target: providers, models, publishers, issuers and receivers of alerts.

use std::time::Duration;

use reqwest::{Client, ClientBuilder, Response};

use crate::settings::ServiceUrl;

/// It follows no redirect, which could point anywhere, since it does not pass the gate.
pub fn client_builder() -> ClientBuilder {
    let roots = crate::net::tls::roots().iter().filter_map(|root| reqwest::Certificate::from_der(root).ok());
    #[expect(clippy::disallowed_methods, reason = "outside services are not targets")]
    let builder = Client::builder().tls_certs_only(roots).connect_timeout(CONNECT);
    builder.redirect(reqwest::redirect::Policy::none()).user_agent(concat!("Vedette/", env!("CARGO_PKG_VERSION")))
}

/// `None` if TLS cannot be set up.
pub fn client() -> Option<Client> {
    client_builder().build().ok()
}

/// For an address that the operator has given. A whole exchange may take `patience`.
pub fn client_for(ServiceUrl(url): &ServiceUrl, patience: Duration) -> Option<Client> {
    let builder = client_builder().timeout(patience);
    // Plain HTTP is allowed only on this machine, and a proxy would carry it elsewhere.
    if url.scheme() == "http" { builder.no_proxy() } else { builder }.build().ok()
}

/// `None` if the body has more than `most` bytes.
pub async fn body_up_to(mut reply: Response, most: usize) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = reply.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > most {
            return Ok(None);
        }
    }
    Ok(Some(body))
}

/// `Retry-After`, which is a number of seconds or a date.
pub fn retry_after(reply: &Response) -> Option<Duration> {
    delay(reply.headers().get("retry-after")?.to_str().ok()?)
}

fn delay(text: &str) -> Option<Duration> {
    text.trim().parse().map(Duration::from_secs).ok().or_else(|| {
        let until = jiff::fmt::rfc2822::parse(text).ok()?.timestamp();
        Some(jiff::Timestamp::now().duration_until(until).try_into().unwrap_or_default())
    })
}

pub(super) const CONNECT: Duration = Duration::from_secs(6);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        assert_eq!(delay(" 7"), Some(Duration::from_secs(7)));
        assert_eq!(delay("Sun, 06 Nov 1994 08:49:37 GMT"), Some(Duration::ZERO));
        assert!(delay("Fri, 01 Jan 2100 00:00:00 GMT") > Some(Duration::from_secs(60)));
        assert_eq!(delay("soon"), None);
    }
}
