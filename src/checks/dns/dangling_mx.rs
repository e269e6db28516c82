//! Reports MX records whose mail server no longer exists.

use super::hosts;
use crate::checks::{Check, CheckFn};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "dangling_mx",
    title: "Dangling MX record points to an unregistered domain",
    severity: Severity::High,
    cwe: 672,
    tests: "An MX record names a host that returns NXDOMAIN, and so does that host's registrable \
        domain. The severity is low if only the host is gone.",
    impact: "Whoever registers the domain can receive your mail, including password resets.",
    traffic: "Each mail server takes one or two DNS lookups.",
    remedy: "Remove the MX record, or register the domain again before someone else does.",
    reference: "https://cheatsheetseries.owasp.org/cheatsheets/Subdomain_Takeover_Prevention_Cheat_Sheet.html",
    intrusive: false,
    run: CheckFn::Name(|subject| {
        Box::pin(hosts::check_dangling(subject.gate, subject.mx, STALE_TITLE))
    }),
};

/// The title for a missing host whose domain nobody else can register.
const STALE_TITLE: &str = "An MX record names a server that does not exist";

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::test_network::{on_name, severities};

    async fn mail_to(server: &str) -> Verdict {
        on_name(
            &CHECK,
            "acme.test",
            &format!("acme.test MX {server}\nmx.example.com AAAA ::1"),
        )
        .await
    }

    #[tokio::test]
    async fn a_server_that_is_gone_fails() {
        assert_eq!(
            severities(&CHECK, &mail_to("mx.example.net").await),
            [Severity::High]
        );
        assert_eq!(
            severities(&CHECK, &mail_to("old.example.com").await),
            [Severity::Low]
        );
    }

    #[tokio::test]
    async fn a_live_server_and_records_that_are_meant_to_lead_nowhere_pass() {
        for server in ["mx.example.com", ".", "proof.invalid"] {
            assert_eq!(mail_to(server).await, Verdict::Pass, "{server}");
        }
    }
}
