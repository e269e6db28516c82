//! Reports registered domains without a DNSSEC chain of trust.

use super::domain;
use crate::checks::{Check, CheckFn, NameSubject, Verdict, Violation};
use crate::model::Severity;
use crate::net::dns::{DnsOutcome, RecordType};

pub(super) const CHECK: Check = Check {
    id: "dnssec_missing",
    title: "The domain is not signed with DNSSEC",
    severity: Severity::Low,
    cwe: 345,
    tests: "A registered domain has no DNSKEY record, or its parent has no DS record for it. \
        Signatures are not validated.",
    impact: "Resolvers cannot detect forged DNS responses, so an attacker who poisons a cache or \
        intercepts queries can redirect visitors and mail.",
    traffic: "Each registered domain takes one DNSKEY lookup and one DS lookup.",
    remedy: "Sign the zone, and give its DS record to the registrar.",
    reference: "https://www.rfc-editor.org/rfc/rfc4033",
    intrusive: false,
    run: CheckFn::Name(|subject| {
        Box::pin(async { run(subject).await.unwrap_or_else(|verdict| verdict) })
    }),
};

async fn run(subject: &NameSubject<'_>) -> Result<Verdict, Verdict> {
    domain::require_registered(subject)?;
    for kind in [RecordType::DNSKEY, RecordType::DS] {
        match subject.gate.lookup(subject.name, kind).await.outcome {
            DnsOutcome::Records => {}
            DnsOutcome::NoData => {
                return Ok(Verdict::Fail(vec![Violation::from_evidence(
                    "missing",
                    kind.to_string(),
                )]));
            }
            // The name is known to exist, so NXDOMAIN can only be a server's mistake.
            DnsOutcome::NoName | DnsOutcome::Unknown => return Err(domain::lookup_failed()),
        }
    }
    Ok(Verdict::Pass)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_network::on_name;

    #[tokio::test]
    async fn both_the_key_and_the_parents_record_are_needed() {
        let missing = |kind| Verdict::Fail(vec![Violation::from_evidence("missing", kind)]);
        assert_eq!(
            on_name(&CHECK, "acme.test", "acme.test A 127.0.0.1").await,
            missing("DNSKEY")
        );
        assert_eq!(
            on_name(&CHECK, "acme.test", "acme.test DNSKEY key").await,
            missing("DS")
        );
        assert_eq!(
            on_name(
                &CHECK,
                "acme.test",
                "acme.test DNSKEY key\nacme.test DS digest"
            )
            .await,
            Verdict::Pass
        );
        assert_eq!(
            on_name(&CHECK, "acme.test", "acme.test SERVFAIL").await,
            domain::lookup_failed()
        );
    }
}
