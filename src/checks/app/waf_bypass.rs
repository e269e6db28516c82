//! Reports origin servers that can be reached directly, around the site's web application firewall
//! (WAF).

use std::net::SocketAddr;

use crate::checks::{Check, CheckFn, SiteSubject, Verdict, Violation};
use crate::inspect::crawl_summary::Completeness;
use crate::inspect::{blocks, waf};
use crate::model::Severity;
use crate::net::NetError;
use crate::net::http::Client;

pub(super) const CHECK: Check = Check {
    id: "waf_bypass",
    title: "The WAF can be bypassed by connecting to the origin",
    severity: Severity::High,
    cwe: 693,
    tests: "The WAF blocks a test request, but an in-scope origin server that gets the same \
        request directly responds with a 2xx. The origin's page must share at least 80% of its \
        words with the page that the WAF serves for a harmless request.",
    impact: "An attacker who connects to the origin avoids the WAF's filtering, rate limits and \
        denial-of-service protection.",
    traffic: "For a site with a known origin, one test request goes to the WAF and one to the \
        origin. It has three inert attack strings in unused parameters. One harmless request also \
        goes to the WAF.",
    remedy: "Make the origin accept connections only from the WAF, using its address ranges, a \
        client certificate or a tunnel. Then move the origin to a new address.",
    reference: "https://cwe.mitre.org/data/definitions/693.html",
    intrusive: false,
    run: CheckFn::Site(|subject| Box::pin(run(subject))),
};

async fn run(subject: &SiteSubject<'_>) -> Verdict {
    let origins = subject.survey.origins.items.iter();
    let tested: Vec<String> = origins
        .map(|origin| SocketAddr::new(origin.target.address(), origin.port).to_string())
        .collect();
    let verdict = compare(subject).await.unwrap_or_else(Verdict::from);
    verdict.leaving_open(
        subject
            .earlier
            .iter()
            .filter(|finding| !tested.contains(&finding.instance)),
    )
}

/// Sends the attack signature to the WAF and to each origin, and reports the origins that serve the
/// site in spite of it.
async fn compare(subject: &SiteSubject<'_>) -> Result<Verdict, NetError> {
    let origins = &subject.survey.origins;
    let Some(front) = subject.front.last().filter(|_| !origins.items.is_empty()) else {
        return Ok(super::verdict([], origins.extent));
    };
    let path = front.response.url.path();
    let plain = subject.client.fetch(waf::plain_probe(path)).await?;
    if !plain.is_success() || blocks::reason(&plain).is_some() {
        return Ok(Verdict::could_not_tell(
            "the WAF did not serve the page for a harmless request",
        ));
    }
    let probed = subject.client.fetch(waf::signature_probe(path)).await?;
    if !waf::is_block(&probed) {
        let is_unclear = blocks::reason(&probed).is_some() || probed.status >= 500;
        return Ok(super::verdict(
            [],
            if is_unclear {
                Completeness::Lost
            } else {
                origins.extent
            },
        ));
    }
    let (mut violations, mut extent) = (Vec::new(), origins.extent);
    for origin in &origins.items {
        let direct = Client::new(
            subject.gate,
            &origin.target,
            &origin.site(subject.client.site().host.clone()),
        );
        match direct.fetch(waf::signature_probe(path)).await {
            Ok(served) if waf::is_block(&served) => {}
            Ok(served) if served.status >= 500 || blocks::reason(&served).is_some() => {
                extent = Completeness::Lost
            }
            Ok(served) => violations.extend(waf::same_site(&plain, &served).map(|share| {
                let socket = SocketAddr::new(origin.target.address(), origin.port);
                Violation::from_evidence("origin", socket)
                    .and("edge_status", probed.status)
                    .and("origin_status", served.status)
                    .and("similarity", (share * 100.0).round() / 100.0)
                    .instance(socket)
            })),
            Err(NetError::Closed | NetError::TlsRefused) => {}
            Err(_) => extent = Completeness::Lost,
        }
    }
    Ok(super::verdict(violations, extent))
}

#[cfg(test)]
mod tests {
    use super::super::testing::{run_after_finding, run_on_port, whole};
    use super::*;
    use crate::inspect::crawl_summary::{CrawlSummary, OriginServer};
    use crate::loopback::{RecordedRequest, StubResponse, WebServer};
    use crate::model::Scheme;
    use crate::net::testing::Bench;

    fn shop(_: &RecordedRequest) -> StubResponse {
        StubResponse::html("<title>Shop</title><p>Teapots, kettles and cups, sent to your door.")
    }

    fn firewall(request: &RecordedRequest) -> StubResponse {
        if request.query.contains("UNION") {
            StubResponse::new(403, "text/html", "No")
        } else {
            shop(request)
        }
    }

    async fn verdict(
        edge: fn(&RecordedRequest) -> StubResponse,
        origin: fn(&RecordedRequest) -> StubResponse,
    ) -> Verdict {
        let (edge, origin) = (
            WebServer::start(None, edge).await.unwrap(),
            WebServer::start(None, origin).await.unwrap(),
        );
        let bench = Bench::new(&[edge.port, origin.port]).await;
        let target = bench
            .gate
            .locate(&"box.acme.test".parse().unwrap(), origin.port)
            .await
            .unwrap();
        let origins = whole(vec![OriginServer {
            target,
            scheme: Scheme::Http,
            port: origin.port,
        }]);
        run_on_port(
            &CHECK,
            CrawlSummary {
                origins,
                ..CrawlSummary::default()
            },
            &bench,
            edge.port,
        )
        .await
    }

    #[tokio::test]
    async fn a_blocking_waf_and_an_open_origin_with_the_same_page_fail() {
        assert_eq!(
            verdict(firewall, shop).await.violations()[0].evidence["edge_status"],
            403
        );
    }

    #[tokio::test]
    async fn an_origin_that_was_not_retested_keeps_its_finding() {
        let survey = CrawlSummary {
            origins: whole(Vec::new()),
            ..CrawlSummary::default()
        };
        let verdict = run_after_finding(
            &CHECK,
            survey,
            Violation::default().instance("192.0.2.7:443"),
        )
        .await;
        assert_eq!(
            verdict,
            Verdict::Partly {
                failures: Vec::new(),
                open: vec!["192.0.2.7:443".to_owned()]
            }
        );
    }

    #[tokio::test]
    async fn it_passes_unless_all_three_conditions_hold() {
        assert_eq!(verdict(shop, shop).await, Verdict::Pass);
        assert_eq!(verdict(firewall, firewall).await, Verdict::Pass);
        assert_eq!(
            verdict(firewall, |_| StubResponse::redirect("/login")).await,
            Verdict::Pass
        );
        assert_eq!(
            verdict(firewall, |_| StubResponse::html(
                "<title>Shop</title><p>Sign in to the back office to go on."
            ))
            .await,
            Verdict::Pass
        );
    }

    #[tokio::test]
    async fn a_rate_limit_or_a_refusal_of_any_query_is_inconclusive() {
        let limits = |request: &RecordedRequest| {
            if request.query.contains("UNION") {
                StubResponse::new(429, "text/html", "")
            } else {
                shop(request)
            }
        };
        let refuses = |request: &RecordedRequest| {
            if request.query.is_empty() {
                shop(request)
            } else {
                StubResponse::new(403, "text/html", "")
            }
        };
        assert!(matches!(
            verdict(limits, shop).await,
            Verdict::CouldNotTell(_)
        ));
        assert!(matches!(
            verdict(refuses, shop).await,
            Verdict::CouldNotTell(_)
        ));
    }
}
