//! Sends one request to a provider over HTTPS, WHOIS or DNS. Providers are not targets, so only DNS
//! goes through the gate.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::header::HeaderValue;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;
use url::Url;

use super::source::ProviderRequest;
use super::{ProviderError, QuerySubject, Source};
use crate::model::DomainName;
use crate::net::Gate;
use crate::net::dns::RecordType;
use crate::outbound::{self, CONNECT_TIMEOUT};
use crate::scope::AddressClass;
use crate::settings::Config;

pub(super) struct Transport {
    gate: Arc<Gate>,
    client: OnceLock<Option<reqwest::Client>>,
}

/// A provider's response. WHOIS and DNS use HTTP's status codes: 200, or 404 for no such name.
pub(super) struct ProviderResponse {
    pub(super) status: u16,
    pub(super) retry_after: Option<Duration>,
    pub(super) body: String,
}

impl Transport {
    pub(super) fn new(gate: Arc<Gate>) -> Self {
        Self {
            gate,
            client: OnceLock::new(),
        }
    }

    pub(super) async fn send(
        &self,
        source: &Source,
        config: &Config,
        request: &ProviderRequest,
    ) -> Result<ProviderResponse, ProviderError> {
        // Building the client is slow, so it comes first. Otherwise callers that already hold
        // their rate limit tokens would queue behind it, and then send all at once.
        self.client.get_or_init(outbound::client);
        // The operating system resolves the provider's name. Its A and AAAA queries load the
        // resolver, so they count against the DNS rate limit.
        if !source.base_url.starts_with("dns:") {
            self.gate.spend_lookups(2).await;
        }
        let mirror = config
            .source_urls
            .get(source.id)
            .map(|url| url.trim_end_matches('/'));
        let (status, body) = match source.base_url.split(':').next() {
            Some("whois") => (
                200,
                whois(mirror.unwrap_or(source.base_url), request).await?,
            ),
            Some("dns") => self.txt_records(&request.target).await?,
            _ => {
                return self
                    .http(
                        mirror
                            .or(request.server.as_deref())
                            .unwrap_or(source.base_url),
                        config,
                        request,
                    )
                    .await;
            }
        };
        Ok(ProviderResponse {
            status,
            retry_after: None,
            body,
        })
    }

    async fn http(
        &self,
        base: &str,
        config: &Config,
        request: &ProviderRequest,
    ) -> Result<ProviderResponse, ProviderError> {
        let client = self
            .client
            .get_or_init(outbound::client)
            .as_ref()
            .ok_or(ProviderError::Unreachable)?;
        let base_url = Url::parse(base).map_err(|_| ProviderError::Unreachable)?;
        let base = if request.target.starts_with('/') {
            base
        } else {
            ""
        };
        let mut url = Url::parse(&format!("{base}{}", request.target))
            .map_err(|_| ProviderError::Misdirected)?;
        for _ in 0..=MAX_REDIRECTS {
            if url.origin() != base_url.origin() && !is_public(&url, config) {
                return Err(ProviderError::Misdirected);
            }
            let mut call = match &request.body {
                Some(body) => client
                    .post(url.clone())
                    .header("content-type", "application/json")
                    .body(body.to_string()),
                None => client.get(url.clone()),
            };
            for (name, value) in &request.headers {
                let mut value = HeaderValue::from_str(value).map_err(|_| ProviderError::Refused)?;
                value.set_sensitive(true);
                call = call.header(*name, value);
            }
            // The reqwest error is discarded because it quotes the URL, which can hold an API key.
            let response = call.send().await.map_err(|_| ProviderError::Unreachable)?;
            let redirect = response
                .headers()
                .get("location")
                .and_then(|location| url.join(location.to_str().ok()?).ok());
            if request.follows_redirects
                && response.status().is_redirection()
                && let Some(redirect) = redirect
            {
                url = redirect;
                continue;
            }
            let (status, retry_after) = (response.status(), outbound::retry_after(&response));
            let mut body = Vec::new();
            if status.is_success() {
                let read = outbound::read_body(response, MAX_PAGE_BYTES).await;
                body = read
                    .map_err(|_| ProviderError::Unreachable)?
                    .ok_or(ProviderError::TooLarge)?;
            }
            let body = String::from_utf8(body)
                .unwrap_or_else(|raw| String::from_utf8_lossy(raw.as_bytes()).into_owned());
            return Ok(ProviderResponse {
                status: status.as_u16(),
                retry_after,
                body,
            });
        }
        Err(ProviderError::Unreadable)
    }

    async fn txt_records(&self, name: &str) -> Result<(u16, String), ProviderError> {
        let name = DomainName::from_ascii(name.to_owned()).ok_or(ProviderError::Unreachable)?;
        let answer = self.gate.bulk_lookup(&name, RecordType::TXT).await;
        if !answer.is_known() {
            return Err(ProviderError::Unreachable);
        }
        let status = if answer.is_positive() { 200 } else { 404 };
        Ok((status, answer.texts().collect::<Vec<_>>().join("\n")))
    }
}

/// Whether a server that a provider refers to may be contacted. It must have a public name and use
/// HTTPS, so that its certificate proves that name.
fn is_public(url: &Url, config: &Config) -> bool {
    let name = url
        .domain()
        .and_then(|name| name.parse::<DomainName>().ok())
        .filter(|name| name.parent().is_some());
    url.scheme() == "https"
        && url.port().is_none()
        && name.is_some_and(|name| QuerySubject::Name(name).may_be_disclosed(config))
}

/// Sends a WHOIS query. A referral arrives unencrypted and could be forged, so it is followed only
/// to a public address.
async fn whois(base: &str, request: &ProviderRequest) -> Result<String, ProviderError> {
    let base_url = Url::parse(base).map_err(|_| ProviderError::Unreachable)?;
    let base_host = base_url.host_str().unwrap_or_default();
    let referred = request
        .server
        .as_deref()
        .filter(|server| *server != base_host);
    let server_address = referred.map_or(
        (base_host, base_url.port().unwrap_or(WHOIS_PORT)),
        |server| (server, WHOIS_PORT),
    );
    #[expect(clippy::disallowed_methods, reason = "providers are not targets")]
    let found = tokio::net::lookup_host(server_address)
        .await
        .map_err(|_| ProviderError::Unreachable)?;
    let is_allowed = |socket: &SocketAddr| {
        referred.is_none() || AddressClass::of(socket.ip(), &[]) == AddressClass::Public
    };
    let sockets: Vec<SocketAddr> = found.filter(is_allowed).collect();
    if sockets.is_empty() {
        return Err(ProviderError::Misdirected);
    }
    let exchange = async {
        #[expect(clippy::disallowed_methods, reason = "providers are not targets")]
        let mut stream = timeout(
            CONNECT_TIMEOUT,
            tokio::net::TcpStream::connect(sockets.as_slice()),
        )
        .await??;
        stream
            .write_all(format!("{}\r\n", request.target).as_bytes())
            .await?;
        let mut response = Vec::new();
        stream
            .take(MAX_WHOIS_BYTES)
            .read_to_end(&mut response)
            .await?;
        std::io::Result::Ok(String::from_utf8_lossy(&response).into_owned())
    };
    exchange.await.map_err(|_| ProviderError::Unreachable)
}

const MAX_REDIRECTS: usize = 3;
const MAX_PAGE_BYTES: usize = 128 * 1024 * 1024;
const MAX_WHOIS_BYTES: u64 = 256 * 1024;
const WHOIS_PORT: u16 = 43;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_referral_is_followed_only_to_a_public_name_over_tls() {
        let followed = |url: &str| is_public(&url.parse().unwrap(), &Config::default());
        assert!(followed("https://rdap.registry.test/v1/"));
        for url in [
            "http://rdap.registry.test/",
            "https://192.0.2.1/",
            "https://localhost/",
            "https://a.internal/",
            "https://a.test:8443/",
        ] {
            assert!(!followed(url), "{url}");
        }
    }
}
