//! Reports registered domains that publish no SPF policy.

use super::domain;
use crate::checks::{Check, CheckFn, NameSubject, Verdict, Violation};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "spf_missing",
    title: "The domain has no SPF record",
    severity: Severity::Medium,
    cwe: 290,
    tests: "A registered domain has no TXT record that begins with `v=spf1`.",
    impact: "Receivers cannot tell your mail servers from an attacker's, so forged mail from the \
        domain is more likely to be delivered.",
    traffic: "None.",
    remedy: "Publish one SPF record that lists your senders and ends in `-all`. For a domain that \
        sends no mail, publish `v=spf1 -all`.",
    reference: "https://www.rfc-editor.org/rfc/rfc7208",
    intrusive: false,
    run: CheckFn::Name(|subject| {
        Box::pin(async { run(subject).await.unwrap_or_else(|verdict| verdict) })
    }),
};

async fn run(subject: &NameSubject<'_>) -> Result<Verdict, Verdict> {
    domain::require_registered(subject)?;
    if !domain::spf(subject).await?.is_empty() {
        return Ok(Verdict::Pass);
    }
    Ok(Verdict::Fail(vec![Violation::from_evidence(
        "asked",
        format!("{} TXT", subject.name),
    )]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_network::{on_name, severities};

    #[tokio::test]
    async fn a_domain_without_a_record_fails() {
        let verdict = on_name(
            &CHECK,
            "acme.test",
            "acme.test TXT v=spf10 -all\nacme.test TXT token=1",
        )
        .await;
        assert_eq!(severities(&CHECK, &verdict), [Severity::Medium]);
    }

    #[tokio::test]
    async fn a_record_a_subdomain_and_a_failed_lookup_are_not_reported() {
        assert_eq!(
            on_name(&CHECK, "acme.test", "acme.test TXT V=SPF1 -all").await,
            Verdict::Pass
        );
        assert_eq!(
            on_name(&CHECK, "www.acme.test", "www.acme.test A 127.0.0.1").await,
            Verdict::DoesNotApply
        );
        assert_eq!(
            on_name(&CHECK, "acme.github.io", "acme.github.io A 127.0.0.1").await,
            Verdict::DoesNotApply
        );
        assert_eq!(
            on_name(&CHECK, "acme.test", "acme.test SERVFAIL").await,
            domain::lookup_failed()
        );
    }
}
