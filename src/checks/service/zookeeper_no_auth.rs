use super::talk;
use crate::checks::{Check, Run, ServiceSubject, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "zookeeper_no_auth",
    title: "ZooKeeper answers without a password",
    severity: Severity::High,
    cwe: 306,
    tests: "Without a login, ZooKeeper lists the children of its root.",
    traffic: "One session, which asks for the names under `/` and is closed. The names are not kept.",
    remedy: "Require SASL or client certificates, set ACLs on the tree, and bind ZooKeeper to a private network.",
    intrusive: false,
    run: Run::Service(|subject| Box::pin(async { run(subject).await.unwrap_or_else(|early| early) })),
};

async fn run(subject: &ServiceSubject<'_>) -> Result<Verdict, Verdict> {
    let mut stream = talk::open(subject, "zookeeper").await?;
    stream.ask(&connect(), |reply| (reply.len() >= 4 + usize::from(*reply.get(3)?)).then_some(())).await?;
    // After its length, a reply has the request's number, a transaction's number, and an error code.
    let outcome = |reply: &[u8]| Some((*reply.get(7)?, i32::from_be_bytes(*reply.get(16..)?.first_chunk()?)));
    let outcome = stream.ask(LIST_ROOT, outcome).await?;
    // A session that is not closed ends by itself within seconds.
    let _ = stream.send(CLOSE).await;
    Ok(match outcome {
        (1, 0) => talk::answered("getChildren /", "a list of nodes"),
        (1, NO_AUTH | AUTH_FAILED | LOGIN_REQUIRED) => Verdict::Pass,
        _ => talk::unclear(),
    })
}

/// Asks for a new session of five seconds, with the empty password that every new session has.
fn connect() -> Vec<u8> {
    [&45u32.to_be_bytes()[..], &[0; 12], &5000u32.to_be_bytes(), &[0; 8], &16u32.to_be_bytes(), &[0; 17]].concat()
}

const LIST_ROOT: &[u8] = b"\0\0\0\x0e\0\0\0\x01\0\0\0\x08\0\0\0\x01/\0";
const CLOSE: &[u8] = b"\0\0\0\x08\0\0\0\x02\xff\xff\xff\xf5";
const NO_AUTH: i32 = -102;
const AUTH_FAILED: i32 = -115;
const LOGIN_REQUIRED: i32 = -124;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::net_testing::{Script, on_service, ratings};

    async fn answering(code: i32) -> Verdict {
        let server = Script::start("", move |heard| match heard {
            LIST_ROOT => [&[0, 0, 0, 16, 0, 0, 0, 1][..], &[0; 8], &code.to_be_bytes()].concat(),
            _ => [&[0, 0, 0, 37][..], &[0; 37]].concat(),
        });
        let server = server.await;
        on_service(&CHECK, "zookeeper", server.port).await
    }

    #[tokio::test]
    async fn only_a_listing_fails() {
        assert_eq!(ratings(&CHECK, &answering(0).await), [Severity::High]);
        assert_eq!(answering(NO_AUTH).await, Verdict::Pass);
        assert_eq!(answering(-4).await, talk::unclear());
    }
}
