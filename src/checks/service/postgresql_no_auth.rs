//! Reports PostgreSQL servers that trust the user `postgres` without a password.

use super::port;
use crate::checks::{Check, CheckFn, ServiceSubject, Verdict};
use crate::inspect::probes::bytes_after;
use crate::model::Severity;
use crate::net::Stream;

pub(super) const CHECK: Check = Check {
    id: "postgresql_no_auth",
    title: "PostgreSQL allows login without a password",
    severity: Severity::Critical,
    cwe: 306,
    tests: "The server accepts the user `postgres` without asking for a password, as `trust` in \
        `pg_hba.conf` does.",
    impact: "The user `postgres` is normally a superuser, who can read all data and run commands \
        on the host.",
    traffic: "A startup message is sent with and without TLS. No password and no query is sent.",
    remedy: "Replace `trust` with `scram-sha-256` in `pg_hba.conf`, and allow only the addresses \
        of your clients.",
    reference: "https://www.postgresql.org/docs/current/auth-trust.html",
    intrusive: false,
    run: CheckFn::Service(|subject| {
        Box::pin(async { run(subject).await.unwrap_or_else(|verdict| verdict) })
    }),
};

async fn run(subject: &ServiceSubject<'_>) -> Result<Verdict, Verdict> {
    // `pg_hba.conf` can have one rule for connections with TLS and another for those without.
    let plain = try_login(port::connect(subject, "postgresql").await?).await;
    if subject.tls || !plain.violations().is_empty() {
        return Ok(plain);
    }
    let mut stream = port::connect(subject, "postgresql").await?;
    if stream.exchange(TLS_REQUEST).await? != b"S" {
        return Ok(plain);
    }
    Ok(
        match try_login(port::start_tls(subject, stream).await?).await {
            Verdict::Pass => plain,
            secured => secured,
        },
    )
}

/// Sends a startup message for the user `postgres`, and reads whether the server lets it in.
async fn try_login(mut stream: Stream) -> Verdict {
    let response = match stream.request(STARTUP, first_message).await {
        Ok(response) => response,
        Err(error) => return error.into(),
    };
    match response {
        (b'R', method) if method == [0; 4] => {
            // The Terminate message only keeps a warning out of the server's log, so an error is
            // ignored.
            let _ = stream.send(b"X\0\0\0\x04").await;
            port::no_auth("a session for the user postgres", "AuthenticationOk")
        }
        (b'R', _) => Verdict::Pass,
        // SQLSTATE class 28 means that the client was refused. Any other error came before the
        // server decided that.
        (b'E', fields) if bytes_after(&fields, b"\0C28").is_some() => Verdict::Pass,
        _ => port::unexpected_response(),
    }
}

/// Returns the type and body of the first message, once it has arrived in full.
fn first_message(bytes: &[u8]) -> Option<(u8, Vec<u8>)> {
    let (kind, rest) = bytes.split_first()?;
    let length = usize::try_from(u32::from_be_bytes(*rest.first_chunk()?)).ok()?;
    Some((*kind, rest.get(4..length)?.to_vec()))
}

const TLS_REQUEST: &[u8] = b"\0\0\0\x08\x04\xd2\x16\x2f";
const STARTUP: &[u8] = b"\0\0\0\x30\0\x03\0\0user\0postgres\0application_name\0vedette\0\0";

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_network::{on_reply, severities};
    use proptest::prelude::*;

    #[tokio::test]
    async fn a_session_without_a_password_fails() {
        assert_eq!(usize::from(STARTUP[3]), STARTUP.len());
        assert_eq!(
            severities(
                &CHECK,
                &on_reply(&CHECK, "postgresql", b"R\0\0\0\x08\0\0\0\0").await
            ),
            [Severity::Critical]
        );
    }

    #[tokio::test]
    async fn a_challenge_or_a_refusal_passes_and_a_full_server_is_inconclusive() {
        assert_eq!(
            on_reply(&CHECK, "postgresql", b"R\0\0\0\x08\0\0\0\x03").await,
            Verdict::Pass
        );
        assert_eq!(
            on_reply(&CHECK, "postgresql", b"E\0\0\0\x13SFATAL\0C28000\0\0").await,
            Verdict::Pass
        );
        assert_eq!(
            on_reply(&CHECK, "postgresql", b"E\0\0\0\x13SFATAL\0C53300\0\0").await,
            port::unexpected_response()
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_message_is_read_only_when_whole(length in 0u8..40, body in prop::collection::vec(any::<u8>(), 0..40)) {
            let read = first_message(&[&[b'R', 0, 0, 0, length][..], &body].concat());
            prop_assert_eq!(read.is_some(), (4..=body.len() + 4).contains(&length.into()));
        }
    }
}
