//! The tasks that follow from an address, a link or a site, whichever stage has found it.

use super::{PortSet, StageContext, Task, TaskOutput};
use crate::model::{Site, Stage};
use crate::net::Target;
use crate::scanners::{Manifest, NetworkAccess, ScanTarget};
use crate::scope::{AllowedPorts, Refusal, WEB_PORTS};
use crate::sources::{QuerySubject, Topic};

/// Offers the work that follows from a way to an address, as far as the scope lets that way reach.
pub(super) fn address(
    cx: &StageContext,
    target: &Target,
    out: &mut TaskOutput,
) -> Result<(), Refusal> {
    let rules = &cx.gate.policy().rules;
    let listed = rules.listed_ports(&target.host());
    let wanted = |port: &u16| cx.ports.contains(port) || listed.contains(port);
    let sets = match rules.allowed_ports(target.route())? {
        AllowedPorts::AllPorts => {
            let beyond = listed
                .iter()
                .copied()
                .filter(|port| !cx.ports.contains(port) && !WEB_PORTS.contains(port));
            vec![
                PortSet::These(WEB_PORTS.into_iter().filter(wanted).collect()),
                PortSet::Rest,
                PortSet::These(beyond.collect()),
            ]
        }
        AllowedPorts::Only(ports) => {
            vec![PortSet::These(ports.into_iter().filter(wanted).collect())]
        }
    };
    sets.into_iter().for_each(|set| ports(target, set, out));
    out.tasks.push(Task::Reverse {
        address: target.address(),
    });
    // Most of a range is unused, so where ports are probed, an address in one must answer first.
    if target.route().name.is_some() || !cx.settings.runs(Stage::Ports) {
        intel(cx, target, out);
    }
    Ok(())
}

/// The task that looks at a linked site's port, if it is in scope and would not be scanned anyway.
pub(super) fn link_to(cx: &StageContext, site: &Site) -> Option<Task> {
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

/// Probes the ports that someone else says are open, as far as they are in scope and would not be probed anyway.
pub(super) fn reported(
    cx: &StageContext,
    target: &Target,
    open: impl Iterator<Item = u16>,
    out: &mut TaskOutput,
) {
    let rules = &cx.gate.policy().rules;
    let is_new =
        |port: &u16| !cx.ports.contains(port) && rules.check_port(target.route(), *port).is_ok();
    open.filter(is_new)
        .take(MOST_REPORTED)
        .for_each(|port| ports(target, PortSet::These(vec![port]), out));
}

pub(super) fn ports(target: &Target, set: PortSet, out: &mut TaskOutput) {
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

/// Offers all that providers may be asked of an address, unless it is a CDN's or a hosting company's.
pub(super) fn intel(cx: &StageContext, target: &Target, out: &mut TaskOutput) {
    let (address, subject) = (target.address(), QuerySubject::Address(target.address()));
    if !cx.settings.runs(Stage::Sources)
        || cx.gate.policy().rules.is_third_party_hosted(target.route())
    {
        return;
    }
    let knows = |topic| cx.sources.providers_for(topic, &subject).next().is_some();
    out.tasks.extend(knows(Topic::Host).then(|| Task::Intel {
        target: target.clone(),
    }));
    out.tasks.extend(
        (knows(Topic::Network) || knows(Topic::Routing)).then_some(Task::Network { address }),
    );
}

/// A scanner runs only where the stage that does its kind of work would.
pub(super) fn scanners(cx: &StageContext, aim: impl FnOnce() -> ScanTarget, out: &mut TaskOutput) {
    if cx.scanners.is_empty() {
        return;
    }
    let aim = aim();
    let may_run = |manifest: &Manifest| match (manifest.reach, &aim) {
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
        .accepting(&aim)
        .filter(|(_, manifest)| may_run(manifest));
    out.tasks.extend(chosen.map(|(name, _)| Task::Scan {
        scanner: name.clone(),
        aim: aim.clone(),
    }));
}

const MOST_REPORTED: usize = 50;
