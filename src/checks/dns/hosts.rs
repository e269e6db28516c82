//! The logic that `dangling_mx` and `dangling_ns` share: whether the hosts in a record set still
//! exist, and whether an attacker could register their domains.

use super::domain::lookup_failed;
use crate::checks::{Verdict, Violation};
use crate::model::public_suffix;
use crate::model::{DomainName, Severity};
use crate::net::Gate;
use crate::net::dns::{DnsAnswer, DnsOutcome, RecordType};

/// Reports each host in `records` that does not exist. If nobody can register the host's domain,
/// the violation is low and has `stale_title` as its title.
pub(super) async fn check_dangling(
    gate: &Gate,
    records: &DnsAnswer,
    stale_title: &'static str,
) -> Verdict {
    match records.outcome {
        DnsOutcome::Records => {}
        DnsOutcome::NoData | DnsOutcome::NoName => return Verdict::DoesNotApply,
        DnsOutcome::Unknown => return lookup_failed(),
    }
    // Some providers verify domain ownership with a record that deliberately points to `.invalid`.
    let mut hosts: Vec<&DomainName> = records
        .hosts()
        .filter(|host| !host.as_str().ends_with(".invalid"))
        .collect();
    hosts.dedup();
    let (mut violations, mut complete) = (Vec::new(), hosts.len() <= MAX_HOSTS);
    for host in hosts.into_iter().take(MAX_HOSTS) {
        let address = gate.lookup(host, RecordType::A).await;
        complete &= address.is_known();
        if address.outcome != DnsOutcome::NoName {
            continue;
        }
        let violation = Violation::from_evidence("host", host).instance(host);
        let Some(domain) = address
            .aliases
            .last()
            .unwrap_or(host)
            .registrable()
            .filter(is_registrable)
        else {
            violations.push(
                violation
                    .with_severity(Severity::Low)
                    .with_title(stale_title),
            );
            continue;
        };
        match gate.lookup(&domain, RecordType::NS).await.outcome {
            DnsOutcome::NoName => violations.push(violation.and("missing_domain", domain)),
            DnsOutcome::Records | DnsOutcome::NoData => violations.push(
                violation
                    .with_severity(Severity::Low)
                    .with_title(stale_title),
            ),
            DnsOutcome::Unknown => complete = false,
        }
    }
    verdict(violations, complete)
}

/// Builds the verdict of a check that made several lookups. `complete` says that all of them
/// succeeded.
pub(super) fn verdict(violations: Vec<Violation>, complete: bool) -> Verdict {
    if complete {
        Verdict::of(violations)
    } else if violations.is_empty() {
        lookup_failed()
    } else {
        Verdict::FailAtLeast(violations)
    }
}

/// Returns whether the domain is under a known public suffix, unlike `corp.local`.
fn is_registrable(domain: &DomainName) -> bool {
    public_suffix::suffix(domain.as_str()).is_some_and(|suffix| suffix.is_known())
}

const MAX_HOSTS: usize = 20;
