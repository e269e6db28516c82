//! Tests whether the resolvers answer truthfully. One that invents or denies names would make
//! assets appear or vanish.

use std::net::SocketAddr;
use std::sync::atomic::Ordering;

use futures_util::future::join_all;

use super::lookup::ATTEMPT_TIMEOUTS;
use super::wire::Question;
use super::{DnsAnswer, DnsOutcome, RecordType};
use crate::model::{DomainName, random_word};
use crate::net::Gate;
use crate::net::resolvers::Resolver;

/// Names that are known to have resolved. A resolver that denies all of them is not trusted.
#[derive(Clone, Debug, Default)]
pub struct ReferenceNames {
    /// Names inside the scope.
    pub inside: Vec<DomainName>,
    /// Names outside the scope that are CNAME targets of names inside it.
    pub outside: Vec<DomainName>,
    /// Whether the resolvers have answered for a top-level domain before. Those of an isolated
    /// network do not.
    pub top_level: bool,
}

/// The way in which a resolver failed its test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ResolverProblem {
    /// It does not respond.
    Silent,
    /// It returns records for names that do not exist.
    Invents,
    /// It denies every reference name.
    DeniesEverything,
    /// It denies the reference names outside the scope. It stays in use for names inside it.
    DeniesOutside,
}

impl Gate {
    /// Queries each resolver for names that cannot exist, and stops using those that do not respond
    /// or that invent an address. Returns each dropped resolver with the reason.
    pub async fn vet_resolvers(&self) -> Vec<(SocketAddr, &'static str)> {
        let problems = self.test_resolvers(&ReferenceNames::default(), true).await;
        problems
            .into_iter()
            .map(|(resolver, problem)| (resolver, problem.reason()))
            .collect()
    }

    /// Tests the resolvers in use, drops those that fail, and returns their problems. A `thorough`
    /// test also retries the dropped ones, and learns which resolvers reach the internet.
    pub(crate) async fn test_resolvers(
        &self,
        references: &ReferenceNames,
        thorough: bool,
    ) -> Vec<(SocketAddr, ResolverProblem)> {
        let servers = self
            .resolvers
            .servers
            .iter()
            .filter(|server| thorough || server.usable.load(Ordering::Relaxed));
        let tests = servers.map(|server| async move {
            let (invention, denial) = tokio::join!(
                self.test_nonexistent_names(server, thorough),
                self.test_references(server, references)
            );
            let problem = invention.or(denial);
            server.usable.store(
                matches!(problem, None | Some(ResolverProblem::DeniesOutside)),
                Ordering::Relaxed,
            );
            server.denies_outside.store(
                problem == Some(ResolverProblem::DeniesOutside),
                Ordering::Relaxed,
            );
            Some((server.address, problem?))
        });
        join_all(tests).await.into_iter().flatten().collect()
    }

    /// Returns whether the first resolver that reaches the internet resolves a top-level domain.
    pub(crate) async fn resolves_top_level(&self) -> bool {
        let is_connected = |server: &&Resolver| {
            server.usable.load(Ordering::Relaxed) && server.reaches_outside.load(Ordering::Relaxed)
        };
        let Some(server) = self.resolvers.servers.iter().find(is_connected) else {
            return false;
        };
        self.query(server, TOP_LEVEL, RecordType::NS, 1)
            .await
            .is_some_and(|answer| answer.is_positive())
    }

    /// Returns whether no resolver has been dropped.
    pub(crate) fn has_every_resolver(&self) -> bool {
        self.resolvers
            .servers
            .iter()
            .all(|server| server.usable.load(Ordering::Relaxed))
    }

    /// Tests a resolver with random names.
    ///
    /// A local resolver answers for `.invalid` itself (RFC 6761), so that name shows only that it
    /// is alive. A name below a documentation domain is forwarded like any other, and shows how the
    /// upstream network treats it.
    async fn test_nonexistent_names(
        &self,
        server: &Resolver,
        thorough: bool,
    ) -> Option<ResolverProblem> {
        let query_random = async |domain: &str, tries| {
            self.query(
                server,
                &format!("www.{}.{domain}", random_word()),
                RecordType::A,
                tries,
            )
            .await
        };
        let is_out_of_scope = |domain: &&str| {
            DomainName::from_ascii(format!("www.{domain}"))
                .is_some_and(|name| self.is_outside(&name))
        };
        let mut domains = DOCUMENTATION_DOMAINS.into_iter().filter(is_out_of_scope);
        let is_connected = server.reaches_outside.load(Ordering::Relaxed);
        let first = domains.next().filter(|_| thorough || is_connected);
        let (local, forwarded) = tokio::join!(
            async {
                if thorough || !is_connected {
                    Some(query_random("invalid", TRIES).await)
                } else {
                    None
                }
            },
            async { query_random(first?, if is_connected { TRIES } else { 2 }).await },
        );
        if local.iter().flatten().any(DnsAnswer::is_positive) {
            return Some(ResolverProblem::Invents);
        }
        // A company's internal DNS may have a wildcard on one such domain, so a second must agree.
        if forwarded.as_ref().is_some_and(DnsAnswer::is_positive)
            && let Some(second) = domains.next()
            && query_random(second, TRIES)
                .await
                .is_some_and(|answer| answer.is_positive())
        {
            return Some(ResolverProblem::Invents);
        }
        let is_forwarded = forwarded.is_some_and(|answer| answer.is_known());
        server
            .reaches_outside
            .fetch_or(is_forwarded, Ordering::Relaxed);
        let is_alive = is_forwarded || (!is_connected && local.flatten().is_some());
        (!is_alive).then_some(ResolverProblem::Silent)
    }

    /// Tests a resolver with names that are known to exist.
    async fn test_references(
        &self,
        server: &Resolver,
        references: &ReferenceNames,
    ) -> Option<ResolverProblem> {
        let ReferenceNames {
            inside,
            outside,
            top_level,
        } = references;
        let denies_top_level = async || self.denies(server, TOP_LEVEL, RecordType::NS).await;
        let lost_top_level = *top_level && denies_top_level().await;
        if (lost_top_level || !top_level)
            && !inside.is_empty()
            && self.denies_all(server, inside).await
            && (lost_top_level || denies_top_level().await)
        {
            return Some(ResolverProblem::DeniesEverything);
        }
        // One missing CNAME target is an ordinary finding, so alone it does not discredit the
        // resolver.
        let has_enough_evidence = lost_top_level || outside.len() > 1;
        if has_enough_evidence && self.denies_all(server, outside).await {
            return Some(ResolverProblem::DeniesOutside);
        }
        None
    }

    /// Returns whether the resolver denies all of `names` and also their registrable domains, which
    /// would survive the deletion of a host.
    async fn denies_all(&self, server: &Resolver, names: &[DomainName]) -> bool {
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

    /// Returns whether the resolver says that `name` does not exist. NODATA counts only if the
    /// resolver also returns it for a name that cannot exist.
    async fn denies(&self, server: &Resolver, name: &str, kind: RecordType) -> bool {
        match self
            .query(server, name, kind, 1)
            .await
            .map(|answer| answer.outcome)
        {
            Some(DnsOutcome::NoName) => true,
            Some(DnsOutcome::NoData) => {
                let impossible = self
                    .query(server, &format!("{}.invalid", random_word()), kind, 1)
                    .await;
                impossible.is_some_and(|answer| answer.outcome == DnsOutcome::NoData)
            }
            _ => false,
        }
    }

    /// Queries one resolver. Returns `None` if it does not respond, or if the name is excluded.
    async fn query(
        &self,
        server: &Resolver,
        name: &str,
        kind: RecordType,
        tries: usize,
    ) -> Option<DnsAnswer> {
        let name = DomainName::from_ascii(name.to_owned())?;
        self.policy()
            .rules
            .check_not_excluded(&name.clone().into())
            .ok()?;
        let question = Question::new(&name, kind)?;
        let mut answer = None;
        for timeout in ATTEMPT_TIMEOUTS.into_iter().take(tries) {
            if let Ok(response) = self.exchange(server, &question, timeout, false).await
                && answer
                    .insert(DnsAnswer::read(&name, kind, &response))
                    .is_known()
            {
                break;
            }
        }
        answer
    }
}

impl ResolverProblem {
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
/// RFC 2606 reserves these domains, and they have no wildcard records.
const DOCUMENTATION_DOMAINS: [&str; 3] = ["example.net", "example.org", "example.com"];
const TRIES: usize = 3;
