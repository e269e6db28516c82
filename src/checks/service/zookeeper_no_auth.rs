//! Reports ZooKeeper servers whose root node anyone can list.

use super::port;
use crate::checks::{Check, CheckFn, ServiceSubject, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "zookeeper_no_auth",
    title: "ZooKeeper lists its nodes without authentication",
    severity: Severity::High,
    cwe: 306,
    tests: "ZooKeeper lists the children of its root node without credentials.",
    impact: "Anyone can browse the configuration of the systems that rely on it, and can change \
        every node that no ACL protects.",
    traffic: "One session requests the names under `/` and is then closed. The names are not \
        stored.",
    remedy: "Require SASL or client certificates, set ACLs on the tree, and bind ZooKeeper to a \
        private network.",
    reference: "https://cwe.mitre.org/data/definitions/306.html",
    intrusive: false,
    run: CheckFn::Service(|subject| {
        Box::pin(async { run(subject).await.unwrap_or_else(|verdict| verdict) })
    }),
};

async fn run(subject: &ServiceSubject<'_>) -> Result<Verdict, Verdict> {
    let mut stream = port::connect(subject, "zookeeper").await?;
    stream
        .request(&connect(), |response| {
            (response.len() >= 4 + usize::from(*response.get(3)?)).then_some(())
        })
        .await?;
    // After its length, a response has the request id, a transaction id and an error code.
    let outcome = |response: &[u8]| {
        Some((
            *response.get(7)?,
            i32::from_be_bytes(*response.get(16..)?.first_chunk()?),
        ))
    };
    let outcome = stream.request(LIST_ROOT, outcome).await?;
    // A session that is not closed expires within seconds, so an error is ignored.
    let _ = stream.send(CLOSE).await;
    Ok(match outcome {
        (1, 0) => port::no_auth("getChildren /", "a list of nodes"),
        (1, NO_AUTH | AUTH_FAILED | LOGIN_REQUIRED) => Verdict::Pass,
        _ => port::unexpected_response(),
    })
}

/// Builds the request for a new five-second session, with the all-zero password that every new
/// session has.
fn connect() -> Vec<u8> {
    [
        &45u32.to_be_bytes()[..],
        &[0; 12],
        &5000u32.to_be_bytes(),
        &[0; 8],
        &16u32.to_be_bytes(),
        &[0; 17],
    ]
    .concat()
}

const LIST_ROOT: &[u8] = b"\0\0\0\x0e\0\0\0\x01\0\0\0\x08\0\0\0\x01/\0";
const CLOSE: &[u8] = b"\0\0\0\x08\0\0\0\x02\xff\xff\xff\xf5";
const NO_AUTH: i32 = -102;
const AUTH_FAILED: i32 = -115;
const LOGIN_REQUIRED: i32 = -124;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_network::{ScriptedServer, on_service, severities};

    async fn answering(code: i32) -> Verdict {
        let server = ScriptedServer::start("", move |received| match received {
            LIST_ROOT => [&[0, 0, 0, 16, 0, 0, 0, 1][..], &[0; 8], &code.to_be_bytes()].concat(),
            _ => [&[0, 0, 0, 37][..], &[0; 37]].concat(),
        });
        let server = server.await;
        on_service(&CHECK, "zookeeper", server.port).await
    }

    #[tokio::test]
    async fn only_a_listing_fails() {
        assert_eq!(severities(&CHECK, &answering(0).await), [Severity::High]);
        assert_eq!(answering(NO_AUTH).await, Verdict::Pass);
        assert_eq!(answering(-4).await, port::unexpected_response());
    }
}
