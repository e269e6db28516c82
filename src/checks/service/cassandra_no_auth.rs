use super::talk;
use crate::checks::{Check, Run, ServiceSubject, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "cassandra_no_auth",
    title: "Cassandra answers without a password",
    severity: Severity::Critical,
    cwe: 306,
    tests: "A CQL server answers STARTUP with READY, and not with a call to authenticate.",
    traffic: "One connection, with a STARTUP message. No query is sent.",
    remedy: "Set `authenticator` to `PasswordAuthenticator`, and bind the server to a private network.",
    intrusive: false,
    run: Run::Service(|subject| Box::pin(async { run(subject).await.unwrap_or_else(|early| early) })),
};

async fn run(subject: &ServiceSubject<'_>) -> Result<Verdict, Verdict> {
    let operation = |reply: &[u8]| reply.first_chunk::<9>().map(|header| (header[0], header[4]));
    Ok(match talk::open(subject, "cql").await?.ask(STARTUP, operation).await? {
        (REPLY, READY) => talk::answered("STARTUP", "READY"),
        (REPLY, AUTHENTICATE) => Verdict::Pass,
        _ => talk::unclear(),
    })
}

const STARTUP: &[u8] = b"\x04\0\0\0\x01\0\0\0\x16\0\x01\0\x0bCQL_VERSION\0\x053.0.0";
/// The first byte of a reply in version 4 of the protocol.
const REPLY: u8 = 0x84;
const READY: u8 = 2;
const AUTHENTICATE: u8 = 3;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::net_testing::{on_reply, ratings};

    #[tokio::test]
    async fn only_ready_fails() {
        let answering = async |operation| on_reply(&CHECK, "cql", &[REPLY, 0, 0, 0, operation, 0, 0, 0, 0]).await;
        assert_eq!(ratings(&CHECK, &answering(READY).await), [Severity::Critical]);
        assert_eq!(answering(AUTHENTICATE).await, Verdict::Pass);
        assert_eq!(answering(0).await, talk::unclear());
    }
}
