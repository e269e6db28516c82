//! Finds the open TCP ports of an address. An address is scanned once, however many names resolve
//! to it.

use std::net::{IpAddr, SocketAddr};

use futures_util::{StreamExt, stream};

use super::closed_ports::{self, PortStates};
use super::identify::{identify, identify_on_accept_all_host};
use super::open_port::OpenPort;
use super::task_result::{OpenPorts, TaskResult};
use super::{PortSet, StageContext, Task, TaskOutput, certificate, follow_up, service_identity};
use crate::inspect::banner::Identity;
use crate::model::Attribute;
use crate::model::{AssetKey, AssetType, Evidence, GapKind, Host, Origin, Relation, Stage};
use crate::net::{PortState, Prober, Target, socket_budget};
use crate::scanners::ScanTarget;
use crate::scope::{Entry, WEB_PORTS};

/// Resolves the host of a link, and queues a scan of the link's port.
pub(super) async fn linked(cx: &StageContext, host: &Host, port: u16, out: &mut TaskOutput) {
    if let Ok(target) = cx.gate.locate(host, port).await {
        follow_up::queue_port_scan(&target, PortSet::These(vec![port]), out);
    }
}

/// Scans a set of ports, identifies the open ones, and confirms that missing ones are closed.
pub(super) async fn run(cx: &StageContext, target: &Target, set: &PortSet, out: &mut TaskOutput) {
    let (address, key) = (target.address(), AssetKey::ip(target.address()));
    let prober = Prober::new(&cx.gate, target);
    let linked = cx.previous.linked(&key, Relation::Exposes).await;
    let all_known: Vec<u16> = linked
        .iter()
        .filter_map(AssetKey::socket)
        .map(|socket| socket.port())
        .collect();
    let mut known = all_known.clone();
    let (mut states, mut accepts_all) = (PortStates::new(), None);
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
            known.retain(|port| cx.previous.retested().is_empty() || cx.ports.contains(port));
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
    let confirmation =
        closed_ports::confirm(cx, (target, &prober), &suspects, &all_known, &mut states);
    for (port, evidence) in Box::pin(confirmation).await {
        if evidence != Evidence::Present {
            out.found
                .record(&AssetKey::service(address, port), evidence);
        }
    }
    if !prober.is_alive() {
        let was_probed = states.values().any(|state| *state == PortState::Silent);
        let expected = target.route().name.is_some()
            || !known.is_empty()
            || cx.gate.policy().rules.is_listed(&address.into());
        if expected && (*set == PortSet::Rest || !known.is_empty()) && !states.is_empty() {
            out.gap(
                Stage::Ports,
                GapKind::HostUnreachable,
                address,
                if was_probed {
                    "no port answered"
                } else {
                    "there is no route to it"
                },
            );
        }
        return;
    }
    record_address(cx, address, "ports", out);
    follow_up::queue_intel(cx, target, out);
    if *set == PortSet::Rest {
        follow_up::queue_scanners(cx, || ScanTarget::Address(target.clone()), out);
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
                    .take(IDENTIFIED_ON_ACCEPT_ALL_HOST)
                    .any(|likely| likely == port)
        });
    }
    let known = &known;
    let identify_port = |port| async move {
        if accepts_all == Some(true) && !known.contains(&port) {
            Box::pin(identify_on_accept_all_host(cx, target, port)).await
        } else {
            identify(cx, target, port).await
        }
    };
    let mut services: Vec<OpenPort> = stream::iter(open)
        .map(identify_port)
        .buffered(
            cx.settings
                .at_once(CONCURRENT_IDENTIFICATIONS, socket_budget())
                .max(8),
        )
        .collect()
        .await;
    if accepts_all.is_none()
        && services.iter().any(OpenPort::is_silent)
        && cx.settings.runs(Stage::Ports)
    {
        accepts_all = Some(unlikely_ports_accept(cx, &prober).await);
    }
    if accepts_all == Some(true) {
        // On a host that accepts every port, a port counts as a service only if it responds, and
        // differently from an arbitrary port.
        let generic_identity = match cx
            .ports
            .last()
            .filter(|_| *set == PortSet::Rest && !services.iter().all(OpenPort::is_silent))
        {
            Some(port) => Some(identify(cx, target, *port).await.identity),
            None => None,
        };
        services.retain(|service| {
            !service.is_silent()
                && generic_identity.as_ref().is_none_or(|generic_identity| {
                    *generic_identity != service.identity
                        || service.tls && generic_identity.protocol.is_none()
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
    out.result = TaskResult::Services(OpenPorts(services));
}

/// Records an address as seen, and links it to each approved range that contains it.
pub(super) fn record_address(
    cx: &StageContext,
    address: IpAddr,
    source: &str,
    out: &mut TaskOutput,
) {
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

/// Scans the port list, spending few probes on a host that is silent or accepts every port. Returns
/// whether the host accepts every port.
async fn sweep_rest(
    cx: &StageContext,
    target: &Target,
    prober: &Prober<'_>,
    states: &mut PortStates,
) -> bool {
    let waiting: Vec<u16> = cx
        .ports
        .iter()
        .copied()
        .filter(|port| !states.contains_key(port))
        .collect();
    let (likely, others) = waiting.split_at(waiting.len().min(LIKELY_PORTS));
    states.extend(prober.scan(likely, 2).await);
    let has_too_many_open =
        |states: &PortStates| in_state(states, PortState::Open).count() > MAX_PLAUSIBLE_OPEN;
    if has_too_many_open(states) && unlikely_ports_accept(cx, prober).await {
        return true;
    }
    // Most addresses of a range are unused, so one that has been silent so far is skipped unless a
    // name or a scope entry points to it.
    let is_named_or_listed =
        target.route().name.is_some() || cx.gate.policy().rules.is_listed(&target.host());
    if !prober.is_alive() && !is_named_or_listed {
        return false;
    }
    let tries = if prober.is_responsive() {
        3
    } else if prober.is_alive() {
        2
    } else {
        1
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
    // No real host has hundreds of the listed ports open, so that many are enough even if the
    // control ports are closed.
    in_state(states, PortState::Open).count() > 4 * MAX_PLAUSIBLE_OPEN
        || (has_too_many_open(states) && unlikely_ports_accept(cx, prober).await)
}

/// Returns whether the least likely ports of the list are open too.
async fn unlikely_ports_accept(cx: &StageContext, prober: &Prober<'_>) -> bool {
    let Some(control) = cx
        .ports
        .last_chunk::<4>()
        .filter(|_| cx.ports.len() > MAX_PLAUSIBLE_OPEN)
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

fn in_state(states: &PortStates, wanted: PortState) -> impl Iterator<Item = u16> {
    states
        .iter()
        .filter(move |(_, state)| **state == wanted)
        .map(|(port, _)| *port)
}

/// Records an open port and queues its checks. Returns the identity that was recorded, if any.
async fn report(
    cx: &StageContext,
    target: &Target,
    fresh: &OpenPort,
    out: &mut TaskOutput,
) -> Option<Identity> {
    let key = AssetKey::service(target.address(), fresh.port);
    if fresh.identity.protocol.as_deref() == Some("http") {
        cx.connectivity.check.add_open_port(target, fresh.port);
    }
    let reconciled = Box::pin(service_identity::reconcile(cx, target, fresh)).await;
    let observation = out.found.child(
        &AssetKey::ip(target.address()),
        Relation::Exposes,
        &key,
        "ports",
    );
    observation.set_attribute(Attribute::Port, fresh.port);
    let Some((mut service, identified_as)) = reconciled else {
        observation.answers.unknown =
            Some("something other than its site responded on the port".to_owned());
        return None;
    };
    // A service that was silent this time may be unchanged, so its old attributes are kept.
    if !service.is_silent() {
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
    if let Some(host) = identified_as.filter(|_| !service.schemes().is_empty()) {
        let details = observation.at(SocketAddr::new(target.address(), service.port));
        details.insert(
            service_identity::IDENTIFIED_AS.to_owned(),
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

/// The number of ports at the start of the list whose results decide how the rest is scanned.
const LIKELY_PORTS: usize = 100;
const MAX_PLAUSIBLE_OPEN: usize = 50;
const IDENTIFIED_ON_ACCEPT_ALL_HOST: usize = 32;
const CONCURRENT_IDENTIFICATIONS: usize = 32;
