use super::support;
use crate::checks::{Check, Failure, Run, TlsSubject, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "tls_self_signed",
    title: "The certificate is self-signed",
    severity: Severity::Medium,
    cwe: 295,
    tests: "The certificate's subject is its issuer, and it is not among the trust roots.",
    traffic: "None.",
    remedy: "Serve a certificate from an authority that your clients trust.",
    intrusive: false,
    run: Run::Tls(|subject| Box::pin(async { run(subject) })),
};

fn run(subject: &TlsSubject<'_>) -> Verdict {
    let Some(certificate) = &subject.handshake.certificate else { return support::no_certificate() };
    let untrusted = certificate.self_signed && subject.handshake.distrust.is_some();
    Verdict::of(untrusted.then(|| Failure::shown_by("subject", &certificate.subject)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::net_testing::{certificate, on_certificate, ratings};
    use crate::loopback::CertificateSpec;

    #[tokio::test]
    async fn only_a_certificate_that_is_its_own_issuer_fails() {
        let own = on_certificate(&CHECK, CertificateSpec { issuer: None, ..certificate() }).await;
        assert_eq!(ratings(&CHECK, &own), [Severity::Medium]);
        assert_eq!(on_certificate(&CHECK, certificate()).await, Verdict::Pass);
    }
}
