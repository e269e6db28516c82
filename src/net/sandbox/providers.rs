//! An HTTP proxy for a sandboxed scanner that queries data providers itself.
//!
//! It connects only to the web ports of public hosts that are neither in scope nor excluded, so the
//! scanner can reach neither the targets nor an internal network.

use std::net::SocketAddr;

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use url::Url;

use super::forward::{TIMEOUT, join};
use super::upstream::{UpstreamRequest, read_head};
use crate::model::{Host, Site};
use crate::net::Gate;
use crate::net::socket::dial;
use crate::scope::{AddressClass, Refusal, Rules, WEB_PORTS};

/// Serves one connection from the scanner. `upstream` is the machine's own proxy, if it has one.
pub(super) async fn serve(gate: &Gate, mut inner: TcpStream, upstream: Option<Url>) -> Option<()> {
    let head = read_head(&mut inner).await?;
    let (is_tunnel, url) = destination(&String::from_utf8_lossy(&head))?;
    let site = Site::of(&url)?;
    let policy = gate.wait_for_policy().await;
    if !WEB_PORTS.contains(&site.port) || !may_be_provider(&policy.rules, &site.host) {
        return inner.write_all(FORBIDDEN).await.ok();
    }

    if let Some(proxy) = upstream {
        let Some(request) = UpstreamRequest::new(&head, &url) else {
            return inner.write_all(BAD_REQUEST).await.ok();
        };
        let Some(outer) = connect_to_proxy(&proxy).await else {
            return inner.write_all(FORBIDDEN).await.ok();
        };
        inner.set_nodelay(true).and(outer.set_nodelay(true)).ok()?;
        return request.relay(inner, outer).await;
    }

    // This connection leads to one checked address, so later bytes need no check.
    let mut addresses = look_up(&site.host.to_string(), site.port).await;
    addresses.retain(|address| may_be_provider(&policy.rules, &address.ip().into()));
    let Some(mut outer) = connect_to_any(addresses).await else {
        return inner.write_all(FORBIDDEN).await.ok();
    };
    if is_tunnel {
        inner.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.ok()?;
    } else {
        outer.write_all(&head).await.ok()?;
    }
    join(inner, outer).await
}

/// Returns whether a request is a CONNECT, and the URL that it names.
fn destination(head: &str) -> Option<(bool, Url)> {
    let mut words = head.split(' ');
    let (is_tunnel, target) = (words.next()? == "CONNECT", words.next()?);
    let url = if is_tunnel {
        Url::parse(&format!("https://{target}"))
    } else {
        Url::parse(target)
    };
    Some((is_tunnel, url.ok()?))
}

/// Returns whether `host` is public, outside the scope and not excluded.
fn may_be_provider(rules: &Rules, host: &Host) -> bool {
    rules.check_host(host) == Err(Refusal::NotApproved)
        && match host {
            Host::Name(name) => rules.discovery_root(name).is_none(),
            Host::Address(address) => rules.class(*address) == AddressClass::Public,
        }
}

async fn connect_to_proxy(proxy: &Url) -> Option<TcpStream> {
    connect_to_any(look_up(proxy.host_str()?, proxy.port_or_known_default()?).await).await
}

async fn connect_to_any(addresses: Vec<SocketAddr>) -> Option<TcpStream> {
    for address in addresses {
        if let Ok(Some(stream)) = dial(address, TIMEOUT).await {
            return Some(stream);
        }
    }
    None
}

async fn look_up(host: &str, port: u16) -> Vec<SocketAddr> {
    #[expect(
        clippy::disallowed_methods,
        reason = "providers are not targets, so the system resolves their names"
    )]
    tokio::net::lookup_host((host, port))
        .await
        .map(Iterator::collect)
        .unwrap_or_default()
}

const FORBIDDEN: &[u8] = b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n";
const BAD_REQUEST: &[u8] = b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n";

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use parking_lot::Mutex;
    use tokio::io::AsyncReadExt;

    use super::*;
    use crate::loopback::TcpServer;
    use crate::net::testing::Bench;
    use crate::scope::Grant;

    /// Sends `requests` on one connection, with a stand-in for the machine's proxy. Returns what
    /// the stand-in received, and what the scanner got back.
    async fn through_upstream(requests: &str) -> (String, String) {
        let received = Arc::<Mutex<String>>::default();
        let log = received.clone();
        let upstream = TcpServer::start(move |mut stream| {
            let log = log.clone();
            async move {
                let mut bytes = String::new();
                stream.read_to_string(&mut bytes).await?;
                log.lock().push_str(&bytes);
                stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").await
            }
        });
        let upstream = upstream.await.unwrap();
        let upstream_url: Url = format!("http://127.0.0.1:{}", upstream.port)
            .parse()
            .unwrap();
        let gate = Bench::new(&[]).await.gate;
        let proxy = TcpServer::start(move |stream| {
            let (gate, upstream_url) = (gate.clone(), upstream_url.clone());
            async move {
                serve(&gate, stream, Some(upstream_url)).await;
                Ok(())
            }
        });
        let proxy = proxy.await.unwrap();

        let mut scanner = connect_to_any(vec![([127, 0, 0, 1], proxy.port).into()])
            .await
            .unwrap();
        scanner.write_all(requests.as_bytes()).await.unwrap();
        scanner.shutdown().await.unwrap();
        let mut response = String::new();
        scanner.read_to_string(&mut response).await.unwrap();
        (received.lock().clone(), response)
    }

    #[tokio::test]
    async fn a_second_request_on_a_connection_does_not_reach_the_upstream_proxy() {
        let first = "POST http://names.example/a HTTP/1.1\r\nConnection: keep-alive\r\nContent-Length: 4\r\n\r\nbody";
        let second = "GET http://www.acme.test/ HTTP/1.1\r\n\r\n";
        let (received, response) = through_upstream(&format!("{first}{second}")).await;
        assert_eq!(
            received,
            "POST http://names.example/a HTTP/1.1\r\nHost: names.example\r\n\
             Content-Length: 4\r\nConnection: close\r\n\r\nbody"
        );
        assert_eq!(response, "HTTP/1.1 204 No Content\r\n\r\n");
    }

    #[tokio::test]
    async fn a_refused_request_does_not_reach_the_upstream_proxy() {
        let in_scope = "GET http://www.acme.test/ HTTP/1.1\r\n\r\n";
        let chunked = "POST http://names.example/ HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
        for (request, expected) in [(in_scope, FORBIDDEN), (chunked, BAD_REQUEST)] {
            let (received, response) = through_upstream(request).await;
            assert_eq!((received.as_str(), response.as_bytes()), ("", expected));
        }
    }

    #[test]
    fn only_a_public_host_outside_the_scope_can_be_a_provider() {
        let mut rules = Rules::default();
        rules.routable_nets = vec!["192.0.2.0/24".parse().unwrap()];
        rules.exclusions = vec![
            "partner.example".parse().unwrap(),
            "192.0.2.9".parse().unwrap(),
        ];
        for entry in ["*.acme.test", "192.0.2.1"] {
            rules.approve(Grant {
                entry: entry.parse().unwrap(),
                by_operator: true,
            });
        }
        let passes = |host: &str| may_be_provider(&rules, &host.parse().unwrap());
        assert!(passes("names.example") && passes("192.0.2.2"));
        let refused = "www.acme.test acme.test a.partner.example 192.0.2.1 192.0.2.9 127.0.0.1 10.0.0.1 169.254.169.254";
        assert_eq!(refused.split(' ').find(|host| passes(host)), None);
    }

    #[test]
    fn both_forms_of_a_request_name_their_destination() {
        let site = |head| {
            destination(head)
                .map(|(is_tunnel, url)| (is_tunnel, Site::of(&url).unwrap().to_string()))
        };
        assert_eq!(
            site("CONNECT names.example:443 HTTP/1.1"),
            Some((true, "https://names.example".to_owned()))
        );
        assert_eq!(
            site("GET http://names.example/a HTTP/1.1"),
            Some((false, "http://names.example".to_owned()))
        );
        assert_eq!(site("GET /a HTTP/1.1"), None);
    }
}
