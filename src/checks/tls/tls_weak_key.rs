use super::support;
use crate::checks::{Check, Failure, Run, TlsSubject, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "tls_weak_key",
    title: "The certificate's key is too short",
    severity: Severity::Medium,
    cwe: 326,
    tests: "The key is RSA or DSA of under 2,048 bits, or on a curve of under 224.",
    traffic: "None.",
    remedy: "Issue a new certificate with a P-256 key, or an RSA key of at least 2,048 bits.",
    intrusive: false,
    run: Run::Tls(|subject| Box::pin(async { run(subject) })),
};

fn run(subject: &TlsSubject<'_>) -> Verdict {
    let Some(certificate) = &subject.handshake.certificate else { return support::no_certificate() };
    let Some(kind) = certificate.key_kind.as_deref() else { return Verdict::DoesNotApply };
    // Some generators make a modulus that is a bit short of what was asked for.
    let least = if kind == "EC" { 224 } else { 2047 };
    Verdict::of(
        (certificate.key_bits < least).then(|| Failure::shown_by("key", kind).and("bits", certificate.key_bits)),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::net_testing::{certificate, on_certificate, ratings};
    use crate::loopback::CertificateSpec;

    #[tokio::test]
    async fn a_length_is_judged_by_the_kind_of_key() {
        let with = |rsa_bits| on_certificate(&CHECK, CertificateSpec { rsa_bits, ..certificate() });
        assert_eq!(ratings(&CHECK, &with(Some(1024)).await), [Severity::Medium]);
        assert_eq!(with(Some(2048)).await, Verdict::Pass);
        assert_eq!(with(None).await, Verdict::Pass);
    }
}
