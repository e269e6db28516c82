use jiff::{SignedDuration, Timestamp};

use super::support;
use crate::checks::{Check, Failure, Run, TlsSubject, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "tls_expiring_soon",
    title: "The certificate expires soon",
    severity: Severity::Low,
    cwe: 298,
    tests: "The certificate ends within `expiry_days`. One issued for under 60 days is renewed late by design, so it must also be in the last quarter of its life.",
    traffic: "None.",
    remedy: "Renew the certificate, and automate its renewal.",
    intrusive: false,
    run: Run::Tls(|subject| Box::pin(async { run(subject) })),
};

fn run(subject: &TlsSubject<'_>) -> Verdict {
    let Some(certificate) = &subject.handshake.certificate else { return support::no_certificate() };
    let (Some(start), Some(end)) = (certificate.not_before, certificate.not_after) else {
        return Verdict::unsure("the certificate's dates could not be read");
    };
    let (life, left) = (end.duration_since(start), end.duration_since(Timestamp::now()));
    if left.is_negative() {
        return Verdict::DoesNotApply;
    }
    let notice = SignedDuration::from_hours(24 * i64::from(subject.gate.policy().settings.expiry_days));
    let soon = left < notice && (life >= SHORT_LIFE || left < life / 4);
    Verdict::of(soon.then(|| Failure::shown_by("not_after", end)))
}

const SHORT_LIFE: SignedDuration = SignedDuration::from_hours(24 * 60);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::net_testing::{certificate, on_certificate, ratings};
    use crate::loopback::CertificateSpec;

    async fn with(days_left: i64, days_valid: i64) -> Verdict {
        on_certificate(&CHECK, CertificateSpec { days_left, days_valid, ..certificate() }).await
    }

    #[tokio::test]
    async fn the_last_days_fail() {
        assert_eq!(ratings(&CHECK, &with(29, 90).await), [Severity::Low]);
        assert_eq!(ratings(&CHECK, &with(1, 6).await), [Severity::Low]);
    }

    #[tokio::test]
    async fn fresh_short_lived_and_expired_ones_do_not() {
        assert_eq!(with(31, 90).await, Verdict::Pass);
        assert_eq!(with(4, 6).await, Verdict::Pass);
        assert_eq!(with(-1, 90).await, Verdict::DoesNotApply);
    }
}
