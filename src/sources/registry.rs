//! Finds who holds a domain, a network or an autonomous system, from the first registry that knows.

use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;

use super::client::ProviderQuery;
use super::{Listing, ProviderClient, ProviderError, QuerySubject, Source, Topic};

/// The last provider that was queried, and its result.
type RegistryResult = (&'static Source, Result<Arc<Listing>, ProviderError>);

impl ProviderClient {
    /// Returns the registration of a domain or of an address's network. It uses RDAP, or WHOIS
    /// where IANA lists no RDAP server.
    pub async fn registry_record(&self, subject: &QuerySubject) -> Option<RegistryResult> {
        let (topic, directory) = match subject {
            QuerySubject::Address(address) => (
                Topic::Network,
                if address.is_ipv4() { "ipv4" } else { "ipv6" },
            ),
            _ => (Topic::Registration, "dns"),
        };
        for source in self.providers_for(topic, subject) {
            let mut query = ProviderQuery {
                source,
                topic,
                subject,
                start: None,
            };
            if source.endpoint(Topic::Directory).is_none() {
                return Some((source, self.fetch_once(query).await));
            }
            let bootstrap_file = QuerySubject::Words(directory.to_owned());
            let servers = match self
                .fetch_once(ProviderQuery {
                    topic: Topic::Directory,
                    subject: &bootstrap_file,
                    ..query
                })
                .await
            {
                Ok(servers) => servers,
                Err(error) => return Some((source, Err(error))),
            };
            query.start = server_for(&servers, subject);
            if query.start.is_some() {
                return Some((source, self.fetch_once(query).await));
            }
        }
        None
    }

    /// Queries the providers in order until one succeeds. Returns the last error if all fail.
    pub async fn first_success(
        &self,
        topic: Topic,
        subject: &QuerySubject,
    ) -> Option<RegistryResult> {
        let mut last = None;
        for source in self.providers_for(topic, subject) {
            let result = self
                .fetch_once(ProviderQuery {
                    source,
                    topic,
                    subject,
                    start: None,
                })
                .await;
            let succeeded = result.is_ok();
            last = Some((source, result));
            if succeeded {
                break;
            }
        }
        last
    }
}

/// Returns the RDAP server for the longest suffix, or the narrowest block, that contains the
/// subject.
fn server_for<'a>(servers: &'a Listing, subject: &QuerySubject) -> Option<&'a str> {
    let narrowest_server = |address: &IpAddr| {
        let blocks = servers
            .facts
            .iter()
            .filter_map(|(block, server)| Some((block.parse::<IpNet>().ok()?, server)));
        let containing = blocks.filter(|(block, _)| block.contains(address));
        containing
            .max_by_key(|(block, _)| block.prefix_len())
            .map(|(_, server)| server)
    };
    let server = match subject {
        QuerySubject::Name(name) => name
            .lineage()
            .find_map(|suffix| servers.facts.get(suffix.as_str())),
        QuerySubject::Address(address) => narrowest_server(address),
        _ => None,
    };
    server.map(String::as_str)
}
