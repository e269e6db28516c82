use super::talk;
use crate::checks::{Check, Run, ServiceSubject, Verdict};
use crate::model::{Severity, random_word};

pub(super) const CHECK: Check = Check {
    id: "redis_no_auth",
    title: "Redis answers without a password",
    severity: Severity::Critical,
    cwe: 306,
    tests: "Without a password, Redis answers PING and does not refuse a question about a key.",
    traffic: "One connection, with PING and an EXISTS for a made-up key.",
    remedy: "Set `requirepass` or an ACL for the default user, and bind Redis to a private network.",
    intrusive: false,
    run: Run::Service(|subject| Box::pin(async { run(subject).await.unwrap_or_else(|early| early) })),
};

async fn run(subject: &ServiceSubject<'_>) -> Result<Verdict, Verdict> {
    let mut stream = talk::open(subject, "redis").await?;
    let is_refusal = |reply: &str| ["-NOAUTH", "-NOPERM", "-DENIED"].iter().any(|start| reply.starts_with(start));
    let pong = stream.ask(b"*1\r\n$4\r\nPING\r\n", talk::line).await?;
    if pong != "+PONG" {
        return Ok(if is_refusal(&pong) { Verdict::Pass } else { talk::unclear() });
    }
    // An ACL may leave PING open for health checks, and nothing else.
    let key = random_word();
    let exists =
        stream.ask(format!("*2\r\n$6\r\nEXISTS\r\n${}\r\n{key}\r\n", key.len()).as_bytes(), talk::line).await?;
    Ok(if is_refusal(&exists) { Verdict::Pass } else { talk::answered("PING", &pong) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::net_testing::{Script, on_reply, on_service, ratings};

    async fn after_pong(reply: &'static [u8]) -> Verdict {
        let server =
            Script::start(
                "",
                move |heard| if heard.ends_with(b"PING\r\n") { b"+PONG\r\n".to_vec() } else { reply.to_vec() },
            )
            .await;
        on_service(&CHECK, "redis", server.port).await
    }

    #[tokio::test]
    async fn an_open_server_fails() {
        assert_eq!(ratings(&CHECK, &after_pong(b":0\r\n").await), [Severity::Critical]);
    }

    #[tokio::test]
    async fn a_refusal_passes_and_a_busy_server_tells_nothing() {
        assert_eq!(after_pong(b"-NOPERM no\r\n").await, Verdict::Pass);
        assert_eq!(on_reply(&CHECK, "redis", b"-NOAUTH Authentication required.\r\n").await, Verdict::Pass);
        assert_eq!(on_reply(&CHECK, "redis", b"-LOADING\r\n").await, talk::unclear());
    }
}
