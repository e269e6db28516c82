//! Looks for the origin server behind a CDN or WAF, among the servers that the run has found to
//! belong to the organisation.

use super::shared_fact::SharedFact;
use super::task::ProtectedSite;
use super::{StageContext, TaskOutput, WebContext, checks};
use crate::checks::{CatchAllBaseline, SiteSubject, Visit};
use crate::inspect::crawl_summary::{Collected, Completeness, CrawlSummary, OriginServer};
use crate::inspect::technologies::Technology;
use crate::inspect::{shape, waf};
use crate::model::{AssetKey, GapKind, Host, Presence, Relation, Site, Stage, sha256};
use crate::net::Target;
use crate::net::http::{Client, Request};

/// Returns the fact that `server` may be an origin, if the stage is enabled.
pub(super) fn candidate(cx: &StageContext, server: OriginServer) -> Option<SharedFact> {
    let hints = |label: &str| ORIGIN_WORDS.iter().any(|word| label.contains(word));
    let likely = server
        .target
        .route()
        .name
        .as_ref()
        .is_none_or(|name| hints(name.first_label()));
    cx.settings
        .runs(Stage::Origins)
        .then_some(SharedFact::Origin { server, likely })
}

/// Returns a fact if the site's origin is worth looking for. A WAF may be invisible, so any site
/// with a name qualifies. The payloads that trigger a WAF are sent only by the check, after another
/// server has returned the same page.
pub(super) async fn protected_site(
    cx: &StageContext,
    client: &Client,
    front: &Visit,
    technologies: &[Technology],
) -> Option<SharedFact> {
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
    if !is_fronted && !is_bypass_check_enabled(cx) {
        return None;
    }
    // An origin is requested without credentials, which may yield a different page from the one
    // that was crawled.
    let title = if client.is_signed_in(path) {
        title_digest(&fetch_page(client, path).await?)
    } else {
        title_digest(front)
    };
    Some(SharedFact::ProtectedSite(ProtectedSite {
        target: client.target().clone(),
        site: site.clone(),
        is_fronted,
        path: path.to_owned(),
        title,
    }))
}

/// Tests whether `server` is the origin of a protected site. This can only add a finding. The
/// site's crawl decides whether one is fixed, by requesting the [`previous_origins`].
pub(super) async fn run(
    cx: &WebContext,
    protected: &ProtectedSite,
    server: &OriginServer,
    out: &mut TaskOutput,
) {
    let direct = Client::new(
        &cx.gate,
        &server.target,
        &server.site(protected.site.host.clone()),
    );
    let Some(served) = fetch_page(&direct, &protected.path)
        .await
        .filter(|served| title_digest(served) == protected.title)
    else {
        return;
    };
    let Ok(target) = cx.gate.renew(protected.target.clone()).await else {
        return;
    };
    let client = Client::new(&cx.gate, &target, &protected.site);
    let Some(front) = fetch_page(&client, &protected.path).await else {
        return out.gap(
            Stage::Origins,
            GapKind::CouldNotTell,
            &protected.site,
            "its page could not be fetched to compare",
        );
    };
    if waf::same_site(&front.response, &served.response).is_none() {
        return;
    }
    let mut check_output = TaskOutput::default();
    let is_own_address = server.target.host() == protected.site.host;
    // If the name resolves straight to this server, there is nothing in front of it to bypass.
    if is_bypass_check_enabled(cx) && (protected.is_fronted || !is_own_address) {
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
        // This task cannot prove a fix, so the findings that passed are ignored.
        let _ = checks::site(cx, &subject, &|id| id == BYPASS, &mut check_output).await;
    }
    // Another server of the same CDN returns the page too, but is not an origin.
    let is_edge = cx
        .fingerprints
        .recognise(&served.response, &served.page)
        .iter()
        .any(Technology::is_edge);
    let is_bypassed = check_output
        .found
        .assets
        .values()
        .any(|found| found.presence == Presence::Seen);
    if is_bypassed || (protected.is_fronted && !is_edge && !is_own_address) {
        let service = AssetKey::service(server.target.address(), server.port);
        out.found.link(
            &AssetKey::site(&protected.site),
            Relation::RelatedTo,
            &service,
        );
    }
    out.found.merge(check_output.found);
    out.gaps.extend(check_output.gaps);
}

fn is_bypass_check_enabled(cx: &StageContext) -> bool {
    cx.settings.runs(Stage::Checks) && !cx.settings.checks_off.iter().any(|off| off == BYPASS)
}

/// Returns the site's origins in the previous version, as far as a fresh lookup still leads to
/// them.
pub(super) async fn previous_origins(cx: &StageContext, site: &Site) -> Collected<OriginServer> {
    if !cx.settings.runs(Stage::Origins) {
        return Collected::default();
    }
    let (mut items, mut lost) = (Vec::new(), false);
    for service in cx
        .previous
        .linked(&AssetKey::site(site), Relation::RelatedTo)
        .await
    {
        if service.socket().is_some() {
            let server = locate_server(cx, &service).await;
            lost |= server.is_none();
            items.extend(server);
        }
    }
    Collected {
        items,
        extent: Completeness::unless_lost(lost),
    }
}

/// Finds a target for a service of the previous version, by resolving the sites that it served.
pub(super) async fn locate_server(cx: &StageContext, service: &AssetKey) -> Option<OriginServer> {
    let socket = service.socket()?;
    for served in cx
        .previous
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

async fn fetch_page(client: &Client, path: &str) -> Option<Visit> {
    let response = client
        .fetch(Request::get(path).anonymous().up_to(waf::COMPARED_BYTES))
        .await
        .ok()?;
    response.is_success().then(|| response.into())
}

fn title_digest(visit: &Visit) -> String {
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
    use crate::stages::testing::TestEstate;

    const SHOP: &str =
        "<title>Shop</title><p>Teapots, kettles and cups, sent to your door within the week.";

    /// Starts a WAF and an origin. The origin responds with the status in the returned atomic.
    async fn estate() -> (TestEstate, [WebServer; 2], Arc<AtomicU16>) {
        let edge = WebServer::start(None, |request| match request.query.contains("script") {
            true => StubResponse::new(403, "text/html", "Forbidden"),
            false => StubResponse::html(SHOP),
        });
        let status = Arc::new(AtomicU16::new(200));
        let kept = status.clone();
        let origin = WebServer::start(None, move |request| match request.host.as_str() {
            "shop.acme.test" => StubResponse::new(kept.load(Ordering::SeqCst), "text/html", SHOP),
            _ => StubResponse::html("<title>Other</title>"),
        });
        let servers = [edge.await.unwrap(), origin.await.unwrap()];
        (
            TestEstate::new(&[servers[0].port, servers[1].port]).await,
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
            estate.clear_previous_version();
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
        for (code, is_fixed) in [(503, false), (403, true)] {
            status.store(code, Ordering::SeqCst);
            let run = estate.scan(&sites).await;
            assert!(run.findings("waf_bypass").is_empty());
            assert_eq!(run.fixes("waf_bypass"), is_fixed, "{code}");
        }
    }
}
