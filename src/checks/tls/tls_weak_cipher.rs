//! Reports servers that accept a broken cipher suite.

use super::support;
use crate::checks::{Check, CheckFn, TlsSubject, Verdict, Violation};
use crate::model::Severity;
use crate::net::tls::{Choice, Hello, suites};

pub(super) const CHECK: Check = Check {
    id: "tls_weak_cipher",
    title: "A weak TLS cipher suite is accepted",
    severity: Severity::Medium,
    cwe: 327,
    tests: "The server accepts a cipher suite with RC4, DES, 3DES, export-grade keys, no \
        encryption or no authentication, when only such suites are offered.",
    impact: "An attacker on the network path may be able to read or alter a connection that uses \
        the suite.",
    traffic: "One ClientHello is sent, with no key exchange. Two more connections are made if the \
        server disconnects.",
    remedy: "Allow only suites with ECDHE and AES-GCM or ChaCha20-Poly1305.",
    reference: "https://www.rfc-editor.org/rfc/rfc9325#section-4.1",
    intrusive: false,
    run: CheckFn::Tls(|subject| Box::pin(run(subject))),
};

async fn run(subject: &TlsSubject<'_>) -> Verdict {
    let suites: Vec<u16> = suites::weak().collect();
    let violation = |choice: Choice| {
        Violation::from_evidence("suite", choice.suite_name())
            .and("weakness", suites::weakness(choice.suite))
    };
    match support::accepted(
        subject,
        Hello {
            newest: 0x0303,
            suites: &suites,
        },
    )
    .await
    {
        Ok(choice) => Verdict::of(choice.map(violation)),
        Err(error) => error.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_network::{
        ScriptedServer, certificate, findings, on_tls, on_tls_then, scan,
    };
    use crate::loopback::CertificateSpec;
    use crate::net::testing::Bench;

    fn failed(suite: &str, weakness: &str) -> Verdict {
        Verdict::Fail(vec![
            Violation::from_evidence("suite", suite).and("weakness", weakness),
        ])
    }

    /// Builds an SSL 3 ServerHello that chooses `suite`.
    fn server_hello(suite: u8) -> Vec<u8> {
        [
            &[22, 3, 0, 0, 42, 2, 0, 0, 38, 3, 0][..],
            &[0; 33],
            &[0, suite, 0],
        ]
        .concat()
    }

    async fn choosing(suite: u8) -> Verdict {
        let server = ScriptedServer::start("", move |_| server_hello(suite)).await;
        on_tls_then(&CHECK, certificate().tls().unwrap(), Some(server.port)).await
    }

    #[tokio::test]
    async fn a_weak_suite_behind_good_ones_fails() {
        let mut tls = certificate().tls().unwrap();
        tls.set_cipher_list("ECDHE+AESGCM:ECDHE-ECDSA-NULL-SHA:@SECLEVEL=0")
            .unwrap();
        assert_eq!(on_tls(&CHECK, tls).await, failed("0xC006", "no encryption"));
        assert_eq!(choosing(0x05).await, failed("0x0005", "RC4"));
    }

    #[tokio::test]
    async fn a_refusal_or_a_suite_that_was_not_offered_passes() {
        assert_eq!(
            on_tls(&CHECK, certificate().tls().unwrap()).await,
            Verdict::Pass
        );
        assert_eq!(choosing(0x2f).await, Verdict::Pass);
    }

    #[tokio::test]
    async fn a_scan_reports_a_server_too_old_for_any_handshake() {
        let tls = CertificateSpec {
            issuer: None,
            ..certificate()
        }
        .tls()
        .unwrap()
        .build();
        let sized = |bytes: &[u8]| {
            [
                &u32::try_from(bytes.len()).unwrap().to_be_bytes()[1..],
                bytes,
            ]
            .concat()
        };
        let message = [
            &[11][..],
            &sized(&sized(&sized(
                &tls.certificate().unwrap().to_der().unwrap(),
            ))),
        ]
        .concat();
        let flight = [&server_hello(0x05)[..], &[22, 3], &sized(&message)].concat();
        let server = ScriptedServer::start("", move |_| flight.clone()).await;
        let found = scan(
            &Bench::with_records("acme.test A 127.0.0.1", &[server.port]).await,
            &[],
        )
        .await;
        let on_port = findings(&found)
            .into_iter()
            .filter(|finding| finding.asset.socket().is_some());
        let mut checks: Vec<String> = on_port.map(|finding| finding.check).collect();
        checks.sort();
        assert_eq!(
            checks,
            ["tls_legacy_protocol", "tls_self_signed", "tls_weak_cipher"]
        );
    }
}
