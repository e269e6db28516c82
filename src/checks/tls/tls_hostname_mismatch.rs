use crate::checks::{Check, Failure, Run, TlsSubject, Verdict};
use crate::model::{DomainName, Severity};

pub(super) const CHECK: Check = Check {
    id: "tls_hostname_mismatch",
    title: "The certificate is not valid for the name",
    severity: Severity::Medium,
    cwe: 297,
    tests: "A site's certificate does not cover the name that was asked for. Low if it covers another in-scope name on the same address. Bare addresses and services other than sites are not judged.",
    traffic: "On a mismatch, lookups of up to five names from the certificate.",
    remedy: "Add the name to the certificate, or remove its DNS record if nothing is served under it.",
    intrusive: false,
    run: Run::Tls(|subject| Box::pin(run(subject))),
};

async fn run(subject: &TlsSubject<'_>) -> Verdict {
    let handshake = subject.handshake;
    let (Some(name), false) = (subject.host.name(), handshake.incidental) else { return Verdict::DoesNotApply };
    let Some(certificate) = &handshake.certificate else { return super::support::no_certificate() };
    if certificate.covers(name) {
        return Verdict::Pass;
    }
    let failure = Failure::shown_by("names", &certificate.names);
    let policy = subject.gate.policy();
    let listed = certificate.names.iter().cloned().filter_map(DomainName::from_ascii);
    let siblings: Vec<DomainName> = listed.filter(|name| policy.rules.admits(name)).take(MAX_SIBLINGS).collect();
    for sibling in siblings {
        if subject.gate.resolve(&sibling).await.addresses().any(|address| address == subject.target.address()) {
            return Verdict::Fail(vec![failure.and("valid_for", sibling).rated(Severity::Low)]);
        }
    }
    Verdict::Fail(vec![failure])
}

const MAX_SIBLINGS: usize = 5;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::net_testing::{on_certificate, ratings};
    use crate::loopback::CertificateSpec;

    async fn issued_for(name: &str) -> Verdict {
        on_certificate(&CHECK, CertificateSpec::new(&[name])).await
    }

    #[tokio::test]
    async fn another_name_fails_and_a_neighbours_is_low() {
        assert_eq!(ratings(&CHECK, &issued_for("other.test").await), [Severity::Medium]);
        assert_eq!(ratings(&CHECK, &issued_for("*.www.acme.test").await), [Severity::Medium]);
        assert_eq!(ratings(&CHECK, &issued_for("shop.acme.test").await), [Severity::Low]);
    }

    #[tokio::test]
    async fn the_name_or_its_wildcard_passes() {
        assert_eq!(issued_for("WWW.acme.test").await, Verdict::Pass);
        assert_eq!(issued_for("*.acme.test").await, Verdict::Pass);
    }
}
