//! Reports registered domains that publish no DMARC policy.

use super::domain;
use crate::checks::{Check, CheckFn, NameSubject, Verdict, Violation};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "dmarc_missing",
    title: "The domain has no DMARC record",
    severity: Severity::Medium,
    cwe: 290,
    tests: "A registered domain has no TXT record at `_dmarc` that begins with `v=DMARC1`.",
    impact: "Receivers get no instruction to reject mail that forges the domain in its From \
        header, which makes phishing in your name easier.",
    traffic: "Each registered domain takes one TXT lookup.",
    remedy: "Publish a DMARC record with a report address, and move it to `p=reject` once the \
        reports show only your own senders.",
    reference: "https://www.rfc-editor.org/rfc/rfc7489",
    intrusive: false,
    run: CheckFn::Name(|subject| {
        Box::pin(async { run(subject).await.unwrap_or_else(|verdict| verdict) })
    }),
};

async fn run(subject: &NameSubject<'_>) -> Result<Verdict, Verdict> {
    if !domain::dmarc(subject).await?.is_empty() {
        return Ok(Verdict::Pass);
    }
    Ok(Verdict::Fail(vec![Violation::from_evidence(
        "asked",
        format!("_dmarc.{} TXT", subject.name),
    )]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_network::{on_name, severities};

    #[tokio::test]
    async fn a_domain_without_a_record_fails_even_under_a_wildcard() {
        for records in ["acme.test A 127.0.0.1", "*.acme.test TXT v=spf1 -all"] {
            assert_eq!(
                severities(&CHECK, &on_name(&CHECK, "acme.test", records).await),
                [Severity::Medium]
            );
        }
    }

    #[tokio::test]
    async fn a_record_a_subdomain_and_a_failed_lookup_are_not_reported() {
        let hosted =
            "_dmarc.acme.test CNAME acme.mail.test\nacme.mail.test TXT v = DMARC1 ; p=none";
        assert_eq!(on_name(&CHECK, "acme.test", hosted).await, Verdict::Pass);
        assert_eq!(
            on_name(&CHECK, "www.acme.test", "www.acme.test A 127.0.0.1").await,
            Verdict::DoesNotApply
        );
        assert_eq!(
            on_name(&CHECK, "acme.test", "_dmarc.acme.test SERVFAIL").await,
            domain::lookup_failed()
        );
    }
}
