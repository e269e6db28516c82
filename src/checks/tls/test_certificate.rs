//! Reports default, development and staging certificates.

use super::support;
use crate::checks::{Check, CheckFn, TlsSubject, Verdict, Violation};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "test_certificate",
    title: "A default or test TLS certificate is in use",
    severity: Severity::Medium,
    cwe: 295,
    tests: "The certificate is not trusted, and its subject or issuer is that of an installer's \
        default, a development tool or a staging CA.",
    impact: "Clients cannot verify the server, so an attacker on the network path can impersonate \
        it. Such a certificate also often marks a service that nobody finished configuring.",
    traffic: "None.",
    remedy: "Install a certificate that was issued for this service. If the service was never \
        meant to be public, close it.",
    reference: "https://cwe.mitre.org/data/definitions/295.html",
    intrusive: false,
    run: CheckFn::Tls(|subject| Box::pin(async { run(subject) })),
};

fn run(subject: &TlsSubject<'_>) -> Verdict {
    let Some(certificate) = &subject.handshake.certificate else {
        return support::no_certificate();
    };
    // Every attribute is followed by a comma, so a marker that ends in one matches only a whole
    // value.
    let names = format!("{}, {},", certificate.subject, certificate.issuer).to_lowercase();
    let placeholder =
        subject.handshake.distrust.is_some() && MARKERS.iter().any(|marker| names.contains(marker));
    if !placeholder {
        return Verdict::Pass;
    }
    Verdict::Fail(vec![
        Violation::from_evidence("subject", &certificate.subject)
            .and("issuer", &certificate.issuer),
    ])
}

/// Lower-case parts of the subjects and issuers of well-known placeholder certificates.
const MARKERS: &[&str] = &[
    "cn=localhost,",
    "cn=localhost.localdomain,",
    "cn=example.com,",
    "cn=www.example.com,",
    "cn=kubernetes ingress controller fake certificate,",
    "cn=traefik default cert,",
    "cn=(staging) ",
    "cn=fake le ",
    "cn=pebble intermediate ca",
    "cn=mkcert ",
    "o=internet widgits pty ltd,",
    "o=default company ltd,",
    "o=someorganization,",
    "o=snake oil",
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_network::{certificate, on_certificate, severities};
    use crate::loopback::CertificateSpec;

    async fn issued_by(issuer: &str) -> Verdict {
        on_certificate(
            &CHECK,
            CertificateSpec {
                issuer: Some(issuer.to_owned()),
                ..certificate()
            },
        )
        .await
    }

    #[tokio::test]
    async fn defaults_and_staging_authorities_fail() {
        for issuer in [
            "localhost",
            "TRAEFIK DEFAULT CERT",
            "(STAGING) Some Intermediate",
        ] {
            assert_eq!(
                severities(&CHECK, &issued_by(issuer).await),
                [Severity::Medium],
                "{issuer}"
            );
        }
    }

    #[tokio::test]
    async fn similar_names_pass() {
        for issuer in ["Acme Staging CA", "localhost.acme.test"] {
            assert_eq!(issued_by(issuer).await, Verdict::Pass, "{issuer}");
        }
    }
}
