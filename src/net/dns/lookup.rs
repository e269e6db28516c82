//! Lookups through the resolvers.

use std::net::SocketAddr;
use std::sync::atomic::Ordering;
use std::time::Duration;

use hickory_proto::op::Message;
use tokio::io::AsyncWriteExt;
use tokio::net::UdpSocket;
use tokio::time::timeout;

use super::wire::{Question, UDP_PAYLOAD, read_framed};
use super::{Answer, Outcome, RecordType, Resolution};
use crate::model::DomainName;
use crate::net::resolvers::Server;
use crate::net::socket::dial;
use crate::net::{Gate, NetError};

impl Gate {
    /// Looks up one record type. An excluded name is not asked about.
    pub async fn lookup(&self, name: &DomainName, kind: RecordType) -> Answer {
        self.ask(name, kind, false, self.resolvers.in_order()).await
    }

    /// A lookup that is one of thousands, and gives way to the others.
    pub async fn guess(&self, name: &DomainName, kind: RecordType) -> Answer {
        self.ask(name, kind, true, self.resolvers.in_order()).await
    }

    /// As [`Self::lookup`], asking one of these resolvers before any other.
    pub(crate) async fn lookup_at(&self, name: &DomainName, kind: RecordType, preferred: &[SocketAddr]) -> Answer {
        self.ask(name, kind, false, self.resolvers.preferring(preferred)).await
    }

    /// Looks up a name's addresses.
    pub async fn resolve(&self, name: &DomainName) -> Resolution {
        self.resolve_at(name, &[]).await
    }

    /// As [`Self::resolve`], asking one of these resolvers before any other.
    pub(crate) async fn resolve_at(&self, name: &DomainName, preferred: &[SocketAddr]) -> Resolution {
        let mut a = self.lookup_at(name, RecordType::A, preferred).await;
        let aaaa = match a.outcome {
            Outcome::NoName => a.clone(),
            _ => self.lookup_at(name, RecordType::AAAA, a.resolver.as_slice()).await,
        };
        if !a.is_known() && !aaaa.is_known() && a.aliases.is_empty() {
            // The name may be a sound alias of one whose servers fail.
            a.aliases = self.lookup_at(name, RecordType::CNAME, preferred).await.hosts().cloned().collect();
        }
        Resolution { name: name.clone(), a, aaaa }
    }

    /// Every resolver that is configured, usable or not.
    pub(crate) fn resolver_addresses(&self) -> Vec<SocketAddr> {
        self.resolvers.configured().collect()
    }

    pub fn has_resolver(&self) -> bool {
        self.resolvers.in_order().next().is_some()
    }

    /// The first resolver's reply to a question, at one try.
    pub(super) async fn ask_once(&self, question: &Question) -> Option<Message> {
        self.exchange(self.resolvers.in_order().next()?, question, PATIENCE[1], false).await.ok()
    }

    async fn ask(
        &self,
        name: &DomainName,
        kind: RecordType,
        bulk: bool,
        servers: impl Iterator<Item = &Server>,
    ) -> Answer {
        let mut answer = Answer::default();
        let mut failures = 0;
        for (server, patience) in servers.zip(PATIENCE) {
            let allowed = self.policy().rules.check_not_excluded(&name.clone().into()).is_ok();
            let Some(question) = Question::new(name, kind).filter(|_| allowed) else { break };
            if let Ok(reply) = self.exchange(server, &question, patience, bulk).await {
                answer = Answer { resolver: Some(server.address), ..Answer::read(name, kind, &reply) };
                if answer.outcome == Outcome::NoName
                    && server.denies_outside.load(Ordering::Relaxed)
                    && self.is_outside(answer.aliases.last().unwrap_or(name))
                {
                    answer.outcome = Outcome::Unknown;
                }
                failures += 1;
                if answer.is_known() || failures == 2 {
                    break;
                }
            }
        }
        answer
    }

    pub(crate) fn is_outside(&self, name: &DomainName) -> bool {
        let rules = &self.policy().rules;
        !rules.admits(name) && rules.discovery_root(name).is_none()
    }

    pub(super) async fn exchange(
        &self,
        server: &Server,
        question: &Question,
        patience: Duration,
        bulk: bool,
    ) -> Result<Message, NetError> {
        // Under a ceiling, guesses take their token first: waiting for it must not fill the window.
        if bulk {
            self.lookups.bulk_token().await;
        }
        let _slot = self.resolvers.window.slots(1).await;
        let socket = server.socket().await?;
        if !bulk {
            self.lookups.token().await;
        }
        self.policy_in_window().await;
        let reply = timeout(patience, over_udp(&socket, question, bulk)).await;
        self.resolvers.window.record(reply.is_err());
        let reply = reply??;
        self.resolvers.keep(server, socket);
        if let Some(message) = reply {
            return Ok(message);
        }
        self.lookups.token().await;
        Box::pin(self.over_tcp(server, question)).await
    }

    async fn over_tcp(&self, server: &Server, question: &Question) -> Result<Message, NetError> {
        let mut stream = loop {
            if let Some(stream) = dial(server.address, self.connect_timeout()).await? {
                break stream;
            }
        };
        stream.write_all(&question.framed()).await?;
        let message = timeout(self.connect_timeout(), read_framed(&mut stream)).await??;
        if question.is_answered_by(&message) { Ok(message) } else { Err(NetError::Protocol) }
    }
}

/// The reply, or `None` if it was truncated.
async fn over_udp(socket: &UdpSocket, question: &Question, bulk: bool) -> Result<Option<Message>, NetError> {
    socket.send(&question.bytes).await?;
    let mut datagram = Vec::with_capacity(usize::from(UDP_PAYLOAD) * 4);
    loop {
        datagram.clear();
        socket.recv_buf(&mut datagram).await?;
        if bulk && let Some(denial) = question.denial_in(&datagram) {
            return Ok(Some(denial));
        }
        if question.is_truncated_in(&datagram) {
            return Ok(None);
        }
        if let Some(message) = Message::from_vec(&datagram).ok().filter(|message| question.is_answered_by(message)) {
            return Ok(Some(message));
        }
    }
}

/// The wait for each try.
pub(super) const PATIENCE: [Duration; 4] =
    [Duration::from_secs(1), Duration::from_secs(2), Duration::from_secs(3), Duration::from_secs(4)];
