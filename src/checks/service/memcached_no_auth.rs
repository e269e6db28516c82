use super::talk;
use crate::checks::{Check, Run, ServiceSubject, Verdict};
use crate::model::{Severity, random_word};

pub(super) const CHECK: Check = Check {
    id: "memcached_no_auth",
    title: "Memcached answers without a password",
    severity: Severity::High,
    cwe: 306,
    tests: "Without a password, Memcached answers a `get`.",
    traffic: "One connection, with a `get` for a made-up key.",
    remedy: "Bind Memcached to a private network, and turn on its authentication.",
    intrusive: false,
    run: Run::Service(|subject| Box::pin(async { run(subject).await.unwrap_or_else(|early| early) })),
};

async fn run(subject: &ServiceSubject<'_>) -> Result<Verdict, Verdict> {
    let mut stream = talk::open(subject, "memcached").await?;
    Ok(match stream.ask(format!("get {}\r\n", random_word()).as_bytes(), talk::line).await?.as_str() {
        "END" => talk::answered("get, for a made-up key", "END"),
        reply if reply.starts_with("CLIENT_ERROR unauthenticated") => Verdict::Pass,
        _ => talk::unclear(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::net_testing::{on_reply, ratings};

    #[tokio::test]
    async fn only_an_answered_get_fails() {
        assert_eq!(ratings(&CHECK, &on_reply(&CHECK, "memcached", b"END\r\n").await), [Severity::High]);
        assert_eq!(on_reply(&CHECK, "memcached", b"CLIENT_ERROR unauthenticated\r\n").await, Verdict::Pass);
        assert_eq!(on_reply(&CHECK, "memcached", b"SERVER_ERROR busy\r\n").await, talk::unclear());
    }
}
