//! Asks each web port of an address for one name: its certificate and its front page.

use futures_util::{StreamExt, stream};

use super::closed_ports::{self, States};
use super::leads::Leads;
use super::recognition::{FRONT_BYTES, Remembered, fetch_front};
use super::service::Service;
use super::warm::Front;
use super::{
    PortSet, StageContext, Task, TaskOutput, WebContext, advised, certificate, offer, origins,
    virtual_hosts,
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

/// `services` is the result of the address's port scan.
pub(super) async fn run(
    cx: &WebContext,
    target: &Target,
    set: &PortSet,
    services: &[Service],
    out: &mut TaskOutput,
) {
    Box::pin(note_refusals(cx, target, set, services, out)).await;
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
    for (part, server) in visits.buffered(AT_ONCE).collect::<Vec<_>>().await {
        servers.extend(server);
        out.merge(part);
    }
    // Only the estate's own machines are asked for other names than the one that led to them.
    let policy = cx.gate.policy();
    let is_own =
        policy.rules.owns(target.address()) || !policy.rules.is_third_party_hosted(target.route());
    if is_own && policy.rules.allowed_ports(target.route()) == Ok(AllowedPorts::AllPorts) {
        servers
            .iter()
            .for_each(|server| virtual_hosts::offer(cx, server, out));
        out.leave_notes(
            &servers
                .into_iter()
                .filter_map(|server| origins::candidate(cx, server))
                .collect::<Vec<_>>(),
        );
    }
}

/// Denies the known sites of a name that has moved to this address, if their port is closed here.
async fn note_refusals(
    cx: &StageContext,
    target: &Target,
    set: &PortSet,
    services: &[Service],
    out: &mut TaskOutput,
) {
    for (site, known) in cx.memory.sites(&target.host()).await {
        let is_open = services.iter().any(|service| service.port == site.port);
        let was_here = known
            .places
            .keys()
            .any(|place| place.ip() == target.address());
        if is_open || was_here || !set.holds(site.port, &cx.ports) {
            continue;
        }
        let prober = Prober::new(&cx.gate, target);
        let mut states = States::from_iter(prober.scan(&[site.port], 1).await);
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

async fn visit(
    cx: &WebContext,
    target: &Target,
    service: &Service,
    scheme: Scheme,
    out: &mut TaskOutput,
) -> bool {
    let site = Site {
        scheme,
        host: target.host(),
        port: service.port,
    };
    let (key, service_key) = (
        AssetKey::site(&site),
        AssetKey::service(target.address(), service.port),
    );
    let Some(path) = cx.gate.policy().rules.entry_paths(&site).into_iter().next() else {
        return false;
    };
    cx.warm.make_room().await;
    let client = Client::new(&cx.gate, target, &site);
    let sure = service.identity.protocol.is_some();
    let outcome = if sure {
        client.follow_up_to(&path, FRONT_BYTES).await
    } else {
        client
            .try_once(Request::get(path).up_to(FRONT_BYTES))
            .await
            .map(|only| vec![only])
    };
    let remembered = Remembered::of(cx, &client).await;
    let mut visits: Vec<Visit> = match outcome {
        Ok(hops) => hops.into_iter().map(Visit::from).collect(),
        Err(error) => {
            note_failure(cx, &client, remembered.as_ref(), &error, out);
            if sure && !matches!(error, NetError::OutOfScope(_)) {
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
    // Something else may have answered just that one request.
    if let Some(remembered) = remembered
        .as_ref()
        .filter(|remembered| !remembered.has_front(&visits))
    {
        visits = fetch_front(cx, &client)
            .await
            .filter(|again| remembered.has_front(again))
            .unwrap_or(visits);
    }
    if let Some(remembered) = remembered.filter(|remembered| !remembered.has_front(&visits)) {
        let recognition =
            Box::pin(remembered.recognise(cx, &CatchAllBaseline::new(&client), &client, &visits))
                .await;
        remembered.preserve(&client, out);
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
    // Many names share one port, so it is a site's own name that says why it is the estate's.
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
    Box::pin(advised::describe_site(cx, &key, last, &technologies, out)).await;
    let shown = || names(|_| true).into_iter().cloned().collect();
    offer::scanners(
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
        response
            .location()
            .iter()
            .for_each(|url| redirects.url(cx, url));
        page.urls().for_each(|url| named.url(cx, url));
        named.text(cx, &headers::all_values(response));
        named.text(cx, &response.text());
    }
    redirects.offer(cx, Stage::Sites, "redirect", &key, Relation::PointsTo, out);
    named.offer(cx, Stage::Sites, "page", &key, Relation::RelatedTo, out);
    // A redirect that could not be followed may have led on to another host.
    if last
        .response
        .location()
        .is_none_or(|next| !site.holds(&next))
    {
        out.found
            .replace_edges(&key, Relation::PointsTo, &client.proof(&first.response));
    }
    // A worker's crawl may fall to another worker, and an unsure port's redirects have not been followed.
    if crawl.is_wanted(&cx.settings) && cx.keeps_connections && sure {
        cx.warm.keep(
            client,
            Front {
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

/// Where no site was known, a handshake that no HTTP followed still shows the port's certificate.
fn note_failure(
    cx: &StageContext,
    client: &Client,
    remembered: Option<&Remembered>,
    error: &NetError,
    out: &mut TaskOutput,
) {
    let (target, site) = (client.target(), client.site());
    match (remembered, client.refusal(error)) {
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
        (Some(remembered), Some(refusal)) => {
            let doubt = (!remembered.is_new_address)
                .then_some("its server refuses the TLS handshake, as a ban may too");
            out.found.record(
                &AssetKey::site(site),
                Evidence::Absent(refusal.doubted(doubt)),
            );
        }
        (Some(_), None) => drop(
            out.found
                .record(&AssetKey::site(site), error.clone().into()),
        ),
    }
}

/// The handshake with a site that cannot be seen, unless it may be that of whatever stands in the way.
async fn own_handshake(cx: &StageContext, client: &Client) -> Option<Handshake> {
    let handshake = client.handshake()?;
    let certificate = AssetKey::new(
        AssetType::Certificate,
        &handshake.certificate.as_ref()?.sha256,
    );
    let known = cx
        .memory
        .linked(&AssetKey::site(client.site()), Relation::HasCertificate)
        .await;
    (handshake.distrust.is_none() || known.contains(&certificate)).then_some(handshake)
}

const AT_ONCE: usize = 4;
