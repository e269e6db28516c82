//! Reports certificates that are not valid for the site's host name.

use crate::checks::{Check, CheckFn, TlsSubject, Verdict, Violation};
use crate::model::{DomainName, Severity};

pub(super) const CHECK: Check = Check {
    id: "tls_hostname_mismatch",
    title: "The TLS certificate does not match the host name",
    severity: Severity::Medium,
    cwe: 297,
    tests: "A site's certificate does not cover the requested host name. The severity is low if it \
        covers another in-scope name on the same address. IP addresses and services other than web \
        sites are not checked.",
    impact: "Clients cannot tell this server from an impostor, so those that connect anyway can be \
        intercepted.",
    traffic: "After a mismatch, up to five names from the certificate are looked up in DNS.",
    remedy: "Add the name to the certificate, or remove its DNS record if nothing is served under \
        it.",
    reference: "https://www.rfc-editor.org/rfc/rfc9525",
    intrusive: false,
    run: CheckFn::Tls(|subject| Box::pin(run(subject))),
};

async fn run(subject: &TlsSubject<'_>) -> Verdict {
    let handshake = subject.handshake;
    let (Some(name), false) = (subject.host.name(), handshake.incidental) else {
        return Verdict::DoesNotApply;
    };
    let Some(certificate) = &handshake.certificate else {
        return super::support::no_certificate();
    };
    if certificate.covers(name) {
        return Verdict::Pass;
    }
    let violation = Violation::from_evidence("names", &certificate.names);
    let policy = subject.gate.policy();
    let listed = certificate
        .names
        .iter()
        .cloned()
        .filter_map(DomainName::from_ascii);
    let siblings: Vec<DomainName> = listed
        .filter(|name| policy.rules.admits(name))
        .take(MAX_SIBLINGS)
        .collect();
    for sibling in siblings {
        if subject
            .gate
            .resolve(&sibling)
            .await
            .addresses()
            .any(|address| address == subject.target.address())
        {
            return Verdict::Fail(vec![
                violation
                    .and("valid_for", sibling)
                    .with_severity(Severity::Low),
            ]);
        }
    }
    Verdict::Fail(vec![violation])
}

const MAX_SIBLINGS: usize = 5;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_network::{on_certificate, severities};
    use crate::loopback::CertificateSpec;

    async fn issued_for(name: &str) -> Verdict {
        on_certificate(&CHECK, CertificateSpec::new(&[name])).await
    }

    #[tokio::test]
    async fn another_name_fails_and_one_on_the_same_address_is_low() {
        assert_eq!(
            severities(&CHECK, &issued_for("other.test").await),
            [Severity::Medium]
        );
        assert_eq!(
            severities(&CHECK, &issued_for("*.www.acme.test").await),
            [Severity::Medium]
        );
        assert_eq!(
            severities(&CHECK, &issued_for("shop.acme.test").await),
            [Severity::Low]
        );
    }

    #[tokio::test]
    async fn the_name_or_its_wildcard_passes() {
        assert_eq!(issued_for("WWW.acme.test").await, Verdict::Pass);
        assert_eq!(issued_for("*.acme.test").await, Verdict::Pass);
    }
}
