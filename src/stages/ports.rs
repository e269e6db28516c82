//! Finds the open TCP ports of an address, once however many names lead there.

use std::net::{IpAddr, SocketAddr};

use futures_util::{StreamExt, stream};

use super::closed_ports::{self, States};
use super::identify::{identify, identify_among_mutes};
use super::service::Service;
use super::task_result::{Services, TaskResult};
use super::{PortSet, StageContext, Task, TaskOutput, certificate, offer, service_identity};
use crate::inspect::banner::Identity;
use crate::model::Attribute;
use crate::model::{AssetKey, AssetType, Evidence, GapKind, Host, Origin, Relation, Stage};
use crate::net::{PortState, Prober, Target, socket_budget};
use crate::scanners::ScanTarget;
use crate::scope::{Entry, WEB_PORTS};

pub(super) async fn linked(cx: &StageContext, host: &Host, port: u16, out: &mut TaskOutput) {
    if let Ok(target) = cx.gate.locate(host, port).await {
        offer::ports(&target, PortSet::These(vec![port]), out);
    }
}

pub(super) async fn run(cx: &StageContext, target: &Target, set: &PortSet, out: &mut TaskOutput) {
    let (address, key) = (target.address(), AssetKey::ip(target.address()));
    let prober = Prober::new(&cx.gate, target);
    let linked = cx.memory.linked(&key, Relation::Exposes).await;
    let all_known: Vec<u16> = linked
        .iter()
        .filter_map(AssetKey::socket)
        .map(|socket| socket.port())
        .collect();
    let mut known = all_known.clone();
    let (mut states, mut accepts_all) = (States::new(), None);
    match set {
        PortSet::These(ports) => {
            known.retain(|port| ports.contains(port));
            states.extend(
                prober
                    .scan(ports, if target.route().name.is_some() { 3 } else { 2 })
                    .await,
            );
        }
        PortSet::Rest => {
            known.retain(|port| cx.memory.retested().is_empty() || cx.ports.contains(port));
            states.extend(prober.scan(&known, 3).await);
            accepts_all = Some(sweep_rest(cx, target, &prober, &mut states).await);
        }
    }
    let is_allowed = |port: u16| {
        cx.gate
            .policy()
            .rules
            .check_port(target.route(), port)
            .is_ok()
    };
    let is_suspect = |port: &u16| states.get(port) != Some(&PortState::Open) && is_allowed(*port);
    let suspects: Vec<u16> = known.iter().copied().filter(is_suspect).collect();
    for (port, evidence) in Box::pin(closed_ports::confirm(
        cx,
        (target, &prober),
        &suspects,
        &all_known,
        &mut states,
    ))
    .await
    {
        if evidence != Evidence::Present {
            out.found
                .record(&AssetKey::service(address, port), evidence);
        }
    }
    if !prober.is_alive() {
        let asked = states.values().any(|state| *state == PortState::Silent);
        let expected = target.route().name.is_some()
            || !known.is_empty()
            || cx.gate.policy().rules.is_listed(&address.into());
        if expected && (*set == PortSet::Rest || !known.is_empty()) && !states.is_empty() {
            out.gap(
                Stage::Ports,
                GapKind::HostUnreachable,
                address,
                if asked {
                    "no port answered"
                } else {
                    "there is no route to it"
                },
            );
        }
        return;
    }
    note_address(cx, address, "ports", out);
    offer::intel(cx, target, out);
    if *set == PortSet::Rest {
        offer::scanners(cx, || ScanTarget::Address(target.clone()), out);
    }

    let mut open: Vec<u16> = in_state(&states, PortState::Open)
        .filter(|port| *set != PortSet::Rest || !WEB_PORTS.contains(port))
        .collect();
    if accepts_all == Some(true) {
        open.retain(|port| {
            known.contains(port)
                || cx
                    .ports
                    .iter()
                    .take(ASKED_OF_ACCEPT_ALL)
                    .any(|likely| likely == port)
        });
    }
    let known = &known;
    let look_at = |port| async move {
        match accepts_all == Some(true) && !known.contains(&port) {
            true => Box::pin(identify_among_mutes(cx, target, port)).await,
            false => identify(cx, target, port).await,
        }
    };
    let mut services: Vec<Service> = stream::iter(open)
        .map(look_at)
        .buffered(cx.settings.at_once(AT_ONCE, socket_budget()).max(8))
        .collect()
        .await;
    if accepts_all.is_none()
        && services.iter().any(Service::is_mute)
        && cx.settings.runs(Stage::Ports)
    {
        accepts_all = Some(control_accepts(cx, &prober).await);
    }
    if accepts_all == Some(true) {
        // Only what speaks, and not in the words that every port gives, is a service.
        let stock = match cx
            .ports
            .last()
            .filter(|_| *set == PortSet::Rest && !services.iter().all(Service::is_mute))
        {
            Some(port) => Some(identify(cx, target, *port).await.identity),
            None => None,
        };
        services.retain(|service| {
            !service.is_mute()
                && stock.as_ref().is_none_or(|stock| {
                    *stock != service.identity || service.tls && stock.protocol.is_none()
                })
        });
    }
    if *set == PortSet::Rest {
        out.found
            .seen(&key)
            .set_attribute(Attribute::AcceptsAllPorts, accepts_all.filter(|all| *all));
    }
    for service in &mut services {
        if let Some(reported) = report(cx, target, service, out).await {
            service.identity = reported;
        }
    }
    out.result = TaskResult::Services(Services(services));
}

/// Reports an address as seen, and traces it to the approved range that holds it, if one does.
pub(super) fn note_address(cx: &StageContext, address: IpAddr, source: &str, out: &mut TaskOutput) {
    let key = AssetKey::ip(address);
    out.found.seen(&key);
    for entry in cx.gate.policy().rules.broad_entries().filter(|entry| {
        entry
            .scanned_addresses()
            .is_some_and(|range| range.contains(address))
    }) {
        let holder = AssetKey::new(
            if matches!(entry, Entry::Cidr(_)) {
                AssetType::Cidr
            } else {
                AssetType::IpRange
            },
            entry,
        );
        out.found.seen(&holder);
        out.found.seen(&key).from(Origin::new(source, &holder));
        out.found.link(&holder, Relation::Contains, &key);
    }
}

/// Sweeps the port list, spending little on a host that is silent or accepts everything. Says whether it does the latter.
async fn sweep_rest(
    cx: &StageContext,
    target: &Target,
    prober: &Prober<'_>,
    states: &mut States,
) -> bool {
    let waiting: Vec<u16> = cx
        .ports
        .iter()
        .copied()
        .filter(|port| !states.contains_key(port))
        .collect();
    let (likely, others) = waiting.split_at(waiting.len().min(LIKELY));
    states.extend(prober.scan(likely, 2).await);
    let crowded = |states: &States| in_state(states, PortState::Open).count() > MOST_OPEN;
    if crowded(states) && control_accepts(cx, prober).await {
        return true;
    }
    // In a swept range most addresses are unused: one that no name vouches for and that is silent so far is left.
    let singled_out =
        target.route().name.is_some() || cx.gate.policy().rules.is_listed(&target.host());
    if !prober.is_alive() && !singled_out {
        return false;
    }
    let tries = if prober.is_responsive() {
        3
    } else {
        1 + u32::from(prober.is_alive())
    };
    for chunk in others.chunks(4096) {
        states.extend(prober.scan(chunk, tries).await);
    }
    if prober.is_alive() {
        let silent: Vec<u16> = likely
            .iter()
            .copied()
            .filter(|port| states.get(port) == Some(&PortState::Silent))
            .collect();
        states.extend(prober.scan(&silent, 1).await);
    }
    // No honest host has hundreds of the listed ports open, though its control ports may be closed.
    in_state(states, PortState::Open).count() > 4 * MOST_OPEN
        || (crowded(states) && control_accepts(cx, prober).await)
}

/// Whether the least likely ports of the list are open too.
async fn control_accepts(cx: &StageContext, prober: &Prober<'_>) -> bool {
    let Some(control) = cx
        .ports
        .last_chunk::<4>()
        .filter(|_| cx.ports.len() > MOST_OPEN)
    else {
        return false;
    };
    prober
        .scan(control, 2)
        .await
        .iter()
        .filter(|(_, state)| *state == PortState::Open)
        .count()
        >= 3
}

fn in_state(states: &States, wanted: PortState) -> impl Iterator<Item = u16> {
    states
        .iter()
        .filter(move |(_, state)| **state == wanted)
        .map(|(port, _)| *port)
}

/// Gives the identity that it has reported, if any.
async fn report(
    cx: &StageContext,
    target: &Target,
    fresh: &Service,
    out: &mut TaskOutput,
) -> Option<Identity> {
    let key = AssetKey::service(target.address(), fresh.port);
    if fresh.identity.protocol.as_deref() == Some("http") {
        cx.path.aspect.learn(target, fresh.port);
    }
    let reconciled = Box::pin(service_identity::reconcile(cx, target, fresh)).await;
    let observation = out.found.child(
        &AssetKey::ip(target.address()),
        Relation::Exposes,
        &key,
        "ports",
    );
    observation.set_attribute(Attribute::Port, fresh.port);
    let Some((mut service, asked_as)) = reconciled else {
        observation.answers.unknown =
            Some("something else than its site answered on the port".to_owned());
        return None;
    };
    // A service that said nothing this time may still be what it was.
    if !service.is_mute() {
        let identity = &service.identity;
        let protocol = identity.protocol.as_deref().map(|protocol| {
            if protocol == "http" && service.tls {
                "https"
            } else {
                protocol
            }
        });
        observation
            .set_attribute(Attribute::Protocol, protocol)
            .set_attribute(Attribute::Tls, service.tls.then_some(true));
        observation
            .set_attribute(Attribute::Product, &identity.product)
            .set_attribute(Attribute::Version, &identity.version)
            .set_attribute(Attribute::Banner, &identity.banner);
    }
    if let Some(host) = asked_as.filter(|_| !service.schemes().is_empty()) {
        let notes = observation.at(SocketAddr::new(target.address(), service.port));
        notes.insert(
            service_identity::ASKED_AS.to_owned(),
            host.to_string().into(),
        );
    }
    if let Some(handshake) = service
        .handshake
        .take()
        .filter(|_| service.schemes().is_empty())
    {
        certificate::report(cx, target, service.port, &key, *handshake, out);
    }
    out.tasks.push(Task::CheckService {
        target: target.clone(),
        service: service.clone(),
    });
    Some(service.identity)
}

/// The head of the port list, which decides how the rest is swept.
const LIKELY: usize = 100;
const MOST_OPEN: usize = 50;
const ASKED_OF_ACCEPT_ALL: usize = 32;
const AT_ONCE: usize = 32;
