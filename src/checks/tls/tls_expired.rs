//! Reports expired certificates.

use jiff::Timestamp;

use crate::checks::{Check, CheckFn, TlsSubject, Verdict, Violation};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "tls_expired",
    title: "The TLS certificate has expired",
    severity: Severity::High,
    cwe: 298,
    tests: "The certificate's `notAfter` date has passed.",
    impact: "Clients refuse to connect, or users learn to click through the warning that would \
        also reveal an attacker's certificate.",
    traffic: "None.",
    remedy: "Renew the certificate, and automate its renewal.",
    reference: "https://www.rfc-editor.org/rfc/rfc5280#section-4.1.2.5",
    intrusive: false,
    run: CheckFn::Tls(|subject| Box::pin(async { run(subject) })),
};

fn run(subject: &TlsSubject<'_>) -> Verdict {
    match subject
        .handshake
        .certificate
        .as_ref()
        .and_then(|certificate| certificate.not_after)
    {
        Some(end) if end < Timestamp::now() => {
            Verdict::Fail(vec![Violation::from_evidence("not_after", end)])
        }
        Some(_) => Verdict::Pass,
        None => Verdict::could_not_tell("the certificate's dates could not be read"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_network::{certificate, on_certificate, severities};
    use crate::loopback::CertificateSpec;

    #[tokio::test]
    async fn only_a_certificate_past_its_end_fails() {
        let expired = on_certificate(
            &CHECK,
            CertificateSpec {
                days_left: -1,
                ..certificate()
            },
        )
        .await;
        assert_eq!(severities(&CHECK, &expired), [Severity::High]);
        assert_eq!(
            on_certificate(
                &CHECK,
                CertificateSpec {
                    days_left: 1,
                    ..certificate()
                }
            )
            .await,
            Verdict::Pass
        );
    }
}
