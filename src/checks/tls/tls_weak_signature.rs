//! Reports certificates that a CA signed with a broken hash function.

use super::support;
use crate::checks::{Check, CheckFn, TlsSubject, Verdict, Violation};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "tls_weak_signature",
    title: "The TLS certificate is signed with a weak hash algorithm",
    severity: Severity::Medium,
    cwe: 328,
    tests: "A CA signed the certificate with SHA-1, MD5, MD4 or MD2. Self-signed certificates are \
        not checked, because nothing relies on their signature.",
    impact: "Hash collisions can let an attacker forge a certificate from the same CA, so current \
        clients reject such signatures.",
    traffic: "None.",
    remedy: "Have the certificate issued again with SHA-256 or better.",
    reference: "https://cwe.mitre.org/data/definitions/328.html",
    intrusive: false,
    run: CheckFn::Tls(|subject| Box::pin(async { run(subject) })),
};

fn run(subject: &TlsSubject<'_>) -> Verdict {
    let Some(certificate) = &subject.handshake.certificate else {
        return support::no_certificate();
    };
    if certificate.self_signed {
        return Verdict::DoesNotApply;
    }
    let signature = certificate.signature.to_lowercase();
    if ["sha1", "md5", "md4", "md2"]
        .iter()
        .any(|hash| signature.contains(hash))
    {
        return Verdict::Fail(vec![Violation::from_evidence(
            "signature",
            &certificate.signature,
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
    async fn only_a_sha1_signature_by_a_ca_fails() {
        let old = CertificateSpec {
            sha1: true,
            ..certificate()
        };
        assert_eq!(
            severities(&CHECK, &on_certificate(&CHECK, old.clone()).await),
            [Severity::Medium]
        );
        assert_eq!(
            on_certificate(
                &CHECK,
                CertificateSpec {
                    issuer: None,
                    ..old
                }
            )
            .await,
            Verdict::DoesNotApply
        );
        assert_eq!(on_certificate(&CHECK, certificate()).await, Verdict::Pass);
    }
}
