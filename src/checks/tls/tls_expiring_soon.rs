use jiff::{SignedDuration, Timestamp};

use super::support;
use crate::checks::{Check, Failure, Run, TlsSubject, Verdict, earlier};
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
    // Only a new certificate mends it, and neither the end of the old one nor a shorter notice.
    let unrenewed = subject.earlier.iter().filter(|finding| earlier::text(finding, "not_after") == end.to_string());
    if left.is_negative() {
        return Verdict::DoesNotApply.leaving_open(unrenewed);
    }
    let notice = SignedDuration::from_hours(24 * i64::from(subject.gate.policy().settings.expiry_days));
    let soon = left < notice && (life >= SHORT_LIFE || left < life / 4);
    Verdict::of(soon.then(|| Failure::shown_by("not_after", end))).leaving_open(unrenewed)
}

const SHORT_LIFE: SignedDuration = SignedDuration::from_hours(24 * 60);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::net_testing::{certificate, on_certificate, on_tls_after, ratings};
    use crate::checks::testing_site::{finding_of, left_open};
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

    #[tokio::test]
    async fn only_a_renewal_fixes_it() {
        let spec = |days_left| CertificateSpec { days_left, days_valid: 90, ..certificate() };
        let ending = |end: Option<Timestamp>| vec![finding_of(&CHECK, Failure::shown_by("not_after", end))];
        for days_left in [-1, 40] {
            let same = on_tls_after(&CHECK, spec(days_left).tls().unwrap(), None, |seen| {
                ending(seen.certificate.as_ref().unwrap().not_after)
            });
            assert_eq!(left_open(&same.await), [""]);
        }
        let renewed = on_tls_after(&CHECK, spec(80).tls().unwrap(), None, |_| ending(Some(Timestamp::now())));
        assert_eq!(renewed.await, Verdict::Pass);
    }
}
