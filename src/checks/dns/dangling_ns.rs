use super::hosts;
use crate::checks::{Check, Run};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "dangling_ns",
    title: "A zone is delegated to a server whose domain does not exist",
    severity: Severity::High,
    cwe: 672,
    tests: "An NS record names a host that gives NXDOMAIN, and so does that host's registered domain: whoever registers it answers for the zone. Low if only the host is gone.",
    traffic: "One or two lookups for each name server. For a name whose lookups all fail, one NS question to in-scope servers of the zone above it, over TCP, and one to the resolver's cache.",
    remedy: "Remove the NS record from the parent zone, or register the domain again before someone else does.",
    intrusive: false,
    run: Run::Name(|subject| Box::pin(hosts::judge(subject.gate, subject.ns, STALE))),
};

const STALE: &str = "An NS record names a server that does not exist";

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict;
    use crate::checks::net_testing::{findings, instances, on_name, ratings, scan};
    use crate::net::testing::Bench;

    async fn delegated_to(server: &str) -> Verdict {
        let others = "ns.example.com A 127.0.0.1\ndown.example.com SERVFAIL";
        on_name(&CHECK, "acme.test", &format!("acme.test NS ns.example.com\nacme.test NS {server}\n{others}")).await
    }

    #[tokio::test]
    async fn one_server_in_a_lapsed_domain_fails() {
        let verdict = delegated_to("ns.example.net").await;
        assert_eq!((instances(&verdict), ratings(&CHECK, &verdict)), (vec!["ns.example.net"], vec![Severity::High]));
    }

    #[tokio::test]
    async fn a_server_that_nobody_can_claim_is_low() {
        for server in ["gone.example.com", "dc.corp.local"] {
            assert_eq!(ratings(&CHECK, &delegated_to(server).await), [Severity::Low]);
        }
    }

    #[tokio::test]
    async fn live_servers_pass_and_failing_ones_tell_nothing() {
        assert_eq!(delegated_to("ns.example.com").await, Verdict::Pass);
        assert!(matches!(delegated_to("down.example.com").await, Verdict::CouldNotTell(_)));
    }

    #[tokio::test]
    async fn a_scan_finds_the_delegation_above_a_name_that_only_fails() {
        let records = "acme.test NS ns.example.com\nns.example.com A 127.0.0.1\nflaky.acme.test SERVFAIL
            old.acme.test SERVFAIL\nold.acme.test NS ns.example.net";
        let found = scan(&Bench::with_records(records, &[]).await, &["www.old.acme.test", "flaky.acme.test"]).await;
        let dangling = findings(&found).into_iter().filter(|finding| finding.check == CHECK.id);
        assert_eq!(dangling.map(|finding| finding.host.to_string()).collect::<Vec<_>>(), ["old.acme.test"]);
    }
}
