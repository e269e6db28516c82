//! Finds the name servers to which a failing name is delegated. A resolver that cannot reach them
//! reports only SERVFAIL, so the delegation has to be read from the parent zone.

use std::sync::Arc;

use hickory_proto::op::{Message, ResponseCode};

use super::answer::domain;
use super::wire::{Question, read_framed};
use super::{DnsAnswer, DnsOutcome, Record, RecordType};
use crate::model::DomainName;
use crate::net::{Gate, Target};

/// A zone's NS records, as its parent zone lists them.
#[derive(Debug, PartialEq, Eq)]
pub struct Delegation {
    pub zone: DomainName,
    pub servers: DnsAnswer,
}

impl Gate {
    /// Returns the delegation that contains `name`, below the nearest zone that still resolves.
    ///
    /// It comes from the resolver's cache or, with `ask_parent`, from an in-scope name server of
    /// that zone. A DNS provider's servers are never queried.
    pub async fn delegation(
        self: &Arc<Self>,
        name: &DomainName,
        ask_parent: bool,
    ) -> Option<Delegation> {
        self.policy()
            .rules
            .check_not_excluded(&name.clone().into())
            .ok()?;
        let (parent, servers) = self.answering_zone_above(name).await?;
        let question = Question::without_recursion(name, RecordType::NS)?;
        if ask_parent {
            for server in servers.hosts().take(MAX_SERVERS) {
                if let Ok(target) = self.locate(&server.clone().into(), 53).await
                    && let Some(response) = self.query_name_server(&target, 53, &question).await
                    && let Some(delegation) = Delegation::read(name, &parent, &response)
                {
                    return Some(delegation);
                }
            }
        }
        Delegation::read(name, &parent, &self.query_once(&question).await?)
    }

    /// Returns the nearest zone above `name` that has NS records, with those records.
    async fn answering_zone_above(&self, name: &DomainName) -> Option<(DomainName, DnsAnswer)> {
        let registered = name.registrable()?;
        for zone in name
            .lineage()
            .skip(1)
            .take_while(|zone| zone.is_within(&registered))
            .take(MAX_LEVELS)
        {
            let servers = self.lookup(&zone, RecordType::NS).await;
            if servers.outcome == DnsOutcome::Records && servers.aliases.is_empty() {
                return Some((zone, servers));
            }
        }
        None
    }

    async fn query_name_server(
        self: &Arc<Self>,
        server: &Target,
        port: u16,
        question: &Question,
    ) -> Option<Message> {
        let mut stream = self.connect(server, port).await.ok()?;
        stream.send(&question.framed()).await.ok()?;
        let response =
            tokio::time::timeout(self.connect_timeout(), read_framed(&mut stream.transport))
                .await
                .ok()?;
        response
            .ok()
            .filter(|response| question.is_answered_by(response))
    }
}

impl Delegation {
    /// Reads the delegation from a response. A referral to `parent` or to a zone above it says
    /// nothing about `name`, and gives `None`.
    fn read(name: &DomainName, parent: &DomainName, response: &Message) -> Option<Self> {
        let listed = response
            .answers
            .iter()
            .chain(&response.authorities)
            .filter(|record| record.record_type() == RecordType::NS);
        let mut owners = listed.clone().filter_map(|record| domain(&record.name));
        let zone = owners.find(|zone| name.is_within(zone) && zone.is_below(parent))?;
        let owned = listed.filter(|record| domain(&record.name).as_ref() == Some(&zone));
        let mut records: Vec<Record> = owned.map(|record| Record::read(&record.data)).collect();
        records.sort();
        records.dedup();
        let servers = DnsAnswer {
            outcome: DnsOutcome::Records,
            records,
            ..DnsAnswer::default()
        };
        (response.metadata.response_code == ResponseCode::NoError).then_some(Self { zone, servers })
    }
}

const MAX_SERVERS: usize = 4;
const MAX_LEVELS: usize = 6;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::loopback::DnsServer;
    use crate::net::testing::Bench;

    #[tokio::test]
    async fn the_parents_server_gives_the_referral() {
        let server = DnsServer::start("old.acme.test SERVFAIL\nold.acme.test NS ns.gone.test")
            .await
            .unwrap();
        let port = server.address.port();
        let bench = Bench::new(&[port]).await;
        let [name, zone, parent] = ["www.old.acme.test", "old.acme.test", "acme.test"]
            .map(|name| name.parse::<DomainName>().unwrap());
        let target = bench
            .gate
            .locate(&parent.clone().into(), port)
            .await
            .unwrap();
        let question = Question::without_recursion(&name, RecordType::NS).unwrap();
        let response = bench
            .gate
            .query_name_server(&target, port, &question)
            .await
            .unwrap();

        let delegation = Delegation::read(&name, &parent, &response).unwrap();
        assert_eq!(delegation.zone, zone);
        assert_eq!(
            delegation.servers.records,
            [Record::Host("ns.gone.test".parse().unwrap())]
        );
        assert_eq!(Delegation::read(&name, &zone, &response), None);
        assert_eq!(
            Delegation::read(&"new.acme.test".parse().unwrap(), &parent, &response),
            None
        );
    }
}
