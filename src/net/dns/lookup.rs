//! Looks names up through the resolvers, with retries, rate limits and a fallback to TCP.

use std::net::SocketAddr;
use std::sync::atomic::Ordering;
use std::time::Duration;

use hickory_proto::op::Message;
use tokio::io::AsyncWriteExt;
use tokio::net::UdpSocket;
use tokio::time::timeout;

use super::wire::{Question, UDP_PAYLOAD, read_framed};
use super::{DnsAnswer, DnsOutcome, RecordType, Resolution};
use crate::model::DomainName;
use crate::net::resolvers::Resolver;
use crate::net::socket::dial;
use crate::net::{Gate, NetError};

impl Gate {
    /// Looks up one record type. No query is sent for an excluded name.
    pub async fn lookup(&self, name: &DomainName, kind: RecordType) -> DnsAnswer {
        self.query_resolvers(name, kind, false, self.resolvers.in_order())
            .await
    }

    /// Looks up a name that is one of thousands of guesses. Under a rate ceiling it yields to
    /// ordinary lookups.
    pub async fn bulk_lookup(&self, name: &DomainName, kind: RecordType) -> DnsAnswer {
        self.query_resolvers(name, kind, true, self.resolvers.in_order())
            .await
    }

    /// Works like [`Self::lookup`], but tries one of the `preferred` resolvers first.
    pub(crate) async fn lookup_at(
        &self,
        name: &DomainName,
        kind: RecordType,
        preferred: &[SocketAddr],
    ) -> DnsAnswer {
        self.query_resolvers(name, kind, false, self.resolvers.preferring(preferred))
            .await
    }

    /// Looks up a name's IPv4 and IPv6 addresses.
    pub async fn resolve(&self, name: &DomainName) -> Resolution {
        self.resolve_at(name, &[]).await
    }

    /// Works like [`Self::resolve`], but tries one of the `preferred` resolvers first.
    pub(crate) async fn resolve_at(
        &self,
        name: &DomainName,
        preferred: &[SocketAddr],
    ) -> Resolution {
        let mut a = self.lookup_at(name, RecordType::A, preferred).await;
        let aaaa = match a.outcome {
            DnsOutcome::NoName => a.clone(),
            _ => {
                self.lookup_at(name, RecordType::AAAA, a.resolver.as_slice())
                    .await
            }
        };
        if !a.is_known() && !aaaa.is_known() && a.aliases.is_empty() {
            // The name may be a valid CNAME whose target has failing name servers.
            a.aliases = self
                .lookup_at(name, RecordType::CNAME, preferred)
                .await
                .hosts()
                .cloned()
                .collect();
        }
        Resolution {
            name: name.clone(),
            a,
            aaaa,
        }
    }

    /// Returns every configured resolver, including the dropped ones.
    pub(crate) fn resolver_addresses(&self) -> Vec<SocketAddr> {
        self.resolvers.configured().collect()
    }

    /// Returns whether any resolver is usable.
    pub fn has_resolver(&self) -> bool {
        self.resolvers.in_order().next().is_some()
    }

    /// Sends `question` to the first resolver, without a retry.
    pub(super) async fn query_once(&self, question: &Question) -> Option<Message> {
        self.exchange(
            self.resolvers.in_order().next()?,
            question,
            ATTEMPT_TIMEOUTS[1],
            false,
        )
        .await
        .ok()
    }

    /// Tries `servers` in order, until one gives a definite answer, two have responded without one,
    /// or the attempts run out.
    async fn query_resolvers(
        &self,
        name: &DomainName,
        kind: RecordType,
        bulk: bool,
        servers: impl Iterator<Item = &Resolver>,
    ) -> DnsAnswer {
        let mut answer = DnsAnswer::default();
        let mut failures = 0;
        for (server, time_limit) in servers.zip(ATTEMPT_TIMEOUTS) {
            let allowed = self
                .policy()
                .rules
                .check_not_excluded(&name.clone().into())
                .is_ok();
            let Some(question) = Question::new(name, kind).filter(|_| allowed) else {
                break;
            };
            if let Ok(response) = self.exchange(server, &question, time_limit, bulk).await {
                answer = DnsAnswer {
                    resolver: Some(server.address),
                    ..DnsAnswer::read(name, kind, &response)
                };
                if answer.outcome == DnsOutcome::NoName
                    && server.denies_outside.load(Ordering::Relaxed)
                    && self.is_outside(answer.aliases.last().unwrap_or(name))
                {
                    answer.outcome = DnsOutcome::Unknown;
                }
                failures += 1;
                if answer.is_known() || failures == 2 {
                    break;
                }
            }
        }
        answer
    }

    /// Returns whether `name` is neither in scope nor at or below the base of an approved wildcard.
    pub(crate) fn is_outside(&self, name: &DomainName) -> bool {
        let rules = &self.policy().rules;
        !rules.admits(name) && rules.discovery_root(name).is_none()
    }

    /// Sends one query over UDP, and repeats it over TCP if the response is truncated.
    pub(super) async fn exchange(
        &self,
        server: &Resolver,
        question: &Question,
        time_limit: Duration,
        bulk: bool,
    ) -> Result<Message, NetError> {
        // A bulk lookup takes its rate token first, so that waiting guesses do not fill the window.
        if bulk {
            self.lookups.bulk_token().await;
        }
        let _slot = self.resolvers.window.slots(1).await;
        let socket = server.socket().await?;
        if !bulk {
            self.lookups.token().await;
        }
        self.wait_for_policy().await;
        let response = timeout(time_limit, over_udp(&socket, question, bulk)).await;
        self.resolvers.window.record(response.is_err());
        let response = response??;
        self.resolvers.recycle(server, socket);
        if let Some(message) = response {
            return Ok(message);
        }
        self.lookups.token().await;
        Box::pin(self.over_tcp(server, question)).await
    }

    async fn over_tcp(&self, server: &Resolver, question: &Question) -> Result<Message, NetError> {
        let mut stream = loop {
            if let Some(stream) = dial(server.address, self.connect_timeout()).await? {
                break stream;
            }
        };
        stream.write_all(&question.framed()).await?;
        let message = timeout(self.connect_timeout(), read_framed(&mut stream)).await??;
        if question.is_answered_by(&message) {
            Ok(message)
        } else {
            Err(NetError::Protocol)
        }
    }
}

/// Sends `question` and waits for the matching response. Returns `None` if that is truncated.
async fn over_udp(
    socket: &UdpSocket,
    question: &Question,
    bulk: bool,
) -> Result<Option<Message>, NetError> {
    socket.send(&question.bytes).await?;
    let mut datagram = Vec::with_capacity(usize::from(UDP_PAYLOAD) * 4);
    loop {
        datagram.clear();
        socket.recv_buf(&mut datagram).await?;
        if bulk && let Some(denial) = question.nxdomain_in(&datagram) {
            return Ok(Some(denial));
        }
        if question.is_truncated_in(&datagram) {
            return Ok(None);
        }
        if let Some(message) = Message::from_vec(&datagram)
            .ok()
            .filter(|message| question.is_answered_by(message))
        {
            return Ok(Some(message));
        }
    }
}

/// The timeout of each successive attempt.
pub(super) const ATTEMPT_TIMEOUTS: [Duration; 4] = [
    Duration::from_secs(1),
    Duration::from_secs(2),
    Duration::from_secs(3),
    Duration::from_secs(4),
];
