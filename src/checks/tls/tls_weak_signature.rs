use super::support;
use crate::checks::{Check, Failure, Run, TlsSubject, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "tls_weak_signature",
    title: "The certificate is signed with a broken hash",
    severity: Severity::Medium,
    cwe: 328,
    tests: "An authority signed the certificate with SHA-1, MD5, MD4 or MD2. Nothing rests on a self-signed certificate's signature, so that is not judged.",
    traffic: "None.",
    remedy: "Have the certificate issued again with SHA-256 or better.",
    intrusive: false,
    run: Run::Tls(|subject| Box::pin(async { run(subject) })),
};

fn run(subject: &TlsSubject<'_>) -> Verdict {
    let Some(certificate) = &subject.handshake.certificate else { return support::no_certificate() };
    if certificate.self_signed {
        return Verdict::DoesNotApply;
    }
    let signature = certificate.signature.to_lowercase();
    let broken = ["sha1", "md5", "md4", "md2"].iter().any(|hash| signature.contains(hash));
    Verdict::of(broken.then(|| Failure::shown_by("signature", &certificate.signature)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::net_testing::{certificate, on_certificate, ratings};
    use crate::loopback::CertificateSpec;

    #[tokio::test]
    async fn only_an_authoritys_sha1_fails() {
        let old = CertificateSpec { sha1: true, ..certificate() };
        assert_eq!(ratings(&CHECK, &on_certificate(&CHECK, old.clone()).await), [Severity::Medium]);
        assert_eq!(on_certificate(&CHECK, CertificateSpec { issuer: None, ..old }).await, Verdict::DoesNotApply);
        assert_eq!(on_certificate(&CHECK, certificate()).await, Verdict::Pass);
    }
}
