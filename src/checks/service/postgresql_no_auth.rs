use super::talk;
use crate::checks::{Check, Run, ServiceSubject, Verdict};
use crate::inspect::probes::find;
use crate::model::Severity;
use crate::net::Stream;

pub(super) const CHECK: Check = Check {
    id: "postgresql_no_auth",
    title: "PostgreSQL lets anyone in without a password",
    severity: Severity::Critical,
    cwe: 306,
    tests: "The server accepts the user `postgres` without asking for a password, as `trust` in `pg_hba.conf` does.",
    traffic: "A start-up message, with and without TLS. No password and no query is sent.",
    remedy: "Replace `trust` with `scram-sha-256` in `pg_hba.conf`, and allow only the addresses of your clients.",
    intrusive: false,
    run: Run::Service(|subject| Box::pin(async { run(subject).await.unwrap_or_else(|early| early) })),
};

async fn run(subject: &ServiceSubject<'_>) -> Result<Verdict, Verdict> {
    // The server can have one rule for connections with TLS, and another for those without.
    let plain = start_up(talk::open(subject, "postgresql").await?).await;
    if subject.tls || !plain.failures().is_empty() {
        return Ok(plain);
    }
    let mut stream = talk::open(subject, "postgresql").await?;
    if stream.exchange(TLS_REQUEST).await? != b"S" {
        return Ok(plain);
    }
    Ok(match start_up(talk::secure(subject, stream).await?).await {
        Verdict::Pass => plain,
        secured => secured,
    })
}

async fn start_up(mut stream: Stream) -> Verdict {
    let reply = match stream.ask(START_UP, first_message).await {
        Ok(reply) => reply,
        Err(error) => return error.into(),
    };
    match reply {
        (b'R', method) if method == [0; 4] => {
            // The goodbye only keeps a complaint out of the server's log.
            let _ = stream.send(b"X\0\0\0\x04").await;
            talk::answered("a session for the user postgres", "AuthenticationOk")
        }
        (b'R', _) => Verdict::Pass,
        // Class 28 refuses the client. Any other error came before that was decided.
        (b'E', fields) if find(&fields, b"\0C28").is_some() => Verdict::Pass,
        _ => talk::unclear(),
    }
}

/// Its kind and its body, once it is whole.
fn first_message(bytes: &[u8]) -> Option<(u8, Vec<u8>)> {
    let (kind, rest) = bytes.split_first()?;
    let length = usize::try_from(u32::from_be_bytes(*rest.first_chunk()?)).ok()?;
    Some((*kind, rest.get(4..length)?.to_vec()))
}

const TLS_REQUEST: &[u8] = b"\0\0\0\x08\x04\xd2\x16\x2f";
const START_UP: &[u8] = b"\0\0\0\x30\0\x03\0\0user\0postgres\0application_name\0vedette\0\0";

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::net_testing::{on_reply, ratings};
    use proptest::prelude::*;

    #[tokio::test]
    async fn a_session_without_a_password_fails() {
        assert_eq!(usize::from(START_UP[3]), START_UP.len());
        assert_eq!(
            ratings(&CHECK, &on_reply(&CHECK, "postgresql", b"R\0\0\0\x08\0\0\0\0").await),
            [Severity::Critical]
        );
    }

    #[tokio::test]
    async fn a_challenge_or_a_refusal_passes_and_a_full_server_tells_nothing() {
        assert_eq!(on_reply(&CHECK, "postgresql", b"R\0\0\0\x08\0\0\0\x03").await, Verdict::Pass);
        assert_eq!(on_reply(&CHECK, "postgresql", b"E\0\0\0\x13SFATAL\0C28000\0\0").await, Verdict::Pass);
        assert_eq!(on_reply(&CHECK, "postgresql", b"E\0\0\0\x13SFATAL\0C53300\0\0").await, talk::unclear());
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
