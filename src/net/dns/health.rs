//! Tests whether the resolvers give true answers.

use std::net::SocketAddr;
use std::sync::atomic::Ordering;

use futures_util::future::join_all;

use super::lookup::PATIENCE;
use super::wire::Question;
use super::{Answer, Outcome, RecordType};
use crate::model::{DomainName, random_word};
use crate::net::Gate;
use crate::net::resolvers::Server;

/// Names that are known to have resolved. A resolver that denies all of them is not telling the truth.
#[derive(Clone, Debug, Default)]
pub struct ReferenceNames {
    /// Names of the estate.
    pub inside: Vec<DomainName>,
    /// Names outside the scope that the estate's aliases lead to.
    pub outside: Vec<DomainName>,
    /// Whether the resolvers have answered for a top-level domain, as those of a sealed network do not.
    pub top_level: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ResolverFault {
    Silent,
    Invents,
    DeniesEverything,
    /// Such a resolver stays in use for the names of the estate.
    DeniesOutside,
}

impl Gate {
    /// Asks each resolver for names that cannot exist, and drops those that are silent or invent an address.
    /// Gives each that was dropped, with the reason.
    pub async fn vet_resolvers(&self) -> Vec<(SocketAddr, &'static str)> {
        let faults = self.test_resolvers(&ReferenceNames::default(), true).await;
        faults.into_iter().map(|(resolver, fault)| (resolver, fault.reason())).collect()
    }

    /// Tests the resolvers in use, drops those that fail, and gives the faults. A `thorough` test also gives the
    /// dropped ones another chance, and learns which of them reach the internet.
    pub(crate) async fn test_resolvers(
        &self,
        references: &ReferenceNames,
        thorough: bool,
    ) -> Vec<(SocketAddr, ResolverFault)> {
        let servers = self.resolvers.servers.iter().filter(|server| thorough || server.usable.load(Ordering::Relaxed));
        let tests = servers.map(|server| async move {
            let (made_up, denial) =
                tokio::join!(self.test_made_up_names(server, thorough), self.test_references(server, references));
            let fault = made_up.or(denial);
            server.usable.store(matches!(fault, None | Some(ResolverFault::DeniesOutside)), Ordering::Relaxed);
            server.denies_outside.store(fault == Some(ResolverFault::DeniesOutside), Ordering::Relaxed);
            Some((server.address, fault?))
        });
        join_all(tests).await.into_iter().flatten().collect()
    }

    /// Whether the first resolver that reaches the internet knows a top-level domain.
    pub(crate) async fn resolves_top_level(&self) -> bool {
        let is_connected =
            |server: &&Server| server.usable.load(Ordering::Relaxed) && server.reaches_outside.load(Ordering::Relaxed);
        let Some(server) = self.resolvers.servers.iter().find(is_connected) else { return false };
        self.query(server, TOP_LEVEL, RecordType::NS, 1).await.is_some_and(|answer| answer.is_positive())
    }

    pub(crate) fn has_every_resolver(&self) -> bool {
        self.resolvers.servers.iter().all(|server| server.usable.load(Ordering::Relaxed))
    }

    /// A local resolver answers for `.invalid` itself (RFC 6761), so that name shows only that it is alive. A name
    /// below a documentation domain is forwarded like any other, and shows what the network beyond does with it.
    async fn test_made_up_names(&self, server: &Server, thorough: bool) -> Option<ResolverFault> {
        let made_up = async |domain: &str, tries| {
            self.query(server, &format!("www.{}.{domain}", random_word()), RecordType::A, tries).await
        };
        let is_free =
            |domain: &&str| DomainName::from_ascii(format!("www.{domain}")).is_some_and(|it| self.is_outside(&it));
        let mut domains = DOCUMENTATION_DOMAINS.into_iter().filter(is_free);
        let is_connected = server.reaches_outside.load(Ordering::Relaxed);
        let first = domains.next().filter(|_| thorough || is_connected);
        let (local, forwarded) = tokio::join!(
            async { if thorough || !is_connected { Some(made_up("invalid", TRIES).await) } else { None } },
            async { made_up(first?, if is_connected { TRIES } else { 2 }).await },
        );
        if local.iter().flatten().any(Answer::is_positive) {
            return Some(ResolverFault::Invents);
        }
        // One such domain may have a wildcard in a company's own DNS, so a second one must agree.
        if forwarded.as_ref().is_some_and(Answer::is_positive)
            && let Some(second) = domains.next()
            && made_up(second, TRIES).await.is_some_and(|answer| answer.is_positive())
        {
            return Some(ResolverFault::Invents);
        }
        let is_forwarded = forwarded.is_some_and(|answer| answer.is_known());
        server.reaches_outside.fetch_or(is_forwarded, Ordering::Relaxed);
        let is_alive = is_forwarded || (!is_connected && local.flatten().is_some());
        (!is_alive).then_some(ResolverFault::Silent)
    }

    async fn test_references(&self, server: &Server, references: &ReferenceNames) -> Option<ResolverFault> {
        let ReferenceNames { inside, outside, top_level } = references;
        let denies_top_level = async || self.denies(server, TOP_LEVEL, RecordType::NS).await;
        let lost_top_level = *top_level && denies_top_level().await;
        if (lost_top_level || !top_level)
            && !inside.is_empty()
            && self.denies_all(server, inside).await
            && (lost_top_level || denies_top_level().await)
        {
            return Some(ResolverFault::DeniesEverything);
        }
        // The deletion of one alias target is an ordinary finding.
        ((lost_top_level || outside.len() > 1) && self.denies_all(server, outside).await)
            .then_some(ResolverFault::DeniesOutside)
    }

    /// Whether it denies these names and their registered domains too, which outlive the deletion of a host.
    async fn denies_all(&self, server: &Server, names: &[DomainName]) -> bool {
        for name in names {
            if !self.denies(server, name.as_str(), RecordType::A).await {
                return false;
            }
        }
        for domain in names.iter().filter_map(DomainName::registrable) {
            if !self.denies(server, domain.as_str(), RecordType::NS).await {
                return false;
            }
        }
        true
    }

    /// "No data" is a denial only from a resolver that says the same of a name that cannot exist.
    async fn denies(&self, server: &Server, name: &str, kind: RecordType) -> bool {
        match self.query(server, name, kind, 1).await.map(|answer| answer.outcome) {
            Some(Outcome::NoName) => true,
            Some(Outcome::NoData) => {
                let impossible = self.query(server, &format!("{}.invalid", random_word()), kind, 1).await;
                impossible.is_some_and(|answer| answer.outcome == Outcome::NoData)
            }
            _ => false,
        }
    }

    /// `None` if this resolver gave no reply, or the name is excluded.
    async fn query(&self, server: &Server, name: &str, kind: RecordType, tries: usize) -> Option<Answer> {
        let name = DomainName::from_ascii(name.to_owned())?;
        self.policy().rules.check_not_excluded(&name.clone().into()).ok()?;
        let question = Question::new(&name, kind)?;
        let mut answer = None;
        for patience in PATIENCE.into_iter().take(tries) {
            if let Ok(reply) = self.exchange(server, &question, patience, false).await
                && answer.insert(Answer::read(&name, kind, &reply)).is_known()
            {
                break;
            }
        }
        answer
    }
}

impl ResolverFault {
    pub(crate) fn reason(self) -> &'static str {
        match self {
            Self::Silent => "it does not answer",
            Self::Invents => "it invents answers for names that do not exist",
            Self::DeniesEverything => "it denies every name, even those that are known to exist",
            Self::DeniesOutside => "it denies names outside the scope that are known to exist",
        }
    }
}

const TOP_LEVEL: &str = "com";
/// RFC 2606 reserves them, and they have no wildcard.
const DOCUMENTATION_DOMAINS: [&str; 3] = ["example.net", "example.org", "example.com"];
const TRIES: usize = 3;
