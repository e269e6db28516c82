use super::support;
use crate::checks::{Check, Failure, Run, TlsSubject, Verdict};
use crate::model::Severity;
use crate::net::tls::{Hello, suites};

pub(super) const CHECK: Check = Check {
    id: "tls_legacy_protocol",
    title: "TLS 1.1 or older is accepted",
    severity: Severity::Medium,
    cwe: 327,
    tests: "The server chose TLS 1.0 or 1.1, or takes SSL 3, TLS 1.0 or TLS 1.1 when nothing newer is offered.",
    traffic: "One hello, with no key exchange, unless the server already chose an old version. Two more connections if it hangs up.",
    remedy: "Allow only TLS 1.2 and 1.3.",
    intrusive: false,
    run: Run::Tls(|subject| Box::pin(run(subject))),
};

async fn run(subject: &TlsSubject<'_>) -> Verdict {
    let newest = subject.handshake.version.as_str();
    let failure = |accepted| Failure::shown_by("accepted", accepted).and("newest", newest);
    if ["SSLv3", "TLSv1", "TLSv1.1"].contains(&newest) {
        return Verdict::Fail(vec![failure(newest)]);
    }
    let suites: Vec<u16> = suites::old().collect();
    match support::accepted(subject, Hello { newest: 0x0302, suites: &suites }).await {
        Ok(choice) => Verdict::of(choice.map(|choice| failure(choice.version_name()))),
        Err(error) => error.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::net_testing::{Script, certificate, on_tls, on_tls_then};
    use crate::net::tls::SslVersion;

    async fn speaking(oldest: SslVersion, newest: SslVersion) -> Verdict {
        let mut tls = certificate().tls().unwrap();
        tls.set_security_level(0);
        tls.set_min_proto_version(Some(oldest)).unwrap();
        tls.set_max_proto_version(Some(newest)).unwrap();
        on_tls(&CHECK, tls).await
    }

    #[tokio::test]
    async fn an_old_version_fails_whether_chosen_or_only_accepted() {
        let failed = |old, newest| Verdict::Fail(vec![Failure::shown_by("accepted", old).and("newest", newest)]);
        assert_eq!(speaking(SslVersion::TLS1, SslVersion::TLS1).await, failed("TLSv1", "TLSv1"));
        assert_eq!(speaking(SslVersion::TLS1, SslVersion::TLS1_3).await, failed("TLSv1.1", "TLSv1.3"));
    }

    #[tokio::test]
    async fn a_modern_server_passes() {
        assert_eq!(speaking(SslVersion::TLS1_2, SslVersion::TLS1_3).await, Verdict::Pass);
        assert_eq!(speaking(SslVersion::TLS1_3, SslVersion::TLS1_3).await, Verdict::Pass);
    }

    #[tokio::test]
    async fn so_does_one_that_lists_old_versions_but_cannot_complete_them() {
        let mut tls = certificate().tls().unwrap();
        tls.set_min_proto_version(Some(SslVersion::TLS1)).unwrap();
        assert_eq!(on_tls(&CHECK, tls).await, Verdict::Pass);
    }

    #[tokio::test]
    async fn a_server_that_hangs_up_on_everything_tells_nothing() {
        let server = Script::start("", |_| Vec::new()).await;
        let verdict = on_tls_then(&CHECK, certificate().tls().unwrap(), Some(server.port)).await;
        assert!(matches!(verdict, Verdict::CouldNotTell(_)));
    }
}
