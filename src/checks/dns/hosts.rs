//! Whether the hosts that NS and MX records name still exist, and whether a stranger could make them exist.

use super::domain::lookup_failed;
use crate::checks::{Failure, Verdict};
use crate::model::{DomainName, Severity};
use crate::net::Gate;
use crate::net::dns::{Answer, Outcome, RecordType};

/// One failure for each host that is gone. Where nobody can register its domain, it is low, and titled `stale`.
pub(super) async fn judge(gate: &Gate, records: &Answer, stale: &'static str) -> Verdict {
    match records.outcome {
        Outcome::Records => {}
        Outcome::NoData | Outcome::NoName => return Verdict::DoesNotApply,
        Outcome::Unknown => return lookup_failed(),
    }
    // Providers have customers prove a domain with a record that is meant to lead nowhere.
    let mut hosts: Vec<&DomainName> = records.hosts().filter(|host| !host.as_str().ends_with(".invalid")).collect();
    hosts.dedup();
    let (mut failures, mut whole) = (Vec::new(), hosts.len() <= MAX_HOSTS);
    for host in hosts.into_iter().take(MAX_HOSTS) {
        let address = gate.lookup(host, RecordType::A).await;
        whole &= address.is_known();
        if address.outcome != Outcome::NoName {
            continue;
        }
        let failure = Failure::shown_by("host", host).instance(host);
        let Some(domain) = address.aliases.last().unwrap_or(host).registrable().filter(is_for_sale) else {
            failures.push(failure.rated(Severity::Low).titled(stale));
            continue;
        };
        match gate.lookup(&domain, RecordType::NS).await.outcome {
            Outcome::NoName => failures.push(failure.and("missing_domain", domain)),
            Outcome::Records | Outcome::NoData => failures.push(failure.rated(Severity::Low).titled(stale)),
            Outcome::Unknown => whole = false,
        }
    }
    verdict(failures, whole)
}

/// The verdict of a check that made several lookups. `whole` says that all were answered.
pub(super) fn verdict(failures: Vec<Failure>, whole: bool) -> Verdict {
    match whole {
        true => Verdict::of(failures),
        false if failures.is_empty() => lookup_failed(),
        false => Verdict::FailAtLeast(failures),
    }
}

/// Whether it lies under a public suffix, unlike `corp.local`.
fn is_for_sale(domain: &DomainName) -> bool {
    psl::suffix(domain.as_str().as_bytes()).is_some_and(|suffix| suffix.is_known())
}

const MAX_HOSTS: usize = 20;
