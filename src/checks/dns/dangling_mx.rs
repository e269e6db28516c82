use super::hosts;
use crate::checks::{Check, Run};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "dangling_mx",
    title: "Mail goes to a server whose domain does not exist",
    severity: Severity::High,
    cwe: 672,
    tests: "An MX record names a host that gives NXDOMAIN, and so does that host's registered domain: whoever registers it can receive the mail. Low if only the host is gone.",
    traffic: "One or two lookups for each mail server.",
    remedy: "Remove the MX record, or register the domain again before someone else does.",
    intrusive: false,
    run: Run::Name(|subject| Box::pin(hosts::judge(subject.gate, subject.mx, STALE))),
};

const STALE: &str = "An MX record names a server that does not exist";

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::net_testing::{on_name, ratings};

    async fn mail_to(server: &str) -> Verdict {
        on_name(&CHECK, "acme.test", &format!("acme.test MX {server}\nmx.example.com AAAA ::1")).await
    }

    #[tokio::test]
    async fn a_server_that_is_gone_fails() {
        assert_eq!(ratings(&CHECK, &mail_to("mx.example.net").await), [Severity::High]);
        assert_eq!(ratings(&CHECK, &mail_to("old.example.com").await), [Severity::Low]);
    }

    #[tokio::test]
    async fn a_live_server_and_records_that_are_meant_to_lead_nowhere_pass() {
        for server in ["mx.example.com", ".", "proof.invalid"] {
            assert_eq!(mail_to(server).await, Verdict::Pass, "{server}");
        }
    }
}
