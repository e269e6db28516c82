//! One call to a provider, over HTTPS, WHOIS or DNS. Providers are not targets, so only DNS passes the gate.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::header::HeaderValue;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;
use url::Url;

use super::client::{CONNECT, body_up_to, client, retry_after};
use super::source::Request;
use super::{Fault, Source, Subject};
use crate::model::DomainName;
use crate::net::Gate;
use crate::net::dns::RecordType;
use crate::scope::AddressClass;
use crate::settings::Config;

pub(super) struct Wire {
    gate: Arc<Gate>,
    client: OnceLock<Option<reqwest::Client>>,
}

/// WHOIS and DNS answer in HTTP's terms: 200, or 404 for no such name.
pub(super) struct Response {
    pub(super) status: u16,
    pub(super) retry_after: Option<Duration>,
    pub(super) body: String,
}

impl Wire {
    pub(super) fn new(gate: Arc<Gate>) -> Self {
        Self { gate, client: OnceLock::new() }
    }

    pub(super) async fn send(&self, source: &Source, config: &Config, request: &Request) -> Result<Response, Fault> {
        // Made first, since that takes a while, in which those who have their tokens would pile up.
        self.client.get_or_init(client);
        // The system looks the provider up, and that load on the resolver counts too: A and AAAA.
        if !source.base_url.starts_with("dns:") {
            self.gate.spend_lookups(2).await;
        }
        let mirror = config.source_urls.get(source.id).map(|url| url.trim_end_matches('/'));
        let (status, body) = match source.base_url.split(':').next() {
            Some("whois") => (200, whois(mirror.unwrap_or(source.base_url), request).await?),
            Some("dns") => self.texts(&request.target).await?,
            _ => {
                return self
                    .http(mirror.or(request.server.as_deref()).unwrap_or(source.base_url), config, request)
                    .await;
            }
        };
        Ok(Response { status, retry_after: None, body })
    }

    async fn http(&self, base: &str, config: &Config, request: &Request) -> Result<Response, Fault> {
        let client = self.client.get_or_init(client).as_ref().ok_or(Fault::Unreachable)?;
        let own = Url::parse(base).map_err(|_| Fault::Unreachable)?;
        let base = if request.target.starts_with('/') { base } else { "" };
        let mut url = Url::parse(&format!("{base}{}", request.target)).map_err(|_| Fault::Misdirected)?;
        for _ in 0..=MAX_REDIRECTS {
            if url.origin() != own.origin() && !is_public(&url, config) {
                return Err(Fault::Misdirected);
            }
            let mut call = match &request.body {
                Some(body) => {
                    client.post(url.clone()).header("content-type", "application/json").body(body.to_string())
                }
                None => client.get(url.clone()),
            };
            for (name, value) in &request.headers {
                let mut value = HeaderValue::from_str(value).map_err(|_| Fault::Refused)?;
                value.set_sensitive(true);
                call = call.header(*name, value);
            }
            // The error names the URL, which can hold a key.
            let reply = call.send().await.map_err(|_| Fault::Unreachable)?;
            let onward = reply.headers().get("location").and_then(|location| url.join(location.to_str().ok()?).ok());
            if let Some(onward) = onward.filter(|_| request.follows_redirects && reply.status().is_redirection()) {
                url = onward;
                continue;
            }
            let (status, retry_after) = (reply.status(), retry_after(&reply));
            let body = if status.is_success() { body_up_to(reply, MAX_PAGE_BYTES).await } else { Ok(Some(Vec::new())) };
            let body = body.map_err(|_| Fault::Unreachable)?.ok_or(Fault::TooLarge)?;
            let body =
                String::from_utf8(body).unwrap_or_else(|raw| String::from_utf8_lossy(raw.as_bytes()).into_owned());
            return Ok(Response { status: status.as_u16(), retry_after, body });
        }
        Err(Fault::Unreadable)
    }

    async fn texts(&self, name: &str) -> Result<(u16, String), Fault> {
        let name = DomainName::from_ascii(name.to_owned()).ok_or(Fault::Unreachable)?;
        let answer = self.gate.guess(&name, RecordType::TXT).await;
        if !answer.is_known() {
            return Err(Fault::Unreachable);
        }
        Ok((if answer.is_positive() { 200 } else { 404 }, answer.texts().collect::<Vec<_>>().join("\n")))
    }
}

/// Whether a server that a provider names may be asked. Its certificate then shows that it is that public name.
fn is_public(url: &Url, config: &Config) -> bool {
    let name = url.domain().and_then(|name| name.parse::<DomainName>().ok()).filter(|name| name.parent().is_some());
    url.scheme() == "https"
        && url.port().is_none()
        && name.is_some_and(|name| Subject::Name(name).may_be_disclosed(config))
}

/// A referral comes in the clear, so it is followed only to a public address.
async fn whois(base: &str, request: &Request) -> Result<String, Fault> {
    let own = Url::parse(base).map_err(|_| Fault::Unreachable)?;
    let own_host = own.host_str().unwrap_or_default();
    let referred = request.server.as_deref().filter(|server| *server != own_host);
    let place = referred.map_or((own_host, own.port().unwrap_or(WHOIS_PORT)), |server| (server, WHOIS_PORT));
    #[expect(clippy::disallowed_methods, reason = "providers are not targets")]
    let found = tokio::net::lookup_host(place).await.map_err(|_| Fault::Unreachable)?;
    let is_allowed =
        |socket: &SocketAddr| referred.is_none() || AddressClass::of(socket.ip(), &[]) == AddressClass::Public;
    let sockets: Vec<SocketAddr> = found.filter(is_allowed).collect();
    if sockets.is_empty() {
        return Err(Fault::Misdirected);
    }
    let talk = async {
        #[expect(clippy::disallowed_methods, reason = "providers are not targets")]
        let mut stream = timeout(CONNECT, tokio::net::TcpStream::connect(sockets.as_slice())).await??;
        stream.write_all(format!("{}\r\n", request.target).as_bytes()).await?;
        let mut answer = Vec::new();
        stream.take(MAX_WHOIS_BYTES).read_to_end(&mut answer).await?;
        std::io::Result::Ok(String::from_utf8_lossy(&answer).into_owned())
    };
    talk.await.map_err(|_| Fault::Unreachable)
}

const MAX_REDIRECTS: usize = 3;
const MAX_PAGE_BYTES: usize = 128 * 1024 * 1024;
const MAX_WHOIS_BYTES: u64 = 256 * 1024;
const WHOIS_PORT: u16 = 43;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_public_name_over_tls_is_a_server_to_be_referred_to() {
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
