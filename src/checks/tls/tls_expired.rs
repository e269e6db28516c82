use jiff::Timestamp;

use crate::checks::{Check, Failure, Run, TlsSubject, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "tls_expired",
    title: "The certificate has expired",
    severity: Severity::High,
    cwe: 298,
    tests: "The certificate's last day has passed.",
    traffic: "None.",
    remedy: "Renew the certificate, and automate its renewal.",
    intrusive: false,
    run: Run::Tls(|subject| Box::pin(async { run(subject) })),
};

fn run(subject: &TlsSubject<'_>) -> Verdict {
    match subject.handshake.certificate.as_ref().and_then(|certificate| certificate.not_after) {
        Some(end) => Verdict::of((end < Timestamp::now()).then(|| Failure::shown_by("not_after", end))),
        None => Verdict::unsure("the certificate's dates could not be read"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::net_testing::{certificate, on_certificate, ratings};
    use crate::loopback::CertificateSpec;

    #[tokio::test]
    async fn only_a_certificate_past_its_end_fails() {
        let expired = on_certificate(&CHECK, CertificateSpec { days_left: -1, ..certificate() }).await;
        assert_eq!(ratings(&CHECK, &expired), [Severity::High]);
        assert_eq!(on_certificate(&CHECK, CertificateSpec { days_left: 1, ..certificate() }).await, Verdict::Pass);
    }
}
