//! Finds the servers to which a failing name is delegated. A resolver that cannot reach them says only SERVFAIL.

use std::sync::Arc;

use hickory_proto::op::{Message, ResponseCode};

use super::answer::domain;
use super::wire::{Question, read_framed};
use super::{Answer, Outcome, Record, RecordType};
use crate::model::DomainName;
use crate::net::{Gate, Target};

/// A zone's NS records as its parent has them.
#[derive(Debug, PartialEq, Eq)]
pub struct Delegation {
    pub zone: DomainName,
    pub servers: Answer,
}

impl Gate {
    /// The delegation that holds a name, below the nearest zone that still answers. It comes from the resolver's
    /// cache, or with `ask_parent` from an in-scope name server of that zone. A provider's servers are not asked.
    pub async fn delegation(self: &Arc<Self>, name: &DomainName, ask_parent: bool) -> Option<Delegation> {
        self.policy().rules.check_not_excluded(&name.clone().into()).ok()?;
        let (parent, servers) = self.answering_zone_above(name).await?;
        let question = Question::without_recursion(name, RecordType::NS)?;
        for server in servers.hosts().filter(|_| ask_parent).take(MAX_SERVERS) {
            if let Ok(target) = self.locate(&server.clone().into(), 53).await
                && let Some(reply) = self.ask_server(&target, 53, &question).await
                && let Some(delegation) = Delegation::read(name, &parent, &reply)
            {
                return Some(delegation);
            }
        }
        Delegation::read(name, &parent, &self.ask_once(&question).await?)
    }

    async fn answering_zone_above(&self, name: &DomainName) -> Option<(DomainName, Answer)> {
        let registered = name.registrable()?;
        for zone in name.lineage().skip(1).take_while(|zone| zone.is_within(&registered)).take(MAX_LEVELS) {
            let servers = self.lookup(&zone, RecordType::NS).await;
            if servers.outcome == Outcome::Records && servers.aliases.is_empty() {
                return Some((zone, servers));
            }
        }
        None
    }

    async fn ask_server(self: &Arc<Self>, server: &Target, port: u16, question: &Question) -> Option<Message> {
        let mut stream = self.connect(server, port).await.ok()?;
        stream.send(&question.framed()).await.ok()?;
        let reply = tokio::time::timeout(self.connect_timeout(), read_framed(&mut stream.transport)).await.ok()?;
        reply.ok().filter(|reply| question.is_answered_by(reply))
    }
}

impl Delegation {
    /// A referral to the parent itself, or to anything above it, says nothing of the name.
    fn read(name: &DomainName, parent: &DomainName, reply: &Message) -> Option<Self> {
        let listed =
            reply.answers.iter().chain(&reply.authorities).filter(|record| record.record_type() == RecordType::NS);
        let mut owners = listed.clone().filter_map(|record| domain(&record.name));
        let zone = owners.find(|zone| name.is_within(zone) && zone.is_below(parent))?;
        let owned = listed.filter(|record| domain(&record.name).as_ref() == Some(&zone));
        let mut records: Vec<Record> = owned.map(|record| Record::read(&record.data)).collect();
        records.sort();
        records.dedup();
        let servers = Answer { outcome: Outcome::Records, records, ..Answer::default() };
        (reply.metadata.response_code == ResponseCode::NoError).then_some(Self { zone, servers })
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
        let server = DnsServer::start("old.acme.test SERVFAIL\nold.acme.test NS ns.gone.test").await.unwrap();
        let port = server.address.port();
        let bench = Bench::new(&[port]).await;
        let [name, zone, parent] =
            ["www.old.acme.test", "old.acme.test", "acme.test"].map(|name| name.parse::<DomainName>().unwrap());
        let target = bench.gate.locate(&parent.clone().into(), port).await.unwrap();
        let question = Question::without_recursion(&name, RecordType::NS).unwrap();
        let reply = bench.gate.ask_server(&target, port, &question).await.unwrap();

        let delegation = Delegation::read(&name, &parent, &reply).unwrap();
        assert_eq!(delegation.zone, zone);
        assert_eq!(delegation.servers.records, [Record::Host("ns.gone.test".parse().unwrap())]);
        assert_eq!(Delegation::read(&name, &zone, &reply), None);
        assert_eq!(Delegation::read(&"new.acme.test".parse().unwrap(), &parent, &reply), None);
    }
}
