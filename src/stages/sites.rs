//! Finds the web sites of one name on one address: fetches the certificate and the front page from
//! each web port.

use futures_util::{StreamExt, stream};

use super::closed_ports::{self, PortStates};
use super::connection_cache::CachedFrontPage;
use super::leads::Leads;
use super::open_port::OpenPort;
use super::recognition::{FRONT_PAGE_BYTES, PreviousAppearance, fetch_front_page};
use super::{
    PortSet, StageContext, Task, TaskOutput, WebContext, certificate, follow_up, model_hooks,
    origins, virtual_hosts,
};
use crate::checks::{CatchAllBaseline, Visit};
use crate::inspect::crawl_summary::OriginServer;
use crate::inspect::technologies::Technology;
use crate::inspect::{headers, shape};
use crate::model::Attribute;
use crate::model::{
    AssetKey, AssetType, Evidence, GapKind, Observation, Origin, Relation, Scheme, Site, Stage,
};
use crate::net::http::{Client, Request};
use crate::net::tls::Handshake;
use crate::net::{NetError, PortState, Prober, Target};
use crate::scanners::ScanTarget;
use crate::scope::AllowedPorts;

/// Visits each web port in `services`, which is the result of the address's port scan.
pub(super) async fn run(
    cx: &WebContext,
    target: &Target,
    set: &PortSet,
    services: &[OpenPort],
    out: &mut TaskOutput,
) {
    Box::pin(record_closed_ports(cx, target, set, services, out)).await;
    let visits = stream::iter(services.to_vec()).map(|service| async move {
        let mut out = TaskOutput::default();
        for scheme in service.schemes() {
            if Box::pin(visit(cx, target, &service, *scheme, &mut out)).await {
                return (
                    out,
                    Some(OriginServer {
                        target: target.clone(),
                        scheme: *scheme,
                        port: service.port,
                    }),
                );
            }
        }
        (out, None)
    });
    let mut servers = Vec::new();
    for (part, server) in visits.buffered(CONCURRENT_PORTS).collect::<Vec<_>>().await {
        servers.extend(server);
        out.merge(part);
    }
    // Only the organisation's own servers are sent host names other than the one that resolved to
    // them.
    let policy = cx.gate.policy();
    let is_own =
        policy.rules.owns(target.address()) || !policy.rules.is_third_party_hosted(target.route());
    if is_own && policy.rules.allowed_ports(target.route()) == Ok(AllowedPorts::AllPorts) {
        for server in &servers {
            virtual_hosts::queue(cx, server, out);
        }
        out.set_facts(
            &servers
                .into_iter()
                .filter_map(|server| origins::candidate(cx, server))
                .collect::<Vec<_>>(),
        );
    }
}

/// Records the known sites of a name as gone if the name has moved to this address and their port
/// is closed here.
async fn record_closed_ports(
    cx: &StageContext,
    target: &Target,
    set: &PortSet,
    services: &[OpenPort],
    out: &mut TaskOutput,
) {
    for (site, known) in cx.previous.sites(&target.host()).await {
        let is_open = services.iter().any(|service| service.port == site.port);
        let was_here = known
            .places
            .keys()
            .any(|socket| socket.ip() == target.address());
        if is_open || was_here || !set.holds(site.port, &cx.ports) {
            continue;
        }
        let prober = Prober::new(&cx.gate, target);
        let mut states = PortStates::from_iter(prober.scan(&[site.port], 1).await);
        if states.get(&site.port) == Some(&PortState::Closed) {
            states.extend(
                services
                    .first()
                    .map(|service| (service.port, PortState::Open)),
            );
            let confirmed =
                closed_ports::confirm(cx, (target, &prober), &[site.port], &[], &mut states).await;
            if let Some((_, evidence @ Evidence::Absent(_))) = confirmed.into_iter().next() {
                out.found.record(&AssetKey::site(&site), evidence);
            }
        }
    }
}

/// Fetches and records one site, and queues its crawl. Returns whether a site responded.
async fn visit(
    cx: &WebContext,
    target: &Target,
    service: &OpenPort,
    scheme: Scheme,
    out: &mut TaskOutput,
) -> bool {
    let site = Site {
        scheme,
        host: target.host(),
        port: service.port,
    };
    let key = AssetKey::site(&site);
    let service_key = AssetKey::service(target.address(), service.port);
    let Some(path) = cx.gate.policy().rules.entry_paths(&site).into_iter().next() else {
        return false;
    };
    cx.connections.wait_for_capacity().await;
    let client = Client::new(&cx.gate, target, &site);
    let is_identified = service.identity.protocol.is_some();
    let result = if is_identified {
        client.follow_up_to(&path, FRONT_PAGE_BYTES).await
    } else {
        client
            .try_once(Request::get(path).up_to(FRONT_PAGE_BYTES))
            .await
            .map(|only| vec![only])
    };
    let previous_appearance = PreviousAppearance::of(cx, &client).await;
    let mut visits: Vec<Visit> = match result {
        Ok(hops) => hops.into_iter().map(Visit::from).collect(),
        Err(error) => {
            record_failure(cx, &client, previous_appearance.as_ref(), &error, out);
            if is_identified && !matches!(error, NetError::OutOfScope(_)) {
                out.gap(Stage::Sites, GapKind::HostUnreachable, &site, error);
            }
            return false;
        }
    };
    let crawl = Task::Crawl {
        target: target.clone(),
        site: site.clone(),
        server: service.identity.clone(),
    };
    // A block page may have replaced only that one response, so the page is fetched again.
    if let Some(previous_appearance) = previous_appearance
        .as_ref()
        .filter(|previous_appearance| !previous_appearance.matches_front_page(&visits))
    {
        visits = fetch_front_page(cx, &client)
            .await
            .filter(|again| previous_appearance.matches_front_page(again))
            .unwrap_or(visits);
    }
    if let Some(previous_appearance) = previous_appearance
        .filter(|previous_appearance| !previous_appearance.matches_front_page(&visits))
    {
        let recognition = Box::pin(previous_appearance.recognise(
            cx,
            &CatchAllBaseline::new(&client),
            &client,
            &visits,
        ))
        .await;
        previous_appearance.preserve(&client, out);
        if let Some(doubt) = recognition.doubt().filter(|_| recognition.is_obscured()) {
            describe_front(out.found.record(&key, Evidence::unknown(doubt)), &visits)
                .at(client.socket());
            if let Some(handshake) = own_handshake(cx, &client).await {
                certificate::report(cx, target, site.port, &key, handshake, out);
            }
            out.gap(Stage::Sites, GapKind::CouldNotTell, &site, doubt);
            out.tasks.push(crawl);
            return true;
        }
    }
    if let Some(handshake) = client.handshake() {
        certificate::report(cx, target, site.port, &key, handshake, out);
    }
    let (Some(first), Some(last)) = (visits.first(), visits.last()) else {
        return false;
    };
    let technologies = cx.fingerprints.recognise(&last.response, &last.page);
    let versions = technologies.iter().filter_map(|technology| {
        Some((technology.name.clone(), technology.version.clone()?.into()))
    });
    let names = |chosen: fn(&Technology) -> bool| -> Vec<&String> {
        technologies
            .iter()
            .filter(|technology| chosen(technology))
            .map(|technology| &technology.name)
            .collect()
    };
    // Many names share one port, so the site is attributed to its name rather than to the service.
    let parent = site
        .host
        .name()
        .map_or_else(|| service_key.clone(), AssetKey::name);
    out.found.link(&service_key, Relation::Serves, &key);
    describe_front(out.found.seen(&key), &visits)
        .from(Origin::new("http", &parent))
        .set_attribute(Attribute::Technologies, names(|_| true))
        .set_attribute(Attribute::Behind, names(Technology::is_edge))
        .set_attribute(
            Attribute::AiProducts,
            names(|technology| technology.category.as_deref() == Some("ai")),
        )
        .set_attribute(
            Attribute::Versions,
            Some(versions.collect::<serde_json::Map<_, _>>())
                .filter(|versions| !versions.is_empty()),
        )
        .set_attribute(Attribute::Headers, headers::for_storage(&last.response))
        .set_attribute(
            Attribute::Http2,
            client
                .handshake()
                .is_some_and(|handshake| handshake.http2)
                .then_some(true),
        )
        .at(client.socket());
    Box::pin(model_hooks::describe_site(
        cx,
        &key,
        last,
        &technologies,
        out,
    ))
    .await;
    let shown = || names(|_| true).into_iter().cloned().collect();
    follow_up::queue_scanners(
        cx,
        || ScanTarget::Site {
            target: target.clone(),
            site: site.clone(),
            technologies: shown(),
        },
        out,
    );

    let (mut redirects, mut named) = (Leads::default(), Leads::default());
    for Visit { response, page } in &visits {
        if let Some(url) = response.location() {
            redirects.add_url(cx, &url);
        }
        for url in page.urls() {
            named.add_url(cx, url);
        }
        named.add_text(cx, &headers::all_values(response));
        named.add_text(cx, &response.text());
    }
    redirects.queue(cx, Stage::Sites, "redirect", &key, Relation::PointsTo, out);
    named.queue(cx, Stage::Sites, "page", &key, Relation::RelatedTo, out);
    // A redirect within the site that was not followed may lead on to another host, so the old
    // edges are kept in that case.
    if last
        .response
        .location()
        .is_none_or(|next| !site.holds(&next))
    {
        out.found
            .replace_edges(&key, Relation::PointsTo, &client.proof(&first.response));
    }
    // The connection is not cached in a worker, because another worker may get the crawl, nor for
    // an unidentified port, because its redirects have not been followed.
    if crawl.is_wanted(&cx.settings) && cx.keeps_connections && is_identified {
        cx.connections.insert(
            client,
            CachedFrontPage {
                hops: visits,
                technologies,
            },
        );
    }
    out.tasks.push(crawl);
    true
}

fn describe_front<'a>(site: &'a mut Observation, visits: &[Visit]) -> &'a mut Observation {
    let (Some(first), Some(last)) = (visits.first(), visits.last()) else {
        return site;
    };
    let landing = last
        .response
        .location()
        .or_else(|| (visits.len() > 1).then(|| last.response.url.clone()));
    let stored = |url: url::Url| Some(format!("{}{}", Site::of(&url)?, shape::stored(url.path())));
    site.set_attribute(Attribute::StatusCode, first.response.status)
        .set_attribute(
            Attribute::Title,
            last.page
                .title
                .as_ref()
                .filter(|_| last.response.location().is_none()),
        )
        .set_attribute(Attribute::RedirectsTo, landing.and_then(stored))
}

/// Records a failed request for the front page. If no site was known, the port's certificate is
/// still recorded when the TLS handshake succeeded.
fn record_failure(
    cx: &StageContext,
    client: &Client,
    previous_appearance: Option<&PreviousAppearance>,
    error: &NetError,
    out: &mut TaskOutput,
) {
    let (target, site) = (client.target(), client.site());
    match (previous_appearance, client.refusal(error)) {
        (None, _) => {
            if let Some(handshake) = client.handshake() {
                certificate::report(
                    cx,
                    target,
                    site.port,
                    &AssetKey::service(target.address(), site.port),
                    handshake,
                    out,
                );
            }
        }
        (Some(previous_appearance), Some(refusal)) => {
            let doubt = (!previous_appearance.is_new_address)
                .then_some("its server refuses the TLS handshake, as a ban may too");
            out.found.record(
                &AssetKey::site(site),
                Evidence::Absent(refusal.doubted(doubt)),
            );
        }
        (Some(_), None) => {
            out.found
                .record(&AssetKey::site(site), error.clone().into());
        }
    }
}

/// Returns the TLS handshake of an obscured site, unless the certificate may belong to whatever
/// responds in its place.
async fn own_handshake(cx: &StageContext, client: &Client) -> Option<Handshake> {
    let handshake = client.handshake()?;
    let certificate = AssetKey::new(
        AssetType::Certificate,
        &handshake.certificate.as_ref()?.sha256,
    );
    let known = cx
        .previous
        .linked(&AssetKey::site(client.site()), Relation::HasCertificate)
        .await;
    (handshake.distrust.is_none() || known.contains(&certificate)).then_some(handshake)
}

const CONCURRENT_PORTS: usize = 4;
