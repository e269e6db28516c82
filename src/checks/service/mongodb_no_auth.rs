//! Reports MongoDB servers that require no authentication.

use super::port;
use crate::checks::{Check, CheckFn, ServiceSubject, Verdict};
use crate::inspect::probes::bytes_after;
use crate::model::Severity;
use crate::net::NetError;

pub(super) const CHECK: Check = Check {
    id: "mongodb_no_auth",
    title: "MongoDB accepts commands without authentication",
    severity: Severity::Critical,
    cwe: 306,
    tests: "MongoDB runs `listDatabases` without credentials.",
    impact: "Anyone can usually read, change or drop every database. Open servers are routinely \
        wiped for ransom.",
    traffic: "One connection sends `listDatabases` for the names only, which are not stored. A \
        second connection is made if the server is too old for that message format.",
    remedy: "Set `security.authorization` to `enabled`, create users, and bind MongoDB to a \
        private network.",
    reference: "https://www.mongodb.com/docs/manual/administration/security-checklist/",
    intrusive: false,
    run: CheckFn::Service(|subject| {
        Box::pin(async { run(subject).await.unwrap_or_else(|verdict| verdict) })
    }),
};

async fn run(subject: &ServiceSubject<'_>) -> Result<Verdict, Verdict> {
    let command = document(&[COMMAND, b"\x02$db\0\x06\0\0\0admin\0"].concat());
    let response = match port::connect(subject, "mongodb")
        .await?
        .request(&message(OP_MSG, &[0; 5], &command), complete_message)
        .await
    {
        // Servers older than version 3.6 disconnect when they get an `OP_MSG`.
        Err(NetError::Broken) => {
            let query = message(
                OP_QUERY,
                b"\0\0\0\0admin.$cmd\0\0\0\0\0\x01\0\0\0",
                &document(COMMAND),
            );
            port::connect(subject, "mongodb")
                .await?
                .request(&query, complete_message)
                .await?
        }
        response => response?,
    };
    Ok(
        match (
            bytes_after(&response, b"\x04databases\0"),
            bytes_after(&response, b"\x10code\0"),
        ) {
            (Some(_), _) => port::no_auth("listDatabases", "a list of databases"),
            (None, Some([UNAUTHORIZED, 0, 0, 0, ..])) => Verdict::Pass,
            _ => port::unexpected_response(),
        },
    )
}

/// Builds a message in MongoDB's wire protocol.
fn message(operation: u32, preamble: &[u8], command: &[u8]) -> Vec<u8> {
    let (request, in_reply_to) = (1u32.to_le_bytes(), [0; 4]);
    length_prefixed(
        &[
            &request[..],
            &in_reply_to,
            &operation.to_le_bytes(),
            preamble,
            command,
        ]
        .concat(),
    )
}

/// Builds a BSON document from its encoded elements.
fn document(elements: &[u8]) -> Vec<u8> {
    length_prefixed(&[elements, &[0]].concat())
}

/// Prefixes the bytes with their length, which includes the four bytes of the prefix.
fn length_prefixed(bytes: &[u8]) -> Vec<u8> {
    [
        &u32::try_from(bytes.len() + 4)
            .unwrap_or_default()
            .to_le_bytes()[..],
        bytes,
    ]
    .concat()
}

/// Returns the message once it has arrived in full. The first KiB of a longer one is enough to
/// recognise it.
fn complete_message(bytes: &[u8]) -> Option<Vec<u8>> {
    Some(
        bytes
            .get(
                ..usize::try_from(u32::from_le_bytes(*bytes.first_chunk()?))
                    .ok()?
                    .min(1024),
            )?
            .to_vec(),
    )
}

/// The BSON elements `listDatabases: 1, nameOnly: true`.
const COMMAND: &[u8] = b"\x10listDatabases\0\x01\0\0\0\x08nameOnly\0\x01";
const OP_QUERY: u32 = 2004;
const OP_MSG: u32 = 2013;
const UNAUTHORIZED: u8 = 13;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_network::{ScriptedServer, on_reply, on_service, severities};

    fn response(elements: &[u8]) -> Vec<u8> {
        message(OP_MSG, &[0; 5], &document(elements))
    }

    const LIST: &[u8] = b"\x04databases\0\x05\0\0\0\0";

    #[tokio::test]
    async fn a_list_fails_from_new_and_old_servers() {
        assert_eq!(
            severities(&CHECK, &on_reply(&CHECK, "mongodb", &response(LIST)).await),
            [Severity::Critical]
        );
        let old = ScriptedServer::start("", |received| {
            if received[12..16] == OP_QUERY.to_le_bytes() {
                response(LIST)
            } else {
                Vec::new()
            }
        })
        .await;
        assert_eq!(
            severities(&CHECK, &on_service(&CHECK, "mongodb", old.port).await),
            [Severity::Critical]
        );
    }

    #[tokio::test]
    async fn only_an_unauthorized_error_passes() {
        assert_eq!(
            on_reply(&CHECK, "mongodb", &response(b"\x10code\0\x0d\0\0\0")).await,
            Verdict::Pass
        );
        assert_eq!(
            on_reply(&CHECK, "mongodb", &response(b"\x10code\0\x5b\0\0\0")).await,
            port::unexpected_response()
        );
    }
}
