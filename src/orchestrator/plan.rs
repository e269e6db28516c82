//! Plans a run: its first tasks and, for a partial run, the stages and hosts that it is limited to.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::ops::ControlFlow;

use serde_json::json;

use super::PolicyError;
use crate::checks;
use crate::graph::{Selection, diff};
use crate::model::VersionId;
use crate::model::{
    AssetKey, AssetType, Direction, DomainName, Finding, GapKind, Host, Origin, Relation, Site,
    Stage,
};
use crate::scope::{AddressRange, Entry, WEB_PORTS};
use crate::settings::{Config, Overrides, Settings};
use crate::stages::{self, Context, Task, TaskOutput};
use crate::store::{
    CHUNK, Change, NodeFilter, PartialRun, Project, ReadTx, Result, Run, VersionView,
};

/// The hosts that a partial run is limited to. Other names that they lead to are resolved, but not
/// scanned.
#[derive(Debug, Default)]
pub(super) struct Focus {
    /// `None` means every host.
    hosts: Option<BTreeSet<Host>>,
    /// In a retest, these are the assets that the retested findings are on.
    retested: BTreeSet<AssetKey>,
}

impl Focus {
    pub(super) fn admits(&self, task: &Task) -> bool {
        let (Some(hosts), Some(host)) = (&self.hosts, task.host()) else {
            return true;
        };
        if !self.retested.is_empty() && task.stage() != Stage::Resolve {
            return self.is_needed_for_retest(task, &host);
        }
        match (task.stage(), &host) {
            (Stage::Resolve | Stage::Reverse, _) => true,
            (Stage::Guess | Stage::Permute, Host::Name(name)) => {
                name.lineage().any(|name| hosts.contains(&name.into()))
            }
            _ => hosts.contains(&host),
        }
    }

    fn is_needed_for_retest(&self, task: &Task, host: &Host) -> bool {
        let is_site_here =
            |key: &AssetKey| key.kind == AssetType::Url && key.on_host().as_ref() == Some(host);
        let is_at = |key: &AssetKey, address: IpAddr| {
            key.socket().is_some_and(|socket| socket.ip() == address)
        };
        match task {
            Task::Ports { target, .. } | Task::Sites { target, .. } => self
                .retested
                .iter()
                .any(|key| is_site_here(key) || is_at(key, target.address())),
            Task::Crawl { site, .. } => self.retested.contains(&AssetKey::site(site)),
            Task::CheckService { target, .. } => {
                self.retested.iter().any(|key| is_at(key, target.address()))
            }
            Task::CheckTls { asset, .. } => self.retested.contains(asset),
            Task::Transfer { zone, .. } => self.retested.contains(&AssetKey::name(zone)),
            _ => false,
        }
    }
}

/// Narrows the `tuning` of a partial run to the requested stage and the stages that it depends on,
/// and to the ports and checks that the run needs.
pub(super) async fn narrow(
    tx: &mut ReadTx,
    config: &Config,
    project: &Project,
    partial: &PartialRun,
    tuning: &mut Overrides,
) -> std::result::Result<(), PolicyError> {
    let settings = Settings::layered(&[&config.defaults, tuning])?;
    let wanted = partial.stage;
    let is_needed = |stage: Stage| match stage {
        Stage::Scope | Stage::Resolve => true,
        _ if stage == wanted => true,
        Stage::Ports | Stage::Sites | Stage::Crawl => stage < wanted,
        // Archived URLs come from the sources, and no provider is queried while that stage is off.
        Stage::Sources => matches!(wanted, Stage::Archives | Stage::Intel | Stage::Registry),
        // A check decides whether a zone transfer is a finding.
        Stage::Checks => wanted == Stage::ZoneTransfer && settings.runs(stage),
        _ => {
            wanted == Stage::Checks
                && settings.runs(stage)
                && (stage > Stage::Crawl || stage == Stage::ZoneTransfer)
        }
    };
    tuning.insert(
        "stages_off".into(),
        json!(
            Stage::ALL
                .iter()
                .filter(|stage| !is_needed(**stage))
                .collect::<Vec<_>>()
        ),
    );
    let retested = retested(tx, project, partial).await?;
    let mut ports = retested_ports(tx, project, &retested).await?;
    if ports.is_empty() && wanted > Stage::Ports {
        // The ports that are known to be open are probed again, and the others are not scanned.
        ports = known_ports(tx, project, &settings).await?;
    }
    if !ports.is_empty() {
        let ports: Vec<String> = ports.iter().map(u16::to_string).collect();
        tuning.insert("ports".into(), ports.join(",").into());
    }
    if !partial.findings.is_empty() {
        let others = checks::all()
            .iter()
            .map(|check| check.id)
            .filter(|id| retested.iter().all(|finding| finding.check != *id));
        let parts = settings
            .checks_off
            .iter()
            .map(String::as_str)
            .filter(|id| checks::named(id).is_none());
        tuning.insert(
            "checks_off".into(),
            json!(others.chain(parts).collect::<Vec<_>>()),
        );
    }
    Ok(())
}

/// Returns the ports that a retest of `findings` has to probe.
async fn retested_ports(
    tx: &mut ReadTx,
    project: &Project,
    findings: &[Finding],
) -> Result<BTreeSet<u16>> {
    let site_port = |key: &AssetKey| key.value.parse::<Site>().ok().map(|site| site.port);
    let mut ports = BTreeSet::new();
    for finding in findings {
        let service_port = finding.asset.socket().map(|socket| socket.port());
        ports.extend(service_port.or_else(|| site_port(&finding.asset)));
        // A name behind a DNS wildcard is gone only if all of its sites are, so all are probed.
        if finding.host.name().is_some() {
            let on_host = NodeFilter {
                kind: Some(AssetType::Url),
                host: Some(finding.host.to_string()),
            };
            let sites = tx
                .nodes(&VersionView::current(project), &on_host, None, CHUNK)
                .await?;
            ports.extend(sites.iter().filter_map(|site| site_port(&site.asset.key)));
        }
    }
    Ok(ports)
}

/// Returns the ports of all known services, and the web ports that the settings list.
async fn known_ports(
    tx: &mut ReadTx,
    project: &Project,
    settings: &Settings,
) -> Result<BTreeSet<u16>> {
    let listed = settings.ports.ports();
    let mut ports: BTreeSet<u16> = WEB_PORTS
        .into_iter()
        .filter(|port| listed.contains(port))
        .collect();
    let services = Selection {
        filter: NodeFilter {
            kind: Some(AssetType::Service),
            host: None,
        },
        ..Selection::default()
    };
    let gather = |node: crate::store::Node| {
        ports.extend(node.asset.key.socket().map(|socket| socket.port()));
        false
    };
    services
        .each(tx, &VersionView::current(project), None, gather)
        .await?;
    Ok(ports)
}

/// Returns the first tasks of `run`, and the hosts that it is limited to.
pub(super) async fn first_tasks(
    tx: &mut ReadTx,
    cx: &Context,
    project: &Project,
    run: &Run,
) -> Result<(TaskOutput, Focus)> {
    let view = VersionView::current(project);
    let mut out = TaskOutput::default();
    let (mut focus, mut findings) = (Focus::default(), Vec::new());
    if let Some(partial) = &run.partial {
        focus.hosts = targets(tx, cx, &view, partial, &mut out).await?;
        findings = retested(tx, project, partial).await?;
        if partial.targets.is_empty() && partial.since_version.is_none() {
            focus.retested = findings
                .iter()
                .map(|finding| finding.asset.clone())
                .collect();
        }
    }
    // The first commit records the vantage, so this run is being resumed and its tasks are stored.
    if run.vantage.is_some() {
        return Ok((TaskOutput::default(), focus));
    }
    match &focus.hosts {
        Some(hosts) => hosts
            .iter()
            .for_each(|host| stages::seed_host(cx, host, &mut out)),
        None => out = stages::seed(cx),
    }
    out.gaps
        .retain(|gap| run.is_full() || gap.kind != GapKind::StageOff);
    if let Some(partial) = &run.partial {
        stages::report_if_idle(cx, partial.stage, &mut out);
    }
    for finding in &findings {
        let links = tx
            .links(
                &view,
                &[project.asset_id(&finding.asset)],
                Direction::In,
                &[Relation::Serves],
                CHUNK,
            )
            .await?;
        let servers = tx
            .nodes_by_id(
                &view,
                &links
                    .into_iter()
                    .map(|(_, _, service)| service)
                    .collect::<Vec<_>>(),
            )
            .await?;
        stages::retest(
            cx,
            finding,
            &servers
                .into_iter()
                .map(|node| node.asset.key)
                .collect::<Vec<_>>(),
            &mut out,
        )
        .await;
    }
    for kind in [AssetType::Domain, AssetType::Subdomain, AssetType::Url] {
        let known = Selection {
            filter: NodeFilter {
                kind: Some(kind),
                host: None,
            },
            ..Selection::default()
        };
        let recheck = |node: crate::store::Node| {
            if focus.hosts.as_ref().is_none_or(|hosts| {
                node.asset
                    .key
                    .on_host()
                    .is_some_and(|host| hosts.contains(&host))
            }) {
                stages::recheck(cx, &node.asset, &mut out);
            }
            false
        };
        known.each(tx, &view, None, recheck).await?;
    }
    Ok((out, focus))
}

/// Returns the hosts that a partial run targets, or `None` if it covers the whole graph.
async fn targets(
    tx: &mut ReadTx,
    cx: &Context,
    view: &VersionView,
    partial: &PartialRun,
    out: &mut TaskOutput,
) -> Result<Option<BTreeSet<Host>>> {
    if partial.targets.is_empty() && partial.findings.is_empty() && partial.since_version.is_none()
    {
        return Ok(None);
    }
    let mut hosts = BTreeSet::new();
    for entry in &partial.targets {
        let swept = entry
            .scanned_addresses()
            .into_iter()
            .flat_map(AddressRange::addresses)
            .map(Host::from);
        for host in entry
            .root()
            .cloned()
            .map(Host::Name)
            .into_iter()
            .chain(swept)
        {
            out.found.lead(&AssetKey::host(&host)).from(Origin {
                source: "user_input".to_owned(),
                parent: None,
            });
            hosts.insert(host);
        }
        match entry {
            Entry::Url { site, .. } => out.tasks.push(Task::Link {
                host: site.host.clone(),
                port: site.port,
            }),
            Entry::Ports {
                host: Some(host),
                ports,
            } => out.tasks.extend(ports.ports().map(|port| Task::Link {
                host: host.clone(),
                port,
            })),
            Entry::Wildcard(pattern) => {
                let names = Selection {
                    filter: NodeFilter {
                        kind: Some(AssetType::Subdomain),
                        host: None,
                    },
                    ..Selection::default()
                };
                let gather = |node: crate::store::Node| {
                    hosts.extend(
                        node.host
                            .parse::<DomainName>()
                            .ok()
                            .filter(|name| pattern.matches(name))
                            .map(Host::Name),
                    );
                    false
                };
                names.each(tx, view, None, gather).await?;
            }
            _ => {}
        }
    }
    hosts.extend(
        retested(tx, &view.project, partial)
            .await?
            .into_iter()
            .map(|finding| finding.asset.on_host().unwrap_or(finding.host)),
    );
    if let Some(since) = partial.since_version {
        let gather = |difference: diff::Difference| {
            hosts.extend(
                difference
                    .key
                    .on_host()
                    .filter(|_| difference.change == Change::Added),
            );
            ControlFlow::Continue(())
        };
        diff::each_difference(
            tx,
            view.project.id(),
            (VersionId(since), view.project.version()),
            false,
            None,
            gather,
        )
        .await?;
    }
    // A stored edge authorises nothing. An address outside the approved ranges is therefore reached
    // by resolving its names again.
    let policy = cx.gate.policy();
    let address = |host: &Host| -> Option<IpAddr> {
        if let Host::Address(address) = host {
            Some(*address)
        } else {
            None
        }
    };
    let unowned = hosts.iter().filter_map(address).filter(|address| {
        !policy.rules.is_listed(&(*address).into()) && !policy.rules.owns(*address)
    });
    for id in unowned
        .map(|address| view.project.asset_id(&AssetKey::ip(address)))
        .collect::<Vec<_>>()
    {
        let links = tx
            .links(view, &[id], Direction::In, &[Relation::ResolvesTo], CHUNK)
            .await?;
        let names = tx
            .nodes_by_id(
                view,
                &links
                    .into_iter()
                    .map(|(_, _, name)| name)
                    .collect::<Vec<_>>(),
            )
            .await?;
        hosts.extend(
            names
                .iter()
                .filter_map(|node| node.asset.key.on_host())
                .take(MAX_NAMES_PER_ADDRESS),
        );
    }
    Ok(Some(hosts))
}

/// Returns the findings that a partial run retests.
pub(super) async fn retested(
    tx: &mut ReadTx,
    project: &Project,
    partial: &PartialRun,
) -> Result<Vec<Finding>> {
    let ids: Vec<i64> = partial
        .findings
        .iter()
        .map(|id| project.asset_id(&AssetKey::new(AssetType::Finding, id)))
        .collect();
    Ok(tx
        .findings_by_id(project, &ids)
        .await?
        .into_iter()
        .map(|tracked| tracked.record.finding)
        .collect())
}

const MAX_NAMES_PER_ADDRESS: usize = 3;
