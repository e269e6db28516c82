//! Looks for the machine behind a CDN or a firewall, among those that the run has found to be the estate's own.

use super::note::Note;
use super::task::Edge;
use super::{StageContext, TaskOutput, WebContext, checks};
use crate::checks::{CatchAllBaseline, SiteSubject, Visit};
use crate::inspect::crawl_summary::{Collected, Completeness, CrawlSummary, OriginServer};
use crate::inspect::technologies::Technology;
use crate::inspect::{shape, waf};
use crate::model::{AssetKey, GapKind, Host, Presence, Relation, Site, Stage, sha256};
use crate::net::Target;
use crate::net::http::{Client, Request};

pub(super) fn candidate(cx: &StageContext, server: OriginServer) -> Option<Note> {
    let hints = |label: &str| ORIGIN_WORDS.iter().any(|word| label.contains(word));
    let likely = server
        .target
        .route()
        .name
        .as_ref()
        .is_none_or(|name| hints(name.first_label()));
    cx.settings
        .runs(Stage::Origins)
        .then_some(Note::Origin { server, likely })
}

/// A site whose origin is worth looking for. A firewall need not show itself, so any site with a name may have one.
/// The strings that provoke a firewall are sent only by the check, once another machine has served the same page.
pub(super) async fn edge(
    cx: &StageContext,
    client: &Client,
    front: &Visit,
    technologies: &[Technology],
) -> Option<Note> {
    let (site, path) = (client.site(), front.response.url.path());
    if !cx.settings.runs(Stage::Origins)
        || site.host.name().is_none()
        || !front.response.is_success()
        || shape::stored(path) != path
    {
        return None;
    }
    let is_fronted = technologies.iter().any(Technology::is_edge)
        || cx
            .gate
            .policy()
            .rules
            .cdn
            .provider(client.target().address())
            .is_some();
    if !is_fronted && !is_checked(cx) {
        return None;
    }
    // An origin is asked as a stranger, who may get another page than the one that was crawled.
    let title = match client.is_signed_in(path) {
        true => title_of(&page(client, path).await?),
        false => title_of(front),
    };
    Some(Note::Edge(Edge {
        target: client.target().clone(),
        site: site.clone(),
        is_fronted,
        path: path.to_owned(),
        title,
    }))
}

/// It can only add a finding. Whether one is fixed is decided by the site's crawl, which asks [`remembered`] origins.
pub(super) async fn run(cx: &WebContext, edge: &Edge, server: &OriginServer, out: &mut TaskOutput) {
    let direct = Client::new(
        &cx.gate,
        &server.target,
        &server.site(edge.site.host.clone()),
    );
    let Some(served) = page(&direct, &edge.path)
        .await
        .filter(|served| title_of(served) == edge.title)
    else {
        return;
    };
    let Ok(target) = cx.gate.renew(edge.target.clone()).await else {
        return;
    };
    let client = Client::new(&cx.gate, &target, &edge.site);
    let Some(front) = page(&client, &edge.path).await else {
        return out.gap(
            Stage::Origins,
            GapKind::CouldNotTell,
            &edge.site,
            "its page could not be fetched to compare",
        );
    };
    if waf::same_site(&front.response, &served.response).is_none() {
        return;
    }
    let mut proof = TaskOutput::default();
    let is_own_address = server.target.host() == edge.site.host;
    // A name that leads straight to the machine has nothing in front of it to be passed by.
    if is_checked(cx) && (edge.is_fronted || !is_own_address) {
        let origins = Collected {
            items: vec![server.clone()],
            extent: Completeness::Part,
        };
        let subject = SiteSubject {
            gate: &cx.gate,
            client: &client,
            front: &[front],
            pages: &[],
            crawled_whole: false,
            control: &CatchAllBaseline::new(&client),
            technologies: &[],
            survey: &CrawlSummary {
                origins,
                ..CrawlSummary::default()
            },
            feeds: &cx.feeds,
            earlier: &[],
        };
        drop(checks::site(cx, &subject, &|id| id == BYPASS, &mut proof).await);
    }
    // Another machine of the same CDN serves the page too, and is no origin.
    let is_edge = cx
        .fingerprints
        .recognise(&served.response, &served.page)
        .iter()
        .any(Technology::is_edge);
    let is_bypassed = proof
        .found
        .assets
        .values()
        .any(|found| found.presence == Presence::Seen);
    if is_bypassed || (edge.is_fronted && !is_edge && !is_own_address) {
        let service = AssetKey::service(server.target.address(), server.port);
        out.found
            .link(&AssetKey::site(&edge.site), Relation::RelatedTo, &service);
    }
    out.found.merge(proof.found);
    out.gaps.extend(proof.gaps);
}

fn is_checked(cx: &StageContext) -> bool {
    cx.settings.runs(Stage::Checks) && !cx.settings.checks_off.iter().any(|off| off == BYPASS)
}

/// The origins that the version before knew of a site, as far as a lookup made now still leads to them.
pub(super) async fn remembered(cx: &StageContext, site: &Site) -> Collected<OriginServer> {
    if !cx.settings.runs(Stage::Origins) {
        return Collected::default();
    }
    let (mut items, mut lost) = (Vec::new(), false);
    for service in cx
        .memory
        .linked(&AssetKey::site(site), Relation::RelatedTo)
        .await
    {
        if service.socket().is_some() {
            let server = way_to(cx, &service).await;
            lost |= server.is_none();
            items.extend(server);
        }
    }
    Collected {
        items,
        extent: Completeness::unless_lost(lost),
    }
}

/// A target for a service of the version before, through a lookup made now of a site that it served.
pub(super) async fn way_to(cx: &StageContext, service: &AssetKey) -> Option<OriginServer> {
    let socket = service.socket()?;
    for served in cx
        .memory
        .linked(service, Relation::Serves)
        .await
        .into_iter()
        .take(MAX_LOOKUPS)
    {
        let Ok(site) = served.value.parse::<Site>() else {
            continue;
        };
        let targets = match &site.host {
            _ if cx.gate.policy().rules.check_host(&site.host).is_err() => continue,
            Host::Name(name) => cx.gate.resolve(name).await.targets(),
            Host::Address(address) => vec![Target::direct(*address)],
        };
        if let Some(target) = targets
            .into_iter()
            .find(|target| target.address() == socket.ip())
        {
            return Some(OriginServer {
                target,
                scheme: site.scheme,
                port: socket.port(),
            });
        }
    }
    None
}

async fn page(client: &Client, path: &str) -> Option<Visit> {
    let answer = client
        .fetch(Request::get(path).anonymous().up_to(waf::COMPARED_BYTES))
        .await
        .ok()?;
    answer.is_success().then(|| answer.into())
}

fn title_of(visit: &Visit) -> String {
    sha256(visit.page.title.as_deref().unwrap_or_default().as_bytes())
}

const BYPASS: &str = "waf_bypass";
const ORIGIN_WORDS: [&str; 7] = [
    "origin", "direct", "backend", "real", "source", "upstream", "nocdn",
];
const MAX_LOOKUPS: usize = 10;

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU16, Ordering};

    use crate::loopback::{StubResponse, WebServer};
    use crate::stages::testing::Estate;

    const SHOP: &str =
        "<title>Shop</title><p>Teapots, kettles and cups, sent to your door within the week.";

    /// The origin answers with the status that the cell holds.
    async fn estate() -> (Estate, [WebServer; 2], Arc<AtomicU16>) {
        let edge = WebServer::start(None, |asked| match asked.query.contains("script") {
            true => StubResponse::new(403, "text/html", "Forbidden"),
            false => StubResponse::html(SHOP),
        });
        let status = Arc::new(AtomicU16::new(200));
        let kept = status.clone();
        let origin = WebServer::start(None, move |asked| match asked.host.as_str() {
            "shop.acme.test" => StubResponse::new(kept.load(Ordering::SeqCst), "text/html", SHOP),
            _ => StubResponse::html("<title>Other</title>"),
        });
        let servers = [edge.await.unwrap(), origin.await.unwrap()];
        (
            Estate::new(&[servers[0].port, servers[1].port]).await,
            servers,
            status,
        )
    }

    #[tokio::test]
    async fn the_origin_is_found_in_either_order_and_across_a_resume() {
        let (mut estate, [edge, origin], _) = estate().await;
        let (edge, origin) = (("shop", edge.port), ("box", origin.port));
        for (order, resumes) in [
            ([edge, origin], false),
            ([origin, edge], false),
            ([edge, origin], true),
            ([origin, edge], true),
        ] {
            estate.forget();
            estate.resumes_after_each_task = resumes;
            let run = estate.scan(&order).await;
            assert_eq!(
                run.findings("waf_bypass")
                    .iter()
                    .map(|found| &found["host"])
                    .collect::<Vec<_>>(),
                ["shop.acme.test"]
            );
        }
    }

    #[tokio::test]
    async fn a_bypass_is_fixed_only_when_the_origin_refuses() {
        let (mut estate, [edge, origin], status) = estate().await;
        let sites = [("shop", edge.port), ("box", origin.port)];
        estate.scan(&sites).await;
        for (answer, is_fixed) in [(503, false), (403, true)] {
            status.store(answer, Ordering::SeqCst);
            let run = estate.scan(&sites).await;
            assert!(run.findings("waf_bypass").is_empty());
            assert_eq!(run.fixes("waf_bypass"), is_fixed, "{answer}");
        }
    }
}
