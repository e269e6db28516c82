//! Reports certificates that are close to their expiry date.

use jiff::{SignedDuration, Timestamp};

use super::support;
use crate::checks::{Check, CheckFn, TlsSubject, Verdict, Violation, previous};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "tls_expiring_soon",
    title: "The TLS certificate expires soon",
    severity: Severity::Low,
    cwe: 298,
    tests: "The certificate expires within `expiry_days`. A certificate issued for under 60 days \
        is renewed late by design, so it must also be in the last quarter of its lifetime.",
    impact: "Once it expires, clients will refuse to connect, or users will click through a \
        warning that an attacker could hide behind.",
    traffic: "None.",
    remedy: "Renew the certificate, and automate its renewal.",
    reference: "https://www.rfc-editor.org/rfc/rfc5280#section-4.1.2.5",
    intrusive: false,
    run: CheckFn::Tls(|subject| Box::pin(async { run(subject) })),
};

fn run(subject: &TlsSubject<'_>) -> Verdict {
    let Some(certificate) = &subject.handshake.certificate else {
        return support::no_certificate();
    };
    let (Some(start), Some(end)) = (certificate.not_before, certificate.not_after) else {
        return Verdict::could_not_tell("the certificate's dates could not be read");
    };
    let (lifetime, left) = (
        end.duration_since(start),
        end.duration_since(Timestamp::now()),
    );
    // Only a new certificate fixes the finding. The old one expiring does not, and nor does a lower
    // `expiry_days`.
    let unrenewed = subject
        .earlier
        .iter()
        .filter(|finding| previous::evidence_text(finding, "not_after") == end.to_string());
    if left.is_negative() {
        return Verdict::DoesNotApply.leaving_open(unrenewed);
    }
    let warning_period =
        SignedDuration::from_hours(24 * i64::from(subject.gate.policy().settings.expiry_days));
    let soon = left < warning_period && (lifetime >= SHORT_LIFETIME || left < lifetime / 4);
    Verdict::of(soon.then(|| Violation::from_evidence("not_after", end))).leaving_open(unrenewed)
}

const SHORT_LIFETIME: SignedDuration = SignedDuration::from_hours(24 * 60);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_network::{certificate, on_certificate, on_tls_after, severities};
    use crate::checks::test_site::{finding_of, left_open};
    use crate::loopback::CertificateSpec;

    async fn with(days_left: i64, days_valid: i64) -> Verdict {
        on_certificate(
            &CHECK,
            CertificateSpec {
                days_left,
                days_valid,
                ..certificate()
            },
        )
        .await
    }

    #[tokio::test]
    async fn a_certificate_in_its_last_days_fails() {
        assert_eq!(severities(&CHECK, &with(29, 90).await), [Severity::Low]);
        assert_eq!(severities(&CHECK, &with(1, 6).await), [Severity::Low]);
    }

    #[tokio::test]
    async fn fresh_short_lived_and_expired_certificates_are_not_reported() {
        assert_eq!(with(31, 90).await, Verdict::Pass);
        assert_eq!(with(4, 6).await, Verdict::Pass);
        assert_eq!(with(-1, 90).await, Verdict::DoesNotApply);
    }

    #[tokio::test]
    async fn only_a_renewal_fixes_it() {
        let spec = |days_left| CertificateSpec {
            days_left,
            days_valid: 90,
            ..certificate()
        };
        let ending = |end: Option<Timestamp>| {
            vec![finding_of(
                &CHECK,
                Violation::from_evidence("not_after", end),
            )]
        };
        for days_left in [-1, 40] {
            let same = on_tls_after(&CHECK, spec(days_left).tls().unwrap(), None, |seen| {
                ending(seen.certificate.as_ref().unwrap().not_after)
            });
            assert_eq!(left_open(&same.await), [""]);
        }
        let renewed = on_tls_after(&CHECK, spec(80).tls().unwrap(), None, |_| {
            ending(Some(Timestamp::now()))
        });
        assert_eq!(renewed.await, Verdict::Pass);
    }
}
