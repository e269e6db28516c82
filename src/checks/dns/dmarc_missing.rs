use super::domain;
use crate::checks::{Check, Failure, NameSubject, Run, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "dmarc_missing",
    title: "The domain has no DMARC record",
    severity: Severity::Medium,
    cwe: 290,
    tests: "A registered domain has no TXT record at `_dmarc` that begins with `v=DMARC1`.",
    traffic: "One TXT lookup for each registered domain.",
    remedy: "Publish a DMARC record with a report address, and move it to `p=reject` once the reports show only your own senders.",
    intrusive: false,
    run: Run::Name(|subject| Box::pin(async { run(subject).await.unwrap_or_else(|early| early) })),
};

async fn run(subject: &NameSubject<'_>) -> Result<Verdict, Verdict> {
    let missing = domain::dmarc(subject).await?.is_empty();
    Ok(Verdict::of(missing.then(|| Failure::shown_by("asked", format!("_dmarc.{} TXT", subject.name)))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::net_testing::{on_name, ratings};

    #[tokio::test]
    async fn a_domain_without_one_fails_even_under_a_wildcard() {
        for records in ["acme.test A 127.0.0.1", "*.acme.test TXT v=spf1 -all"] {
            assert_eq!(ratings(&CHECK, &on_name(&CHECK, "acme.test", records).await), [Severity::Medium]);
        }
    }

    #[tokio::test]
    async fn nothing_else_does() {
        let hosted = "_dmarc.acme.test CNAME acme.mail.test\nacme.mail.test TXT v = DMARC1 ; p=none";
        assert_eq!(on_name(&CHECK, "acme.test", hosted).await, Verdict::Pass);
        assert_eq!(on_name(&CHECK, "www.acme.test", "www.acme.test A 127.0.0.1").await, Verdict::DoesNotApply);
        assert_eq!(on_name(&CHECK, "acme.test", "_dmarc.acme.test SERVFAIL").await, domain::lookup_failed());
    }
}
