use super::talk;
use crate::checks::{Check, Run, ServiceSubject, Verdict};
use crate::inspect::probes::find;
use crate::model::Severity;
use crate::net::NetError;

pub(super) const CHECK: Check = Check {
    id: "mongodb_no_auth",
    title: "MongoDB answers without a password",
    severity: Severity::Critical,
    cwe: 306,
    tests: "Without a login, MongoDB carries out `listDatabases`.",
    traffic: "One connection, with a `listDatabases` for names alone, which are not kept. A second if the server is too old for that message.",
    remedy: "Set `security.authorization` to `enabled`, create users, and bind MongoDB to a private network.",
    intrusive: false,
    run: Run::Service(|subject| Box::pin(async { run(subject).await.unwrap_or_else(|early| early) })),
};

async fn run(subject: &ServiceSubject<'_>) -> Result<Verdict, Verdict> {
    let command = document(&[COMMAND, b"\x02$db\0\x06\0\0\0admin\0"].concat());
    let reply = match talk::open(subject, "mongodb").await?.ask(&message(OP_MSG, &[0; 5], &command), whole).await {
        // Before version 3.6 a server hangs up on that kind of message.
        Err(NetError::Broken) => {
            let query = message(OP_QUERY, b"\0\0\0\0admin.$cmd\0\0\0\0\0\x01\0\0\0", &document(COMMAND));
            talk::open(subject, "mongodb").await?.ask(&query, whole).await?
        }
        reply => reply?,
    };
    Ok(match (find(&reply, b"\x04databases\0"), find(&reply, b"\x10code\0")) {
        (Some(_), _) => talk::answered("listDatabases", "a list of databases"),
        (None, Some([UNAUTHORIZED, 0, 0, 0, ..])) => Verdict::Pass,
        _ => talk::unclear(),
    })
}

fn message(operation: u32, preamble: &[u8], command: &[u8]) -> Vec<u8> {
    let (request, in_reply_to) = (1u32.to_le_bytes(), [0; 4]);
    sized(&[&request[..], &in_reply_to, &operation.to_le_bytes(), preamble, command].concat())
}

fn document(elements: &[u8]) -> Vec<u8> {
    sized(&[elements, &[0]].concat())
}

/// Bytes behind a length that counts itself.
fn sized(bytes: &[u8]) -> Vec<u8> {
    [&u32::try_from(bytes.len() + 4).unwrap_or_default().to_le_bytes()[..], bytes].concat()
}

/// A message, or as much of a long one as shows what it is.
fn whole(bytes: &[u8]) -> Option<Vec<u8>> {
    Some(bytes.get(..usize::try_from(u32::from_le_bytes(*bytes.first_chunk()?)).ok()?.min(1024))?.to_vec())
}

/// `listDatabases: 1, nameOnly: true`, in BSON.
const COMMAND: &[u8] = b"\x10listDatabases\0\x01\0\0\0\x08nameOnly\0\x01";
const OP_QUERY: u32 = 2004;
const OP_MSG: u32 = 2013;
const UNAUTHORIZED: u8 = 13;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::net_testing::{Script, on_reply, on_service, ratings};

    fn reply(elements: &[u8]) -> Vec<u8> {
        message(OP_MSG, &[0; 5], &document(elements))
    }

    const LIST: &[u8] = b"\x04databases\0\x05\0\0\0\0";

    #[tokio::test]
    async fn a_list_fails_from_new_and_old_servers() {
        assert_eq!(ratings(&CHECK, &on_reply(&CHECK, "mongodb", &reply(LIST)).await), [Severity::Critical]);
        let old =
            Script::start("", |heard| if heard[12..16] == OP_QUERY.to_le_bytes() { reply(LIST) } else { Vec::new() })
                .await;
        assert_eq!(ratings(&CHECK, &on_service(&CHECK, "mongodb", old.port).await), [Severity::Critical]);
    }

    #[tokio::test]
    async fn only_a_call_for_a_login_passes() {
        assert_eq!(on_reply(&CHECK, "mongodb", &reply(b"\x10code\0\x0d\0\0\0")).await, Verdict::Pass);
        assert_eq!(on_reply(&CHECK, "mongodb", &reply(b"\x10code\0\x5b\0\0\0")).await, talk::unclear());
    }
}
