//! Reports Redis servers that require no authentication.

use super::port;
use crate::checks::{Check, CheckFn, ServiceSubject, Verdict};
use crate::model::{Severity, random_word};

pub(super) const CHECK: Check = Check {
    id: "redis_no_auth",
    title: "Redis accepts commands without authentication",
    severity: Severity::Critical,
    cwe: 306,
    tests: "Without a password, Redis responds to PING and does not refuse an EXISTS command.",
    impact: "Anyone can read, change or erase the data, and can often run code on the host through \
        Redis's administrative commands.",
    traffic: "One connection sends PING, and EXISTS for a random key.",
    remedy: "Set `requirepass` or an ACL for the default user, and bind Redis to a private \
        network.",
    reference: "https://redis.io/docs/latest/operate/oss_and_stack/management/security/",
    intrusive: false,
    run: CheckFn::Service(|subject| {
        Box::pin(async { run(subject).await.unwrap_or_else(|verdict| verdict) })
    }),
};

async fn run(subject: &ServiceSubject<'_>) -> Result<Verdict, Verdict> {
    let mut stream = port::connect(subject, "redis").await?;
    let is_refusal = |response: &str| {
        ["-NOAUTH", "-NOPERM", "-DENIED"]
            .iter()
            .any(|start| response.starts_with(start))
    };
    let pong = stream
        .request(b"*1\r\n$4\r\nPING\r\n", port::first_line)
        .await?;
    if pong != "+PONG" {
        return Ok(if is_refusal(&pong) {
            Verdict::Pass
        } else {
            port::unexpected_response()
        });
    }
    // An ACL may allow PING for health checks and nothing else, so a key command is tried too.
    let key = random_word();
    let exists = stream
        .request(
            format!("*2\r\n$6\r\nEXISTS\r\n${}\r\n{key}\r\n", key.len()).as_bytes(),
            port::first_line,
        )
        .await?;
    Ok(if is_refusal(&exists) {
        Verdict::Pass
    } else {
        port::no_auth("PING", &pong)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_network::{ScriptedServer, on_reply, on_service, severities};

    async fn after_pong(response: &'static [u8]) -> Verdict {
        let server = ScriptedServer::start("", move |received| {
            if received.ends_with(b"PING\r\n") {
                b"+PONG\r\n".to_vec()
            } else {
                response.to_vec()
            }
        })
        .await;
        on_service(&CHECK, "redis", server.port).await
    }

    #[tokio::test]
    async fn an_open_server_fails() {
        assert_eq!(
            severities(&CHECK, &after_pong(b":0\r\n").await),
            [Severity::Critical]
        );
    }

    #[tokio::test]
    async fn a_refusal_passes_and_a_busy_server_is_inconclusive() {
        assert_eq!(after_pong(b"-NOPERM no\r\n").await, Verdict::Pass);
        assert_eq!(
            on_reply(&CHECK, "redis", b"-NOAUTH Authentication required.\r\n").await,
            Verdict::Pass
        );
        assert_eq!(
            on_reply(&CHECK, "redis", b"-LOADING\r\n").await,
            port::unexpected_response()
        );
    }
}
