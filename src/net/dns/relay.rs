//! A DNS resolver on loopback for one external scanner. It forwards queries for in-scope names to
//! the gate's resolvers, and refuses the rest.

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

/// A running relay. It stops when dropped.
pub struct Relay {
    pub address: SocketAddr,
    state: Arc<RelayState>,
    _task: AbortOnDropHandle<()>,
}

/// What the relay shares with its server task.
struct RelayState {
    gate: Arc<Gate>,
    socket: UdpSocket,
    answered: AtomicU64,
    lost: AtomicU64,
}

impl Relay {
    pub async fn start(gate: &Arc<Gate>) -> io::Result<Self> {
        #[expect(
            clippy::disallowed_methods,
            reason = "a server's socket, which only answers"
        )]
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = socket.local_addr()?;
        let state = Arc::new(RelayState {
            gate: gate.clone(),
            socket,
            answered: 0.into(),
            lost: 0.into(),
        });
        let task_state = state.clone();
        let task = tokio::spawn(async move {
            let questions = stream::repeat(()).then(|()| task_state.receive());
            questions
                .for_each_concurrent(MAX_IN_FLIGHT, |(question, from)| {
                    task_state.answer(question, from)
                })
                .await;
        });
        Ok(Self {
            address,
            state,
            _task: AbortOnDropHandle::new(task),
        })
    }

    /// Returns how many queries the resolvers answered.
    pub fn answered(&self) -> u64 {
        self.state.answered.load(Ordering::Relaxed)
    }

    /// Returns how many queries got no response, or one so late that the scanner may have given up.
    pub fn lost(&self) -> u64 {
        self.state.lost.load(Ordering::Relaxed)
    }
}

impl RelayState {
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

    async fn answer(&self, request: Message, from: SocketAddr) {
        let error = |code| Message::error_msg(0, OpCode::Query, code);
        let mut response = match self.permitted_question(&request) {
            None => answer_self_test(&request).unwrap_or_else(|| error(ResponseCode::Refused)),
            Some(question) => {
                let started = Instant::now();
                let response = self.gate.query_once(&question).await;
                if response.is_some() {
                    self.answered.fetch_add(1, Ordering::Relaxed);
                }
                if response.is_none() || started.elapsed() > LATE_AFTER {
                    self.lost.fetch_add(1, Ordering::Relaxed);
                }
                response.unwrap_or_else(|| error(ResponseCode::ServFail))
            }
        };
        (response.metadata.id, response.queries) = (request.metadata.id, request.queries);
        // A failed send is ignored, because the scanner retries.
        let _ = self
            .socket
            .send_to(&response.to_vec().unwrap_or_default(), from)
            .await;
    }

    /// Returns the question to forward, or `None` for a zone transfer or a name that is out of
    /// scope.
    fn permitted_question(&self, request: &Message) -> Option<Question> {
        let [query] = request.queries.as_slice() else {
            return None;
        };
        let (name, kind) = (domain(query.name())?, query.query_type());
        let rules = &self.gate.policy().rules;
        rules.check_not_excluded(&name.clone().into()).ok()?;
        let is_in_scope = rules.admits(&name) || rules.discovery_root(&name).is_some();
        if !is_in_scope || matches!(kind, RecordType::AXFR | RecordType::IXFR) {
            return None;
        }
        Question::new(&name, kind)
    }
}

/// Answers amass's resolver test locally, so that the query goes no further.
///
/// amass drops a resolver that has no TXT record for the name with which Google tells a client its
/// own address.
fn answer_self_test(request: &Message) -> Option<Message> {
    let is_test = |query: &&Query| {
        domain(query.name()).is_some_and(|name| name.as_str() == "o-o.myaddr.l.google.com")
    };
    let query = request
        .queries
        .first()
        .filter(is_test)
        .filter(|query| query.query_type() == RecordType::TXT)?;
    let mut response = Message::error_msg(0, OpCode::Query, ResponseCode::NoError);
    response.metadata.recursion_available = true;
    let address = TXT::try_new([b"127.0.0.1".as_slice()].into_iter()).ok()?;
    response.answers.push(Record::from_rdata(
        query.name().clone(),
        0,
        RData::TXT(address),
    ));
    Some(response)
}

const MAX_IN_FLIGHT: usize = 32;
const LATE_AFTER: Duration = Duration::from_secs(3);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::Policy;
    use crate::net::dns::DnsOutcome;
    use crate::net::testing::Bench;
    use crate::settings::{ResolverAddress, Settings};

    #[tokio::test]
    async fn only_names_in_scope_reach_the_resolver() {
        let bench =
            Bench::with_records("*.acme.test A 127.0.0.1\nother.test A 127.0.0.1", &[]).await;
        bench.change(|policy| {
            policy
                .rules
                .exclusions
                .push("pay.acme.test".parse().unwrap())
        });
        let relay = Relay::start(&bench.gate).await.unwrap();
        let settings = Settings {
            resolvers: vec![ResolverAddress(relay.address)],
            ..Settings::default()
        };
        let program = Gate::new(Policy {
            settings,
            ..Policy::default()
        });
        let mut outcomes = Vec::new();
        for name in [
            "www.acme.test",
            "pay.acme.test",
            "x.pay.acme.test",
            "other.test",
        ] {
            outcomes.push(
                program
                    .lookup(&name.parse().unwrap(), RecordType::A)
                    .await
                    .outcome,
            );
        }
        assert_eq!(
            outcomes,
            [
                DnsOutcome::Records,
                DnsOutcome::Unknown,
                DnsOutcome::Unknown,
                DnsOutcome::Unknown
            ]
        );
        assert!(
            program
                .lookup(&"o-o.myaddr.l.google.com".parse().unwrap(), RecordType::TXT)
                .await
                .is_positive()
        );
        assert!(
            bench
                .dns
                .queried_names()
                .iter()
                .all(|name| name == "www.acme.test")
                && relay.answered() > 0
        );
    }
}
