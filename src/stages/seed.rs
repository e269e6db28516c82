//! Creates the first tasks of a run, from the approved scope and from the previous version.

use std::net::IpAddr;

use super::{Context, StageContext, Task, TaskOutput, follow_up, registry};
use crate::checks;
use crate::model::{Asset, AssetType, DomainName, GapKind, Host, Site, Stage};
use crate::net::Target;
use crate::scanners::ScanTarget;
use crate::scope::{self, AddressRange, Entry};
use crate::sources::{QuerySubject, Topic};

/// Returns the first tasks of a full run, and the gaps that the settings already imply.
pub fn seed(cx: &Context) -> TaskOutput {
    let policy = cx.gate.policy();
    let entries = policy.rules.entries();
    let mut out = TaskOutput {
        found: scope::seeds(&policy.rules),
        ..TaskOutput::default()
    };
    for group in scope::groups(entries.iter().copied()) {
        registry::queue_registration(cx, &group.root, &mut out);
        let root = group.discovers.then_some(group.root);
        let names = root.iter().cloned().chain(group.hosts).filter(|name| {
            policy
                .rules
                .check_not_excluded(&name.clone().into())
                .is_ok()
        });
        out.tasks.extend(names.map(|name| Task::Resolve { name }));
        let Some(root) = root.filter(|root| {
            policy
                .rules
                .check_not_excluded(&root.clone().into())
                .is_ok()
        }) else {
            continue;
        };
        discover(cx, &root, &mut out);
    }
    for entry in entries {
        if matches!(entry, Entry::Asn(_) | Entry::Org(_)) {
            let reason = "it admits no address by itself; its ranges must be approved";
            out.gap(Stage::Scope, GapKind::NotContacted, entry, reason);
            out.tasks.push(Task::Holdings {
                entry: entry.clone(),
            });
        }
        if let Entry::Asn(number) = entry {
            follow_up::queue_scanners(cx, || ScanTarget::System(*number), &mut out);
        }
        let addresses: Vec<IpAddr> = entry
            .scanned_addresses()
            .into_iter()
            .flat_map(AddressRange::addresses)
            .collect();
        out.tasks.extend(addresses.chunks(256).filter_map(|block| {
            Some(Task::Block {
                first: *block.first()?,
                last: *block.last()?,
            })
        }));
    }
    for stage in &cx.settings.stages_off {
        out.gap(
            *stage,
            GapKind::StageOff,
            stage,
            "it is switched off in the settings",
        );
    }
    report_missing_feeds(cx, &mut out);
    out
}

fn report_missing_feeds(cx: &StageContext, out: &mut TaskOutput) {
    let is_on = |check: &checks::Check| cx.settings.checks_off.iter().all(|off| off != check.id);
    let sees_versions = cx.settings.runs(Stage::Ports) || cx.settings.runs(Stage::Sites);
    if !sees_versions
        || !cx.settings.runs(Stage::Checks)
        || !checks::needing_feeds().iter().any(is_on)
    {
        return;
    }
    let missing: Vec<&str> = cx
        .feeds
        .missing()
        .into_iter()
        .map(|feed| feed.as_str())
        .collect();
    if !missing.is_empty() {
        let reason = "there is no usable local copy, so known vulnerabilities go \
            unreported or unranked; the operator can run `vedette feeds update`";
        out.gap(
            Stage::Checks,
            GapKind::FeedMissing,
            missing.join(", "),
            reason,
        );
    }
}

/// Queues the first tasks of a partial run for one host.
pub fn seed_host(cx: &Context, host: &Host, out: &mut TaskOutput) {
    let rules = &cx.gate.policy().rules;
    match host {
        Host::Address(address) => block(cx, *address, *address, out),
        Host::Name(name) if rules.check_not_excluded(host).is_ok() => {
            let discovers = rules.discovery_root(name).is_some();
            if discovers || rules.admits(name) {
                out.tasks.push(Task::Resolve { name: name.clone() });
            }
            if discovers {
                discover(cx, name, out);
            }
        }
        Host::Name(_) => {}
    }
}

/// Queues another look at an asset of the previous version, if it is still in scope. Its addresses,
/// ports and pages follow from that.
pub fn recheck(cx: &Context, asset: &Asset, out: &mut TaskOutput) {
    let Some(host) = asset
        .key
        .on_host()
        .filter(|host| cx.gate.policy().rules.check_host(host).is_ok())
    else {
        return;
    };
    match (asset.key.kind, host) {
        (AssetType::Domain | AssetType::Subdomain, Host::Name(name)) => {
            out.tasks.push(Task::Resolve { name })
        }
        (AssetType::Url, _) => out.tasks.extend(
            asset
                .key
                .value
                .parse::<Site>()
                .ok()
                .and_then(|site| follow_up::linked_port_task(cx, &site)),
        ),
        _ => {}
    }
}

/// Queues subdomain discovery under `root`: guessing, passive sources and external scanners.
fn discover(cx: &StageContext, root: &DomainName, out: &mut TaskOutput) {
    out.tasks.push(Task::Branch {
        branch: root.clone(),
    });
    let providers = cx
        .sources
        .providers_for(Topic::Names, &QuerySubject::Name(root.clone()));
    out.tasks.extend(providers.map(|source| Task::Source {
        source: source.id.to_owned(),
        root: root.clone(),
    }));
    follow_up::queue_scanners(cx, || ScanTarget::Domain(root.clone()), out);
}

/// Queues the tasks for each address from `first` to `last`.
pub(super) fn block(cx: &StageContext, first: IpAddr, last: IpAddr, out: &mut TaskOutput) {
    for address in AddressRange::new(first, last)
        .into_iter()
        .flat_map(AddressRange::addresses)
    {
        // An excluded address inside an approved range is intentional, so its refusal is not a gap.
        let _ = follow_up::queue_address_tasks(cx, &Target::direct(address), out);
    }
}
