//! Asks each web port of an address for one name: its certificate and its front page.

use futures_util::{StreamExt, stream};

use super::crawl::FRONT_BYTES;
use super::leads::Leads;
use super::service::Service;
use super::warm::Front;
use super::wildcard::Shape;
use super::{Context, Output, Task, advised, certificate, offer, origins, virtual_hosts};
use crate::checks::Visit;
use crate::inspect::survey::OriginServer;
use crate::inspect::technologies::Technology;
use crate::inspect::{headers, shape, similarity};
use crate::model::{AssetKey, Direction, DomainName, GapKind, Origin, Relation, Scheme, Site, Stage};
use crate::net::dns::Resolution;
use crate::net::http::{Client, Request};
use crate::net::{NetError, Target};
use crate::plugins::Aim;
use crate::scope::Reach;

/// `services` is the result of the address's port scan.
pub(super) async fn run(cx: &Context, target: &Target, services: &str, out: &mut Output) {
    let services: Vec<Service> = serde_json::from_str(services).unwrap_or_default();
    let visits = stream::iter(services).map(|service| async move {
        let mut out = Output::default();
        for scheme in service.schemes() {
            if Box::pin(visit(cx, target, &service, *scheme, &mut out)).await {
                return (out, Some(OriginServer { target: target.clone(), scheme: *scheme, port: service.port }));
            }
        }
        (out, None)
    });
    let mut servers = Vec::new();
    for (part, server) in visits.buffered(AT_ONCE).collect::<Vec<_>>().await {
        servers.extend(server);
        out.found.merge(part.found);
        out.tasks.extend(part.tasks);
        out.gaps.extend(part.gaps);
    }
    // Only the estate's own machines are asked for other names than the one that led to them.
    let policy = cx.gate.policy();
    let is_own = policy.rules.owns(target.address()) || !policy.rules.is_providers(target.route());
    if is_own && policy.rules.reach(target.route()) == Ok(Reach::AllPorts) {
        servers.iter().for_each(|server| virtual_hosts::offer(cx, server, out));
        cx.post(servers.into_iter().filter_map(|server| origins::candidate(cx, server)).collect(), out).await;
    }
}

/// Whether a name that gives its branch's wildcard answer has a site of its own there. `None` if that cannot be told.
pub(super) async fn differs_from_siblings(cx: &Context, name: &DomainName, resolution: &Resolution) -> Option<bool> {
    let sibling = Shape::under(&name.parent()?).instance()?;
    let Some(own) = resolution.targets().into_iter().next() else { return Some(false) };
    if !cx.settings.runs(Stage::Sites) {
        return None;
    }
    let control = cx.gate.resolve(&sibling).await.targets().into_iter().next()?;
    let mut verdict = Some(false);
    for scheme in [Scheme::Https, Scheme::Http].into_iter().filter(|scheme| cx.ports.contains(&scheme.default_port())) {
        let front = async |target: &Target| {
            let site = Site { scheme, host: target.host(), port: scheme.default_port() };
            let response = Client::new(&cx.gate, target, &site).try_once(Request::get("/").up_to(64 * 1024)).await?;
            let label = target.route().name.as_ref().map_or("", DomainName::first_label);
            let text = format!("{} {}", response.header("location").unwrap_or_default(), response.text());
            Ok::<_, NetError>((response.status, text.replace(&target.host().to_string(), "").replace(label, "")))
        };
        match tokio::join!(front(&own), front(&control)) {
            (Ok(own), Ok(control)) if own.0 == control.0 && similarity::of(&own.1, &control.1) >= 0.9 => {}
            (Ok((429 | 503, _)), _) | (_, Ok((429 | 503, _))) => verdict = None,
            (Ok(_), Ok(_) | Err(NetError::TlsRefused | NetError::Broken)) => return Some(true),
            // What a made-up name is refused in the same way shows no site of its own.
            (Err(own), Err(control)) if own == control && own != NetError::Silent => {}
            _ => verdict = None,
        }
    }
    verdict
}

async fn visit(cx: &Context, target: &Target, service: &Service, scheme: Scheme, out: &mut Output) -> bool {
    let site = Site { scheme, host: target.host(), port: service.port };
    let (key, service_key) = (AssetKey::site(&site), AssetKey::service(target.address(), service.port));
    let Some(path) = cx.gate.policy().rules.entry_paths(&site).into_iter().next() else { return false };
    cx.warm.make_room().await;
    let client = Client::new(&cx.gate, target, &site);
    let sure = service.identity.protocol.is_some();
    let outcome = if sure {
        client.follow_up_to(&path, FRONT_BYTES).await
    } else {
        client.try_once(Request::get(path).up_to(FRONT_BYTES)).await.map(|only| vec![only])
    };
    if let Some(handshake) = client.handshake() {
        certificate::report(cx, target, site.port, if outcome.is_ok() { &key } else { &service_key }, handshake, out);
    }
    let visits: Vec<Visit> = match outcome {
        Ok(hops) => hops.into_iter().map(Visit::from).collect(),
        Err(error) => {
            if sure && !matches!(error, NetError::OutOfScope(_)) {
                out.gap(Stage::Sites, GapKind::HostUnreachable, &site, error);
            }
            return false;
        }
    };
    let (Some(first), Some(last)) = (visits.first(), visits.last()) else { return false };
    let technologies = cx.fingerprints.recognise(&last.response, &last.page);
    let versions = technologies
        .iter()
        .filter_map(|technology| Some((technology.name.clone(), technology.version.clone()?.into())));
    let landing = last.response.location().or_else(|| (visits.len() > 1).then(|| last.response.url.clone()));
    let stored = |url: url::Url| Some(format!("{}{}", Site::of(&url)?, shape::stored(url.path())));
    let names = |chosen: fn(&Technology) -> bool| -> Vec<&String> {
        technologies.iter().filter(|technology| chosen(technology)).map(|technology| &technology.name).collect()
    };
    // Many names share one port, so it is a site's own name that says why it is the estate's.
    let parent = site.host.name().map_or_else(|| service_key.clone(), AssetKey::name);
    out.found.link(&service_key, Relation::Serves, &key);
    out.found
        .seen(&key)
        .from(Origin::new("http", &parent))
        .set("status_code", first.response.status)
        .set("title", last.page.title.as_ref().filter(|_| last.response.location().is_none()))
        .set("redirects_to", landing.and_then(stored))
        .set("technologies", names(|_| true))
        .set("behind", names(Technology::is_edge))
        .set("ai_products", names(|technology| technology.category.as_deref() == Some("ai")))
        .set("versions", Some(versions.collect::<serde_json::Map<_, _>>()).filter(|versions| !versions.is_empty()))
        .set("headers", headers::describing(&last.response))
        .set("http2", client.handshake().is_some_and(|handshake| handshake.http2).then_some(true));
    out.found.settle(&key, Relation::Serves, Direction::In);
    Box::pin(advised::describe_site(cx, &key, last, &technologies, out)).await;
    let shown = || names(|_| true).into_iter().cloned().collect();
    offer::scanners(cx, || Aim::Site { target: target.clone(), site: site.clone(), technologies: shown() }, out);

    let (mut redirects, mut named) = (Leads::default(), Leads::default());
    for Visit { response, page } in &visits {
        response.location().iter().for_each(|url| redirects.url(cx, url));
        page.urls().for_each(|url| named.url(cx, url));
        named.text(cx, &headers::all_values(response));
        named.text(cx, &response.text());
    }
    redirects.offer(cx, Stage::Sites, "redirect", &key, Relation::PointsTo, out);
    named.offer(cx, Stage::Sites, "page", &key, Relation::RelatedTo, out);
    out.found.settle(&key, Relation::PointsTo, Direction::Out);
    let crawl = Task::Crawl { target: target.clone(), site, server: service.identity.clone() };
    // A worker's crawl may fall to another worker, and an unsure port's redirects have not been followed.
    if crawl.is_wanted(&cx.settings) && !cx.relays_notes && sure {
        cx.warm.keep(client, Front { hops: visits, technologies });
    }
    out.tasks.push(crawl);
    true
}

const AT_ONCE: usize = 4;
