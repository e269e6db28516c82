//! A resolver on loopback, lent to one external program. It asks the gate's resolvers, about names in scope only.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use hickory_proto::op::{Message, OpCode, Query, ResponseCode};
use hickory_proto::rr::rdata::TXT;
use hickory_proto::rr::{RData, Record};
use tokio::net::UdpSocket;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::RecordType;
use super::answer::domain;
use super::wire::Question;
use crate::net::Gate;

pub struct Relay {
    pub address: SocketAddr,
    desk: Arc<Desk>,
    _serving: AbortOnDropHandle<()>,
}

struct Desk {
    gate: Arc<Gate>,
    socket: UdpSocket,
    answered: AtomicU64,
    lost: AtomicU64,
}

impl Relay {
    pub async fn start(gate: &Arc<Gate>) -> io::Result<Self> {
        #[expect(clippy::disallowed_methods, reason = "a server's socket, which only answers")]
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = socket.local_addr()?;
        let desk = Arc::new(Desk { gate: gate.clone(), socket, answered: 0.into(), lost: 0.into() });
        let served = desk.clone();
        let serving = tokio::spawn(async move {
            let questions = stream::repeat(()).then(|()| served.receive());
            questions.for_each_concurrent(IN_FLIGHT, |(question, from)| served.answer(question, from)).await;
        });
        Ok(Self { address, desk, _serving: AbortOnDropHandle::new(serving) })
    }

    /// How many questions the resolvers answered.
    pub fn answered(&self) -> u64 {
        self.desk.answered.load(Ordering::Relaxed)
    }

    /// How many got no answer, or one so late that the program may have given up.
    pub fn lost(&self) -> u64 {
        self.desk.lost.load(Ordering::Relaxed)
    }
}

impl Desk {
    async fn receive(&self) -> (Message, SocketAddr) {
        let mut datagram = [0; 1500];
        loop {
            if let Ok((size, from)) = self.socket.recv_from(&mut datagram).await
                && let Ok(question) = Message::from_vec(&datagram[..size])
            {
                return (question, from);
            }
        }
    }

    async fn answer(&self, asked: Message, from: SocketAddr) {
        let error = |code| Message::error_msg(0, OpCode::Query, code);
        let mut reply = match self.permitted(&asked) {
            None => answer_self_test(&asked).unwrap_or_else(|| error(ResponseCode::Refused)),
            Some(question) => {
                let since = Instant::now();
                let reply = self.gate.ask_once(&question).await;
                self.answered.fetch_add(reply.is_some().into(), Ordering::Relaxed);
                self.lost.fetch_add((reply.is_none() || since.elapsed() > LATE).into(), Ordering::Relaxed);
                reply.unwrap_or_else(|| error(ResponseCode::ServFail))
            }
        };
        (reply.metadata.id, reply.queries) = (asked.metadata.id, asked.queries);
        // A program that misses it asks again.
        let _ = self.socket.send_to(&reply.to_vec().unwrap_or_default(), from).await;
    }

    fn permitted(&self, asked: &Message) -> Option<Question> {
        let [query] = asked.queries.as_slice() else { return None };
        let (name, kind) = (domain(query.name())?, query.query_type());
        let rules = &self.gate.policy().rules;
        rules.check_not_excluded(&name.clone().into()).ok()?;
        let is_ours = rules.admits(&name) || rules.discovery_root(&name).is_some();
        Question::new(&name, kind).filter(|_| is_ours && !matches!(kind, RecordType::AXFR | RecordType::IXFR))
    }
}

/// amass drops a resolver that has no TXT record for this name, with which Google tells a client its own address.
/// It is answered here, so the question goes no further.
fn answer_self_test(asked: &Message) -> Option<Message> {
    let is_test = |query: &&Query| domain(query.name()).is_some_and(|name| name.as_str() == "o-o.myaddr.l.google.com");
    let query = asked.queries.first().filter(is_test).filter(|query| query.query_type() == RecordType::TXT)?;
    let mut reply = Message::error_msg(0, OpCode::Query, ResponseCode::NoError);
    reply.metadata.recursion_available = true;
    let address = TXT::try_new([b"127.0.0.1".as_slice()].into_iter()).ok()?;
    reply.answers.push(Record::from_rdata(query.name().clone(), 0, RData::TXT(address)));
    Some(reply)
}

const IN_FLIGHT: usize = 32;
const LATE: Duration = Duration::from_secs(3);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::Policy;
    use crate::net::dns::Outcome;
    use crate::net::testing::Bench;
    use crate::settings::{ResolverAddress, Settings};

    #[tokio::test]
    async fn only_names_in_scope_reach_the_resolver() {
        let bench = Bench::with_records("*.acme.test A 127.0.0.1\nother.test A 127.0.0.1", &[]).await;
        bench.change(|policy| policy.rules.exclusions.push("pay.acme.test".parse().unwrap()));
        let relay = Relay::start(&bench.gate).await.unwrap();
        let settings = Settings { resolvers: vec![ResolverAddress(relay.address)], ..Settings::default() };
        let program = Gate::new(Policy { settings, ..Policy::default() });
        let mut outcomes = Vec::new();
        for name in ["www.acme.test", "pay.acme.test", "x.pay.acme.test", "other.test"] {
            outcomes.push(program.lookup(&name.parse().unwrap(), RecordType::A).await.outcome);
        }
        assert_eq!(outcomes, [Outcome::Records, Outcome::Unknown, Outcome::Unknown, Outcome::Unknown]);
        assert!(program.lookup(&"o-o.myaddr.l.google.com".parse().unwrap(), RecordType::TXT).await.is_positive());
        assert!(bench.dns.asked().iter().all(|name| name == "www.acme.test") && relay.answered() > 0);
    }
}
