//! Reports wildcard certificates that are shared by many names.

use super::support;
use crate::checks::{Check, CheckFn, TlsSubject, Verdict, Violation};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "tls_wildcard_overbroad",
    title: "A wildcard TLS certificate covers too many names",
    severity: Severity::Low,
    cwe: 653,
    tests: "The certificate has a wildcard and more than 20 names. A hosting provider's shared \
        certificate is not checked.",
    impact: "An attacker who steals the key from any one server can impersonate every name that \
        the certificate covers.",
    traffic: "None.",
    remedy: "Issue a certificate for each service, so that one stolen key does not compromise them \
        all.",
    reference: "https://cheatsheetseries.owasp.org/cheatsheets/Transport_Layer_Security_Cheat_Sheet.html",
    intrusive: false,
    run: CheckFn::Tls(|subject| Box::pin(async { run(subject) })),
};

fn run(subject: &TlsSubject<'_>) -> Verdict {
    let Some(certificate) = &subject.handshake.certificate else {
        return support::no_certificate();
    };
    if subject
        .gate
        .policy()
        .rules
        .is_third_party_hosted(subject.target.route())
    {
        return Verdict::DoesNotApply;
    }
    let wildcards: Vec<&String> = certificate
        .names
        .iter()
        .filter(|name| name.starts_with("*."))
        .collect();
    if wildcards.is_empty() || certificate.names.len() <= MAX_NAMES {
        return Verdict::Pass;
    }
    Verdict::Fail(vec![
        Violation::from_evidence("wildcards", wildcards).and("names", certificate.names.len()),
    ])
}

const MAX_NAMES: usize = 20;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_network::{certificate, on_certificate, severities};
    use crate::loopback::CertificateSpec;

    async fn with(first: &str, count: usize) -> Verdict {
        let names = [first.to_owned()]
            .into_iter()
            .chain((1..count).map(|n| format!("n{n}.acme.test")))
            .collect();
        on_certificate(
            &CHECK,
            CertificateSpec {
                names,
                ..certificate()
            },
        )
        .await
    }

    #[tokio::test]
    async fn it_takes_both_a_wildcard_and_many_names() {
        assert_eq!(
            severities(&CHECK, &with("*.acme.test", 21).await),
            [Severity::Low]
        );
        assert_eq!(with("*.acme.test", 20).await, Verdict::Pass);
        assert_eq!(with("acme.test", 40).await, Verdict::Pass);
    }
}
