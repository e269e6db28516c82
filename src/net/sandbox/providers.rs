//! An HTTP proxy for a program that asks providers of its own. It leads to the web ports of public machines that are
//! no part of the scope and are not excluded, so the program can touch neither the estate nor an internal network.

use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use url::Url;

use super::forward::{TIMEOUT, join};
use super::upstream_proxy;
use crate::model::{Host, Site};
use crate::net::Gate;
use crate::net::socket::dial;
use crate::scope::{AddressClass, Refusal, Rules, WEB_PORTS};

pub(super) async fn connect(gate: &Gate, mut inner: TcpStream) -> Option<()> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") && head.len() < MAX_HEAD {
        head.push(inner.read_u8().await.ok()?);
    }
    let (is_tunnel, site) = destination(&String::from_utf8_lossy(&head))?;
    let (policy, upstream) = (gate.wait_for_policy().await, upstream_proxy());
    let outer = async {
        (WEB_PORTS.contains(&site.port) && is_providers(&policy.rules, &site.host)).then_some(())?;
        let addresses = match &upstream {
            Some(proxy) => look_up(proxy.host_str()?, proxy.port_or_known_default()?).await,
            None => look_up(&site.host.to_string(), site.port).await,
        };
        for address in
            addresses.into_iter().filter(|it| upstream.is_some() || is_providers(&policy.rules, &it.ip().into()))
        {
            if let Ok(Some(outer)) = dial(address, TIMEOUT).await {
                return Some(outer);
            }
        }
        None
    };
    let Some(mut outer) = outer.await else {
        return inner.write_all(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n").await.ok();
    };
    match is_tunnel && upstream.is_none() {
        true => inner.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.ok()?,
        false => outer.write_all(&head).await.ok()?,
    }
    join(inner, outer).await
}

/// With whether the request is a CONNECT.
fn destination(head: &str) -> Option<(bool, Site)> {
    let mut words = head.split(' ');
    let (is_tunnel, target) = (words.next()? == "CONNECT", words.next()?);
    let url = if is_tunnel { Url::parse(&format!("https://{target}")) } else { Url::parse(target) };
    Some((is_tunnel, Site::of(&url.ok()?)?))
}

fn is_providers(rules: &Rules, host: &Host) -> bool {
    rules.check_host(host) == Err(Refusal::NotApproved)
        && match host {
            Host::Name(name) => rules.discovery_root(name).is_none(),
            Host::Address(address) => rules.class(*address) == AddressClass::Public,
        }
}

async fn look_up(host: &str, port: u16) -> Vec<SocketAddr> {
    #[expect(clippy::disallowed_methods, reason = "providers are no targets, and are looked up as Vedette's own are")]
    tokio::net::lookup_host((host, port)).await.map(Iterator::collect).unwrap_or_default()
}

const MAX_HEAD: usize = 16 * 1024;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scope::Grant;

    #[test]
    fn only_a_public_host_outside_the_scope_can_be_a_provider() {
        let mut rules = Rules::default();
        rules.routable_nets = vec!["192.0.2.0/24".parse().unwrap()];
        rules.exclusions = vec!["partner.example".parse().unwrap(), "192.0.2.9".parse().unwrap()];
        for entry in ["*.acme.test", "192.0.2.1"] {
            rules.approve(Grant { entry: entry.parse().unwrap(), by_operator: true });
        }
        let passes = |host: &str| is_providers(&rules, &host.parse().unwrap());
        assert!(passes("names.example") && passes("192.0.2.2"));
        let refused =
            "www.acme.test acme.test a.partner.example 192.0.2.1 192.0.2.9 127.0.0.1 10.0.0.1 169.254.169.254";
        assert_eq!(refused.split(' ').find(|host| passes(host)), None);
    }

    #[test]
    fn both_forms_of_a_request_name_their_destination() {
        let site = |head| destination(head).map(|(is_tunnel, site)| (is_tunnel, site.to_string()));
        assert_eq!(site("CONNECT names.example:443 HTTP/1.1"), Some((true, "https://names.example".to_owned())));
        assert_eq!(site("GET http://names.example/a HTTP/1.1"), Some((false, "http://names.example".to_owned())));
        assert_eq!(site("GET /a HTTP/1.1"), None);
    }
}
