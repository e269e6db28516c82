//! A gate for tests, which can reach nothing but the servers that the test started.

use std::sync::Arc;

use openssl::ssl::{AlpnError, SslContext, select_next_proto};

use super::http::Client;
use super::{Gate, Policy};
use crate::loopback::CertificateSpec;
use crate::loopback::{self, DnsServer};
use crate::scope::{Grant, Rules};
use crate::settings::{ResolverAddress, Settings};

pub(crate) struct Bench {
    pub(crate) gate: Arc<Gate>,
    pub(crate) dns: DnsServer,
}

/// TLS settings that choose HTTP/2.
pub(crate) fn http2() -> SslContext {
    let mut tls = CertificateSpec::new(&["www.acme.test"]).tls().unwrap();
    tls.set_alpn_select_callback(|_, offered| select_next_proto(b"\x02h2", offered).ok_or(AlpnError::NOACK));
    tls.build()
}

impl Bench {
    /// The scope is `acme.test` and all below it, on these ports of 127.0.0.1. Every name below it resolves there.
    pub(crate) async fn new(ports: &[u16]) -> Self {
        Self::with_records("acme.test A 127.0.0.1\n*.acme.test A 127.0.0.1", ports).await
    }

    /// See [`DnsServer::start`] for the records. Give no address but 127.0.0.1 to a name that is contacted.
    pub(crate) async fn with_records(records: &str, ports: &[u16]) -> Self {
        let dns = DnsServer::start(records).await.unwrap();
        let mut rules = Rules::default();
        for entry in ["acme.test", "*.acme.test"] {
            rules.approve(Grant { entry: entry.parse().unwrap(), by_operator: true });
        }
        rules.exclusions = loopback::fence(ports).iter().map(|entry| entry.parse().unwrap()).collect();
        rules.reachable_nets = vec!["127.0.0.1/32".parse().unwrap()];
        let settings = Settings {
            resolvers: vec![ResolverAddress(dns.address)],
            ports: ports.iter().map(u16::to_string).collect::<Vec<_>>().join(",").parse().unwrap_or_default(),
            sources_off: crate::sources::ALL.iter().map(|source| source.id.to_owned()).collect(),
            ..Settings::default()
        };
        Self { gate: Gate::new(Policy { rules, settings, sessions: Vec::new() }), dns }
    }

    pub(crate) fn change(&self, change: impl FnOnce(&mut Policy)) {
        let mut policy = Policy::clone(&self.gate.policy());
        change(&mut policy);
        self.gate.enforce(policy);
    }

    /// A client for a site such as `https://www.acme.test:40123`.
    pub(crate) async fn client(&self, site: &str) -> Client {
        Client::locate(&self.gate, &site.parse().unwrap()).await.unwrap()
    }
}
