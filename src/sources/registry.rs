//! Who holds a domain, a network or an autonomous system, from whichever registry can say.

use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;

use super::driver::Question;
use super::{Driver, Fault, Listing, Source, Subject, Topic};

/// The provider that was asked last, and what came of it.
type Told = (&'static Source, Result<Arc<Listing>, Fault>);

impl Driver {
    /// The record of a domain or of an address's network: from RDAP, or from WHOIS where there is none.
    pub async fn record(&self, subject: &Subject) -> Option<Told> {
        let (topic, directory) = match subject {
            Subject::Address(address) => (Topic::Network, if address.is_ipv4() { "ipv4" } else { "ipv6" }),
            _ => (Topic::Registration, "dns"),
        };
        for source in self.offering(topic, subject) {
            let mut question = Question { source, topic, subject, start: None };
            if source.endpoint(Topic::Directory).is_none() {
                return Some((source, self.ask_once(question).await));
            }
            let which = Subject::Words(directory.to_owned());
            let servers = match self.ask_once(Question { topic: Topic::Directory, subject: &which, ..question }).await {
                Ok(servers) => servers,
                Err(fault) => return Some((source, Err(fault))),
            };
            question.start = server_for(&servers, subject);
            if question.start.is_some() {
                return Some((source, self.ask_once(question).await));
            }
        }
        None
    }

    /// The answer of the first provider that gives one.
    pub async fn first_answer(&self, topic: Topic, subject: &Subject) -> Option<Told> {
        let mut last = None;
        for source in self.offering(topic, subject) {
            let outcome = self.ask_once(Question { source, topic, subject, start: None }).await;
            if last.insert((source, outcome)).1.is_ok() {
                break;
            }
        }
        last
    }
}

/// The server of the longest suffix, or of the narrowest block, that holds the subject.
fn server_for<'a>(servers: &'a Listing, subject: &Subject) -> Option<&'a str> {
    let holding = |address: &IpAddr| {
        let blocks = servers.facts.iter().filter_map(|(block, server)| Some((block.parse::<IpNet>().ok()?, server)));
        blocks.filter(|(block, _)| block.contains(address)).max_by_key(|(block, _)| block.prefix_len()).map(|it| it.1)
    };
    let server = match subject {
        Subject::Name(name) => name.lineage().find_map(|suffix| servers.facts.get(suffix.as_str())),
        Subject::Address(address) => holding(address),
        _ => None,
    };
    server.map(String::as_str)
}
