use std::net::SocketAddr;

use crate::checks::{Check, Failure, Run, SiteSubject, Verdict};
use crate::inspect::survey::Extent;
use crate::inspect::{blocks, waf};
use crate::model::Severity;
use crate::net::NetError;
use crate::net::http::Client;

pub(super) const CHECK: Check = Check {
    id: "waf_bypass",
    title: "The origin serves the site to whoever goes around its firewall",
    severity: Severity::High,
    cwe: 693,
    tests: "The edge blocks a signature probe, an in-scope machine that is asked directly answers the same probe with \
        a 2xx, and that page shares at least 80% of its words with the edge's page for a plain request.",
    traffic: "For a site with a known origin: the probe, which is three inert attack strings in unused parameters, \
        to the edge and to the origin, and one plain request to the edge.",
    remedy: "Let the origin accept connections only from the firewall, by its address ranges, a client certificate or \
        a tunnel. Then give the origin a new address.",
    intrusive: false,
    run: Run::Site(|subject| Box::pin(run(subject))),
};

async fn run(subject: &SiteSubject<'_>) -> Verdict {
    let origins = subject.survey.origins.items.iter();
    let asked: Vec<String> =
        origins.map(|origin| SocketAddr::new(origin.target.address(), origin.port).to_string()).collect();
    let verdict = compare(subject).await.unwrap_or_else(Verdict::from);
    verdict.leaving_open(subject.earlier.iter().filter(|finding| !asked.contains(&finding.instance)))
}

async fn compare(subject: &SiteSubject<'_>) -> Result<Verdict, NetError> {
    let origins = &subject.survey.origins;
    let Some(front) = subject.front.last().filter(|_| !origins.items.is_empty()) else {
        return Ok(super::verdict([], origins.extent));
    };
    let path = front.response.url.path();
    let plain = subject.client.fetch(waf::plain_probe(path)).await?;
    if !plain.is_success() || blocks::reason(&plain).is_some() {
        return Ok(Verdict::unsure("the edge did not serve its page for a plain request"));
    }
    let probed = subject.client.fetch(waf::signature_probe(path)).await?;
    if !waf::is_block(&probed) {
        let is_unclear = blocks::reason(&probed).is_some() || probed.status >= 500;
        return Ok(super::verdict([], if is_unclear { Extent::Lost } else { origins.extent }));
    }
    let (mut failures, mut extent) = (Vec::new(), origins.extent);
    for origin in &origins.items {
        let direct = Client::new(subject.gate, &origin.target, &origin.site(subject.client.site().host.clone()));
        match direct.fetch(waf::signature_probe(path)).await {
            Ok(served) if waf::is_block(&served) => {}
            Ok(served) if served.status >= 500 || blocks::reason(&served).is_some() => extent = Extent::Lost,
            Ok(served) => failures.extend(waf::same_site(&plain, &served).map(|share| {
                let socket = SocketAddr::new(origin.target.address(), origin.port);
                Failure::shown_by("origin", socket)
                    .and("edge_status", probed.status)
                    .and("origin_status", served.status)
                    .and("similarity", (share * 100.0).round() / 100.0)
                    .instance(socket)
            })),
            Err(NetError::Closed | NetError::TlsRefused) => {}
            Err(_) => extent = Extent::Lost,
        }
    }
    Ok(super::verdict(failures, extent))
}

#[cfg(test)]
mod tests {
    use super::super::testing::{judged_after, judged_at, whole};
    use super::*;
    use crate::inspect::survey::{OriginServer, Survey};
    use crate::loopback::{Asked, Reply, WebServer};
    use crate::model::Scheme;
    use crate::net::testing::Bench;

    fn shop(_: &Asked) -> Reply {
        Reply::html("<title>Shop</title><p>Teapots, kettles and cups, sent to your door.")
    }

    fn firewall(asked: &Asked) -> Reply {
        if asked.query.contains("UNION") { Reply::new(403, "text/html", "No") } else { shop(asked) }
    }

    async fn verdict(edge: fn(&Asked) -> Reply, origin: fn(&Asked) -> Reply) -> Verdict {
        let (edge, origin) =
            (WebServer::start(None, edge).await.unwrap(), WebServer::start(None, origin).await.unwrap());
        let bench = Bench::new(&[edge.port, origin.port]).await;
        let target = bench.gate.locate(&"box.acme.test".parse().unwrap(), origin.port).await.unwrap();
        let origins = whole(vec![OriginServer { target, scheme: Scheme::Http, port: origin.port }]);
        judged_at(&CHECK, Survey { origins, ..Survey::default() }, &bench, edge.port).await
    }

    #[tokio::test]
    async fn all_three_parts_make_the_proof() {
        assert_eq!(verdict(firewall, shop).await.failures()[0].evidence["edge_status"], 403);
    }

    #[tokio::test]
    async fn an_origin_that_was_not_asked_keeps_its_finding() {
        let survey = Survey { origins: whole(Vec::new()), ..Survey::default() };
        let verdict = judged_after(&CHECK, survey, Failure::default().instance("192.0.2.7:443")).await;
        assert_eq!(verdict, Verdict::Partly { failures: Vec::new(), open: vec!["192.0.2.7:443".to_owned()] });
    }

    #[tokio::test]
    async fn any_part_missing_makes_none() {
        assert_eq!(verdict(shop, shop).await, Verdict::Pass);
        assert_eq!(verdict(firewall, firewall).await, Verdict::Pass);
        assert_eq!(verdict(firewall, |_| Reply::redirect("/login")).await, Verdict::Pass);
        assert_eq!(
            verdict(firewall, |_| Reply::html("<title>Shop</title><p>Sign in to the back office to go on.")).await,
            Verdict::Pass
        );
    }

    #[tokio::test]
    async fn a_rate_limit_or_a_refusal_of_any_query_tells_nothing() {
        let limits =
            |asked: &Asked| if asked.query.contains("UNION") { Reply::new(429, "text/html", "") } else { shop(asked) };
        let refuses =
            |asked: &Asked| if asked.query.is_empty() { shop(asked) } else { Reply::new(403, "text/html", "") };
        assert!(matches!(verdict(limits, shop).await, Verdict::CouldNotTell(_)));
        assert!(matches!(verdict(refuses, shop).await, Verdict::CouldNotTell(_)));
    }
}
