use super::support;
use crate::checks::{Check, Failure, Run, TlsSubject, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "test_certificate",
    title: "A placeholder or test certificate is served",
    severity: Severity::Medium,
    cwe: 295,
    tests: "The certificate is not trusted, and its subject or issuer is that of an installer's default, a development tool or a staging authority.",
    traffic: "None.",
    remedy: "Install a certificate that was issued for this service. If the service was never meant to be public, close it.",
    intrusive: false,
    run: Run::Tls(|subject| Box::pin(async { run(subject) })),
};

fn run(subject: &TlsSubject<'_>) -> Verdict {
    let Some(certificate) = &subject.handshake.certificate else { return support::no_certificate() };
    // With a comma after each part, a mark that ends in one fits only a whole value.
    let parties = format!("{}, {},", certificate.subject, certificate.issuer).to_lowercase();
    let placeholder = subject.handshake.distrust.is_some() && MARKS.iter().any(|mark| parties.contains(mark));
    Verdict::of(
        placeholder.then(|| Failure::shown_by("subject", &certificate.subject).and("issuer", &certificate.issuer)),
    )
}

const MARKS: &[&str] = &[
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
    use crate::checks::net_testing::{certificate, on_certificate, ratings};
    use crate::loopback::CertificateSpec;

    async fn issued_by(issuer: &str) -> Verdict {
        on_certificate(&CHECK, CertificateSpec { issuer: Some(issuer.to_owned()), ..certificate() }).await
    }

    #[tokio::test]
    async fn defaults_and_staging_authorities_fail() {
        for issuer in ["localhost", "TRAEFIK DEFAULT CERT", "(STAGING) Some Intermediate"] {
            assert_eq!(ratings(&CHECK, &issued_by(issuer).await), [Severity::Medium], "{issuer}");
        }
    }

    #[tokio::test]
    async fn names_that_only_look_so_pass() {
        for issuer in ["Acme Staging CA", "localhost.acme.test"] {
            assert_eq!(issued_by(issuer).await, Verdict::Pass, "{issuer}");
        }
    }
}
