//! Reports NS records whose name server no longer exists.

use super::hosts;
use crate::checks::{Check, CheckFn};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "dangling_ns",
    title: "Dangling NS record points to an unregistered domain",
    severity: Severity::High,
    cwe: 672,
    tests: "An NS record names a host that returns NXDOMAIN, and so does that host's registrable \
        domain. The severity is low if only the host is gone.",
    impact: "Whoever registers the domain can answer DNS queries for the zone, and so redirect its \
        sites and mail and obtain certificates for it.",
    traffic: "Each name server takes one or two DNS lookups. If every lookup of a name fails, one \
        NS query goes over TCP to the in-scope servers of the parent zone, and one to the \
        resolver's cache.",
    remedy: "Remove the NS record from the parent zone, or register the domain again before \
        someone else does.",
    reference: "https://cheatsheetseries.owasp.org/cheatsheets/Subdomain_Takeover_Prevention_Cheat_Sheet.html",
    intrusive: false,
    run: CheckFn::Name(|subject| {
        Box::pin(hosts::check_dangling(subject.gate, subject.ns, STALE_TITLE))
    }),
};

/// The title for a missing host whose domain nobody else can register.
const STALE_TITLE: &str = "An NS record names a server that does not exist";

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::test_network::{findings, instances, on_name, scan, severities};
    use crate::net::testing::Bench;

    async fn delegated_to(server: &str) -> Verdict {
        let others = "ns.example.com A 127.0.0.1\ndown.example.com SERVFAIL";
        on_name(
            &CHECK,
            "acme.test",
            &format!("acme.test NS ns.example.com\nacme.test NS {server}\n{others}"),
        )
        .await
    }

    #[tokio::test]
    async fn one_server_in_a_lapsed_domain_fails() {
        let verdict = delegated_to("ns.example.net").await;
        assert_eq!(
            (instances(&verdict), severities(&CHECK, &verdict)),
            (vec!["ns.example.net"], vec![Severity::High])
        );
    }

    #[tokio::test]
    async fn a_server_that_nobody_can_claim_is_low() {
        for server in ["gone.example.com", "dc.corp.local"] {
            assert_eq!(
                severities(&CHECK, &delegated_to(server).await),
                [Severity::Low]
            );
        }
    }

    #[tokio::test]
    async fn live_servers_pass_and_failed_lookups_are_inconclusive() {
        assert_eq!(delegated_to("ns.example.com").await, Verdict::Pass);
        assert!(matches!(
            delegated_to("down.example.com").await,
            Verdict::CouldNotTell(_)
        ));
    }

    #[tokio::test]
    async fn a_scan_finds_the_delegation_above_a_name_that_only_fails() {
        let records =
            "acme.test NS ns.example.com\nns.example.com A 127.0.0.1\nflaky.acme.test SERVFAIL
            old.acme.test SERVFAIL\nold.acme.test NS ns.example.net";
        let found = scan(
            &Bench::with_records(records, &[]).await,
            &["www.old.acme.test", "flaky.acme.test"],
        )
        .await;
        let dangling = findings(&found)
            .into_iter()
            .filter(|finding| finding.check == CHECK.id);
        assert_eq!(
            dangling
                .map(|finding| finding.host.to_string())
                .collect::<Vec<_>>(),
            ["old.acme.test"]
        );
    }
}
