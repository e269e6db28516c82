//! A gate for tests, which can reach only the servers that the test started.

use std::sync::Arc;

use openssl::ssl::{AlpnError, SslContext, select_next_proto};

use super::http::Client;
use super::{Gate, Policy};
use crate::loopback::CertificateSpec;
use crate::loopback::{self, DnsServer};
use crate::scope::{Grant, Rules};
use crate::settings::{ResolverAddress, Settings};

/// A gate together with the DNS server that it uses.
pub(crate) struct Bench {
    pub(crate) gate: Arc<Gate>,
    pub(crate) dns: DnsServer,
}

/// Returns a TLS server context that selects HTTP/2.
pub(crate) fn http2() -> SslContext {
    let mut tls = CertificateSpec::new(&["www.acme.test"]).tls().unwrap();
    tls.set_alpn_select_callback(|_, offered| {
        select_next_proto(b"\x02h2", offered).ok_or(AlpnError::NOACK)
    });
    tls.build()
}

impl Bench {
    /// Builds a gate whose scope is `acme.test` and its subdomains, on `ports` only. All of those
    /// names resolve to 127.0.0.1.
    pub(crate) async fn new(ports: &[u16]) -> Self {
        Self::with_records("acme.test A 127.0.0.1\n*.acme.test A 127.0.0.1", ports).await
    }

    /// Works like [`Self::new`] with other DNS records; see [`DnsServer::start`] for their format.
    /// A name that the test contacts must resolve only to 127.0.0.1.
    pub(crate) async fn with_records(records: &str, ports: &[u16]) -> Self {
        let dns = DnsServer::start(records).await.unwrap();
        let mut rules = Rules::default();
        for entry in ["acme.test", "*.acme.test"] {
            rules.approve(Grant {
                entry: entry.parse().unwrap(),
                by_operator: true,
            });
        }
        rules.exclusions = loopback::exclude_other_ports(ports)
            .iter()
            .map(|entry| entry.parse().unwrap())
            .collect();
        rules.reachable_nets = vec!["127.0.0.1/32".parse().unwrap()];
        let settings = Settings {
            resolvers: vec![ResolverAddress(dns.address)],
            ports: ports
                .iter()
                .map(u16::to_string)
                .collect::<Vec<_>>()
                .join(",")
                .parse()
                .unwrap_or_default(),
            sources_off: crate::sources::ALL
                .iter()
                .map(|source| source.id.to_owned())
                .collect(),
            ..Settings::default()
        };
        Self {
            gate: Gate::new(Policy {
                rules,
                settings,
                sessions: Vec::new(),
            }),
            dns,
        }
    }

    /// Edits the gate's policy.
    pub(crate) fn change(&self, change: impl FnOnce(&mut Policy)) {
        let mut policy = Policy::clone(&self.gate.policy());
        change(&mut policy);
        self.gate.enforce(policy);
    }

    /// Returns a client for a site such as `https://www.acme.test:40123`.
    pub(crate) async fn client(&self, site: &str) -> Client {
        Client::locate(&self.gate, &site.parse().unwrap())
            .await
            .unwrap()
    }
}
