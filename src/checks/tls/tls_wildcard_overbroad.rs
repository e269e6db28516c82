use super::support;
use crate::checks::{Check, Failure, Run, TlsSubject, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "tls_wildcard_overbroad",
    title: "One wildcard certificate covers very many names",
    severity: Severity::Low,
    cwe: 653,
    tests: "The certificate has a wildcard and more than 20 names. A provider's shared certificate is not judged.",
    traffic: "None.",
    remedy: "Issue a certificate for each service, so that one stolen key cannot stand in for them all.",
    intrusive: false,
    run: Run::Tls(|subject| Box::pin(async { run(subject) })),
};

fn run(subject: &TlsSubject<'_>) -> Verdict {
    let Some(certificate) = &subject.handshake.certificate else { return support::no_certificate() };
    if subject.gate.policy().rules.is_providers(subject.target.route()) {
        return Verdict::DoesNotApply;
    }
    let wildcards: Vec<&String> = certificate.names.iter().filter(|name| name.starts_with("*.")).collect();
    let broad = !wildcards.is_empty() && certificate.names.len() > MOST_NAMES;
    Verdict::of(broad.then(|| Failure::shown_by("wildcards", wildcards).and("names", certificate.names.len())))
}

const MOST_NAMES: usize = 20;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::net_testing::{certificate, on_certificate, ratings};
    use crate::loopback::CertificateSpec;

    async fn with(first: &str, count: usize) -> Verdict {
        let names = [first.to_owned()].into_iter().chain((1..count).map(|n| format!("n{n}.acme.test"))).collect();
        on_certificate(&CHECK, CertificateSpec { names, ..certificate() }).await
    }

    #[tokio::test]
    async fn it_takes_both_a_wildcard_and_many_names() {
        assert_eq!(ratings(&CHECK, &with("*.acme.test", 21).await), [Severity::Low]);
        assert_eq!(with("*.acme.test", 20).await, Verdict::Pass);
        assert_eq!(with("acme.test", 40).await, Verdict::Pass);
    }
}
