use super::domain;
use crate::checks::{Check, Failure, NameSubject, Run, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "spf_missing",
    title: "The domain has no SPF record",
    severity: Severity::Medium,
    cwe: 290,
    tests: "A registered domain has no TXT record that begins with `v=spf1`.",
    traffic: "None.",
    remedy: "Publish one SPF record that lists your senders and ends in `-all`. For a domain that sends no mail, publish `v=spf1 -all`.",
    intrusive: false,
    run: Run::Name(|subject| Box::pin(async { run(subject).await.unwrap_or_else(|early| early) })),
};

async fn run(subject: &NameSubject<'_>) -> Result<Verdict, Verdict> {
    domain::require_registered(subject)?;
    let missing = domain::spf(subject).await?.is_empty();
    Ok(Verdict::of(missing.then(|| Failure::shown_by("asked", format!("{} TXT", subject.name)))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::net_testing::{on_name, ratings};

    #[tokio::test]
    async fn a_domain_without_one_fails() {
        let verdict = on_name(&CHECK, "acme.test", "acme.test TXT v=spf10 -all\nacme.test TXT token=1").await;
        assert_eq!(ratings(&CHECK, &verdict), [Severity::Medium]);
    }

    #[tokio::test]
    async fn nothing_else_does() {
        assert_eq!(on_name(&CHECK, "acme.test", "acme.test TXT V=SPF1 -all").await, Verdict::Pass);
        assert_eq!(on_name(&CHECK, "www.acme.test", "www.acme.test A 127.0.0.1").await, Verdict::DoesNotApply);
        assert_eq!(on_name(&CHECK, "acme.github.io", "acme.github.io A 127.0.0.1").await, Verdict::DoesNotApply);
        assert_eq!(on_name(&CHECK, "acme.test", "acme.test SERVFAIL").await, domain::lookup_failed());
    }
}
