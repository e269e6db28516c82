//! Reports Cassandra and other CQL servers that require no authentication.

use super::port;
use crate::checks::{Check, CheckFn, ServiceSubject, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "cassandra_no_auth",
    title: "Cassandra accepts connections without authentication",
    severity: Severity::Critical,
    cwe: 306,
    tests: "A CQL server responds to STARTUP with READY instead of AUTHENTICATE.",
    impact: "Anyone who reaches the port can usually read, change or drop every table.",
    traffic: "One connection sends a STARTUP message. No query is sent.",
    remedy: "Set `authenticator` to `PasswordAuthenticator`, and bind the server to a private \
        network.",
    reference: "https://cwe.mitre.org/data/definitions/306.html",
    intrusive: false,
    run: CheckFn::Service(|subject| {
        Box::pin(async { run(subject).await.unwrap_or_else(|verdict| verdict) })
    }),
};

async fn run(subject: &ServiceSubject<'_>) -> Result<Verdict, Verdict> {
    let operation = |response: &[u8]| {
        response
            .first_chunk::<9>()
            .map(|header| (header[0], header[4]))
    };
    Ok(
        match port::connect(subject, "cql")
            .await?
            .request(STARTUP, operation)
            .await?
        {
            (RESPONSE, READY) => port::no_auth("STARTUP", "READY"),
            (RESPONSE, AUTHENTICATE) => Verdict::Pass,
            _ => port::unexpected_response(),
        },
    )
}

const STARTUP: &[u8] = b"\x04\0\0\0\x01\0\0\0\x16\0\x01\0\x0bCQL_VERSION\0\x053.0.0";
/// The first byte of a response in version 4 of the CQL protocol.
const RESPONSE: u8 = 0x84;
const READY: u8 = 2;
const AUTHENTICATE: u8 = 3;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_network::{on_reply, severities};

    #[tokio::test]
    async fn only_ready_fails() {
        let answering = async |operation| {
            on_reply(&CHECK, "cql", &[RESPONSE, 0, 0, 0, operation, 0, 0, 0, 0]).await
        };
        assert_eq!(
            severities(&CHECK, &answering(READY).await),
            [Severity::Critical]
        );
        assert_eq!(answering(AUTHENTICATE).await, Verdict::Pass);
        assert_eq!(answering(0).await, port::unexpected_response());
    }
}
