//! Queues the tasks that follow from an address, a link or a site, whichever stage found it.

use super::{PortSet, StageContext, Task, TaskOutput};
use crate::model::{Site, Stage};
use crate::net::Target;
use crate::scanners::{Manifest, NetworkAccess, ScanTarget};
use crate::scope::{AllowedPorts, Refusal, WEB_PORTS};
use crate::sources::{QuerySubject, Topic};

/// Queues the port scans and lookups of an address, as far as the scope allows for the route by
/// which it was reached.
pub(super) fn queue_address_tasks(
    cx: &StageContext,
    target: &Target,
    out: &mut TaskOutput,
) -> Result<(), Refusal> {
    let rules = &cx.gate.policy().rules;
    let listed = rules.listed_ports(&target.host());
    let wanted = |port: &u16| cx.ports.contains(port) || listed.contains(port);
    let sets = match rules.allowed_ports(target.route())? {
        AllowedPorts::AllPorts => {
            let extra_ports = listed
                .iter()
                .copied()
                .filter(|port| !cx.ports.contains(port) && !WEB_PORTS.contains(port));
            vec![
                PortSet::These(WEB_PORTS.into_iter().filter(wanted).collect()),
                PortSet::Rest,
                PortSet::These(extra_ports.collect()),
            ]
        }
        AllowedPorts::Only(ports) => {
            vec![PortSet::These(ports.into_iter().filter(wanted).collect())]
        }
    };
    for set in sets {
        queue_port_scan(target, set, out);
    }
    out.tasks.push(Task::Reverse {
        address: target.address(),
    });
    // Most addresses of a range are unused, so if ports are scanned, providers are asked about such
    // an address only after it has responded.
    if target.route().name.is_some() || !cx.settings.runs(Stage::Ports) {
        queue_intel(cx, target, out);
    }
    Ok(())
}

/// Returns the task that scans a linked site's port, if the port is in scope and would not be
/// scanned anyway.
pub(super) fn linked_port_task(cx: &StageContext, site: &Site) -> Option<Task> {
    let unlisted = !cx.ports.contains(&site.port) && !WEB_PORTS.contains(&site.port);
    let wanted = unlisted
        && cx
            .gate
            .policy()
            .rules
            .check_host_port(&site.host, site.port)
            .is_ok();
    wanted.then(|| Task::Link {
        host: site.host.clone(),
        port: site.port,
    })
}

/// Queues scans of the ports that a third party reports as open, if they are in scope and would not
/// be scanned anyway.
pub(super) fn queue_reported_ports(
    cx: &StageContext,
    target: &Target,
    open: impl Iterator<Item = u16>,
    out: &mut TaskOutput,
) {
    let rules = &cx.gate.policy().rules;
    let is_new =
        |port: &u16| !cx.ports.contains(port) && rules.check_port(target.route(), *port).is_ok();
    for port in open.filter(is_new).take(MAX_REPORTED_PORTS) {
        queue_port_scan(target, PortSet::These(vec![port]), out);
    }
}

/// Queues a scan of `set`, and the search for sites that waits for its result.
pub(super) fn queue_port_scan(target: &Target, set: PortSet, out: &mut TaskOutput) {
    if set != PortSet::These(Vec::new()) {
        out.tasks.push(Task::Ports {
            target: target.clone(),
            set: set.clone(),
        });
        out.tasks.push(Task::Sites {
            target: target.clone(),
            set,
        });
    }
}

/// Queues the provider lookups of an address, unless it belongs to a CDN or a hosting company.
pub(super) fn queue_intel(cx: &StageContext, target: &Target, out: &mut TaskOutput) {
    let (address, subject) = (target.address(), QuerySubject::Address(target.address()));
    if !cx.settings.runs(Stage::Sources)
        || cx.gate.policy().rules.is_third_party_hosted(target.route())
    {
        return;
    }
    let has_provider = |topic| cx.sources.providers_for(topic, &subject).next().is_some();
    if has_provider(Topic::Host) {
        out.tasks.push(Task::Intel {
            target: target.clone(),
        });
    }
    if has_provider(Topic::Network) || has_provider(Topic::Routing) {
        out.tasks.push(Task::Network { address });
    }
}

/// Queues the external scanners that accept the target. A scanner runs only if the built-in stage
/// that does the same kind of work is enabled.
pub(super) fn queue_scanners(
    cx: &StageContext,
    scan_target: impl FnOnce() -> ScanTarget,
    out: &mut TaskOutput,
) {
    if cx.scanners.is_empty() {
        return;
    }
    let scan_target = scan_target();
    let may_run = |manifest: &Manifest| match (manifest.reach, &scan_target) {
        (NetworkAccess::Providers, ScanTarget::Domain(name)) => {
            cx.settings.runs(Stage::Sources)
                && cx.sources.may_disclose(&QuerySubject::Name(name.clone()))
        }
        (NetworkAccess::Providers, _) => cx.settings.runs(Stage::Registry),
        (NetworkAccess::Nothing | NetworkAccess::Resolver, _) => cx.settings.runs(Stage::Guess),
        (NetworkAccess::Proxy | NetworkAccess::Direct, _) => true,
    };
    let chosen = cx
        .scanners
        .accepting(&scan_target)
        .filter(|(_, manifest)| may_run(manifest));
    out.tasks.extend(chosen.map(|(name, _)| Task::Scan {
        scanner: name.clone(),
        aim: scan_target.clone(),
    }));
}

const MAX_REPORTED_PORTS: usize = 50;
