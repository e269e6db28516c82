//! Reports certificates whose public key is too short.

use super::support;
use crate::checks::{Check, CheckFn, TlsSubject, Verdict, Violation};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "tls_weak_key",
    title: "The TLS certificate has a weak key",
    severity: Severity::Medium,
    cwe: 326,
    tests: "The key is an RSA or DSA key of under 2,048 bits, or an elliptic-curve key of under \
        224 bits.",
    impact: "An attacker who breaks the key can impersonate the server.",
    traffic: "None.",
    remedy: "Issue a new certificate with a P-256 key, or an RSA key of at least 2,048 bits.",
    reference: "https://www.rfc-editor.org/rfc/rfc9325#section-4.5",
    intrusive: false,
    run: CheckFn::Tls(|subject| Box::pin(async { run(subject) })),
};

fn run(subject: &TlsSubject<'_>) -> Verdict {
    let Some(certificate) = &subject.handshake.certificate else {
        return support::no_certificate();
    };
    let Some(kind) = certificate.key_kind.as_deref() else {
        return Verdict::DoesNotApply;
    };
    // Some key generators produce a modulus that is one bit shorter than requested.
    let min_bits = if kind == "EC" { 224 } else { 2047 };
    if certificate.key_bits >= min_bits {
        return Verdict::Pass;
    }
    Verdict::Fail(vec![
        Violation::from_evidence("key", kind).and("bits", certificate.key_bits),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_network::{certificate, on_certificate, severities};
    use crate::loopback::CertificateSpec;

    #[tokio::test]
    async fn the_minimum_length_depends_on_the_key_type() {
        let with = |rsa_bits| {
            on_certificate(
                &CHECK,
                CertificateSpec {
                    rsa_bits,
                    ..certificate()
                },
            )
        };
        assert_eq!(
            severities(&CHECK, &with(Some(1024)).await),
            [Severity::Medium]
        );
        assert_eq!(with(Some(2048)).await, Verdict::Pass);
        assert_eq!(with(None).await, Verdict::Pass);
    }
}
