//! Reports servers that accept SSL 3, TLS 1.0 or TLS 1.1.

use super::support;
use crate::checks::{Check, CheckFn, TlsSubject, Verdict, Violation};
use crate::model::Severity;
use crate::net::tls::{Hello, suites};

pub(super) const CHECK: Check = Check {
    id: "tls_legacy_protocol",
    title: "TLS 1.1 or older is accepted",
    severity: Severity::Medium,
    cwe: 327,
    tests: "The server chose TLS 1.0 or 1.1, or accepts SSL 3, TLS 1.0 or TLS 1.1 when nothing \
        newer is offered.",
    impact: "These versions rely on broken hashes and cipher modes, which help an attacker on the \
        network path to downgrade or decrypt a connection.",
    traffic: "One ClientHello is sent, with no key exchange, unless the server already chose an \
        old version. Two more connections are made if the server disconnects.",
    remedy: "Allow only TLS 1.2 and 1.3.",
    reference: "https://www.rfc-editor.org/rfc/rfc8996",
    intrusive: false,
    run: CheckFn::Tls(|subject| Box::pin(run(subject))),
};

async fn run(subject: &TlsSubject<'_>) -> Verdict {
    let newest = subject.handshake.version.as_str();
    let violation = |accepted| Violation::from_evidence("accepted", accepted).and("newest", newest);
    if ["SSLv3", "TLSv1", "TLSv1.1"].contains(&newest) {
        return Verdict::Fail(vec![violation(newest)]);
    }
    let suites: Vec<u16> = suites::old().collect();
    match support::accepted(
        subject,
        Hello {
            newest: 0x0302,
            suites: &suites,
        },
    )
    .await
    {
        Ok(choice) => Verdict::of(choice.map(|choice| violation(choice.version_name()))),
        Err(error) => error.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_network::{ScriptedServer, certificate, on_tls, on_tls_then};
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
        let failed = |old, newest| {
            Verdict::Fail(vec![
                Violation::from_evidence("accepted", old).and("newest", newest),
            ])
        };
        assert_eq!(
            speaking(SslVersion::TLS1, SslVersion::TLS1).await,
            failed("TLSv1", "TLSv1")
        );
        assert_eq!(
            speaking(SslVersion::TLS1, SslVersion::TLS1_3).await,
            failed("TLSv1.1", "TLSv1.3")
        );
    }

    #[tokio::test]
    async fn a_modern_server_passes() {
        assert_eq!(
            speaking(SslVersion::TLS1_2, SslVersion::TLS1_3).await,
            Verdict::Pass
        );
        assert_eq!(
            speaking(SslVersion::TLS1_3, SslVersion::TLS1_3).await,
            Verdict::Pass
        );
    }

    #[tokio::test]
    async fn a_server_that_enables_old_versions_but_cannot_complete_them_passes() {
        let mut tls = certificate().tls().unwrap();
        tls.set_min_proto_version(Some(SslVersion::TLS1)).unwrap();
        assert_eq!(on_tls(&CHECK, tls).await, Verdict::Pass);
    }

    #[tokio::test]
    async fn a_server_that_always_disconnects_is_inconclusive() {
        let server = ScriptedServer::start("", |_| Vec::new()).await;
        let verdict = on_tls_then(&CHECK, certificate().tls().unwrap(), Some(server.port)).await;
        assert!(matches!(verdict, Verdict::CouldNotTell(_)));
    }
}
