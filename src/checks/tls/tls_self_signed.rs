//! Reports self-signed certificates that are not trusted.

use super::support;
use crate::checks::{Check, CheckFn, TlsSubject, Verdict, Violation};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "tls_self_signed",
    title: "The TLS certificate is self-signed",
    severity: Severity::Medium,
    cwe: 295,
    tests: "The certificate is its own issuer, and it is not among the trusted roots.",
    impact: "Unless a client has pinned the certificate, an attacker on the network path can \
        present another one and read the traffic.",
    traffic: "None.",
    remedy: "Serve a certificate from a CA that your clients trust.",
    reference: "https://cheatsheetseries.owasp.org/cheatsheets/Transport_Layer_Security_Cheat_Sheet.html",
    intrusive: false,
    run: CheckFn::Tls(|subject| Box::pin(async { run(subject) })),
};

fn run(subject: &TlsSubject<'_>) -> Verdict {
    let Some(certificate) = &subject.handshake.certificate else {
        return support::no_certificate();
    };
    if certificate.self_signed && subject.handshake.distrust.is_some() {
        return Verdict::Fail(vec![Violation::from_evidence(
            "subject",
            &certificate.subject,
        )]);
    }
    Verdict::Pass
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_network::{certificate, on_certificate, severities};
    use crate::loopback::CertificateSpec;

    #[tokio::test]
    async fn only_a_certificate_that_is_its_own_issuer_fails() {
        let own = on_certificate(
            &CHECK,
            CertificateSpec {
                issuer: None,
                ..certificate()
            },
        )
        .await;
        assert_eq!(severities(&CHECK, &own), [Severity::Medium]);
        assert_eq!(on_certificate(&CHECK, certificate()).await, Verdict::Pass);
    }
}
