//! Reports Memcached servers that require no authentication.

use super::port;
use crate::checks::{Check, CheckFn, ServiceSubject, Verdict};
use crate::model::{Severity, random_word};

pub(super) const CHECK: Check = Check {
    id: "memcached_no_auth",
    title: "Memcached accepts commands without authentication",
    severity: Severity::High,
    cwe: 306,
    tests: "Memcached responds to a `get` command without a password.",
    impact: "Anyone can read and overwrite cached data, which often includes sessions.",
    traffic: "One connection sends a `get` for a random key.",
    remedy: "Bind Memcached to a private network, and turn on its authentication.",
    reference: "https://cwe.mitre.org/data/definitions/306.html",
    intrusive: false,
    run: CheckFn::Service(|subject| {
        Box::pin(async { run(subject).await.unwrap_or_else(|verdict| verdict) })
    }),
};

async fn run(subject: &ServiceSubject<'_>) -> Result<Verdict, Verdict> {
    let mut stream = port::connect(subject, "memcached").await?;
    Ok(
        match stream
            .request(
                format!("get {}\r\n", random_word()).as_bytes(),
                port::first_line,
            )
            .await?
            .as_str()
        {
            "END" => port::no_auth("get, for a made-up key", "END"),
            response if response.starts_with("CLIENT_ERROR unauthenticated") => Verdict::Pass,
            _ => port::unexpected_response(),
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_network::{on_reply, severities};

    #[tokio::test]
    async fn only_an_answered_get_fails() {
        assert_eq!(
            severities(&CHECK, &on_reply(&CHECK, "memcached", b"END\r\n").await),
            [Severity::High]
        );
        assert_eq!(
            on_reply(&CHECK, "memcached", b"CLIENT_ERROR unauthenticated\r\n").await,
            Verdict::Pass
        );
        assert_eq!(
            on_reply(&CHECK, "memcached", b"SERVER_ERROR busy\r\n").await,
            port::unexpected_response()
        );
    }
}
