//! Passes a task to its stage, and defines how many tasks of each kind a run accepts.

use tokio::sync::SemaphorePermit;

use super::{Context, PortSet, Task, TaskOutput, TaskResult};
use super::{
    checks, crawl, guess, intel, origins, permute, ports, registry, resolve, reverse, scanners,
    seed, sites, sources, virtual_hosts, zone_transfer,
};
use crate::inspect::crawl_summary::OriginServer;
use crate::model::{GapKind, Stage};
use crate::net::Target;

/// A limit on how many tasks of one kind a run accepts.
pub struct TaskBudget {
    /// The name of the setting that raises the limit.
    pub setting: &'static str,
    /// The maximum number of tasks.
    pub most: u32,
    /// The task's group, such as a host or a branch, and the lower limit for that group. It keeps
    /// one group from using the whole budget.
    pub lot: Option<(String, u32)>,
}

impl Task {
    /// Returns the limit that this task counts towards, if there is one.
    pub fn budget(&self, cx: &Context) -> Option<TaskBudget> {
        let settings = &cx.settings;
        let (setting, most, lot) = match self {
            Self::Resolve { .. } => ("max_names", settings.max_names, None),
            Self::Intel { .. } => ("max_intel_hosts", settings.max_intel_hosts, None),
            Self::Network { .. } => ("max_registry_hosts", settings.max_registry_hosts, None),
            Self::Link { host, .. } => (
                "max_names",
                settings.max_names,
                Some((host.to_string(), MAX_LINKED_PORTS)),
            ),
            Self::Branch { branch }
                if cx.gate.policy().rules.discovery_root(branch) != Some(branch) =>
            {
                ("max_branches", settings.max_branches, None)
            }
            Self::Permute { name } => (
                "max_permuted",
                settings.max_permuted,
                name.parent()
                    .map(|branch| (branch.to_string(), MAX_PERMUTED_IN_A_BRANCH)),
            ),
            _ => return None,
        };
        Some(TaskBudget { setting, most, lot })
    }

    /// Executes the task. `input` is the result of the task that it waited for.
    pub async fn execute(self, cx: &Context, input: &TaskResult) -> TaskOutput {
        let _permit = self.scan_permit(cx).await;
        let mut out = Box::pin(self.clone().attempt(cx, input)).await;
        self.share_facts_unless_relayed(cx, &mut out).await;
        out
    }

    /// Waits for a permit if the task is a port scan. Full scans and small scans have separate
    /// permits, so that full scans cannot delay small ones.
    pub(super) async fn scan_permit<'a>(&self, cx: &'a Context) -> Option<SemaphorePermit<'a>> {
        let Self::Ports { set, .. } = self else {
            return None;
        };
        let permits = match set {
            PortSet::Rest => &cx.full_scans,
            PortSet::These(_) => &cx.small_scans,
        };
        permits.acquire().await.ok()
    }

    pub(super) async fn share_facts_unless_relayed(&self, cx: &Context, out: &mut TaskOutput) {
        if !cx.relays_notes {
            cx.share_facts(self.kind(), out).await;
        }
    }

    /// Executes the task once. It changes no shared state that would prevent another attempt.
    pub(super) async fn attempt(mut self, cx: &Context, input: &TaskResult) -> TaskOutput {
        while let Self::Retry { task } = self {
            self = *task;
        }
        let mut out = TaskOutput::default();
        let stage = self.stage();
        if let Some(target) = self.target() {
            match cx.gate.renew(target.clone()).await {
                Ok(renewed) => *target = renewed,
                Err(_) => {
                    out.gap(
                        stage,
                        GapKind::NotContacted,
                        target.host(),
                        "the name has moved to another address since it was looked up",
                    );
                    return out;
                }
            }
        }
        // Each future is boxed, or every task would take as much memory as the largest.
        match self {
            Self::Retry { .. } => {}
            Self::Block { first, last } => seed::block(cx, first, last, &mut out),
            Self::Source { source, root } => {
                Box::pin(sources::run(cx, &source, &root, &mut out)).await
            }
            Self::Resolve { name } => Box::pin(resolve::run(&cx.dns, &name, &mut out)).await,
            Self::Branch { branch } => Box::pin(guess::branch(&cx.dns, &branch, &mut out)).await,
            Self::Words { branch, from } => {
                Box::pin(guess::words(&cx.dns, &branch, from, &mut out)).await
            }
            Self::Permute { name } => Box::pin(permute::run(&cx.dns, &name, &mut out)).await,
            Self::Transfer { zone, servers } => {
                Box::pin(zone_transfer::run(cx, &zone, &servers, &mut out)).await
            }
            Self::Reverse { address } => Box::pin(reverse::run(cx, address, &mut out)).await,
            Self::Intel { target } => Box::pin(intel::run(cx, &target, &mut out)).await,
            Self::Registration { root } => Box::pin(registry::domain(cx, &root, &mut out)).await,
            Self::Network { address } => Box::pin(registry::network(cx, address, &mut out)).await,
            Self::Holdings { entry } => Box::pin(registry::holdings(cx, &entry, &mut out)).await,
            Self::Scan { scanner, aim } => {
                Box::pin(scanners::run(&cx.external, &scanner, &aim, &mut out)).await
            }
            Self::Link { host, port } => Box::pin(ports::linked(cx, &host, port, &mut out)).await,
            Self::Ports { target, set } => Box::pin(ports::run(cx, &target, &set, &mut out)).await,
            Self::Sites { target, set } => {
                Box::pin(sites::run(
                    &cx.web,
                    &target,
                    &set,
                    input.services(),
                    &mut out,
                ))
                .await
            }
            Self::Crawl {
                target,
                site,
                server,
            } => Box::pin(crawl::run(&cx.web, &target, &site, server, &mut out)).await,
            Self::Paths {
                target,
                site,
                via,
                paths,
            } => Box::pin(crawl::paths(&cx.web, &target, &site, via, &paths, &mut out)).await,
            Self::VirtualHosts { server, root } => {
                Box::pin(virtual_hosts::run(&cx.web, &server, &root, &mut out)).await
            }
            Self::Origin { edge, server } => {
                Box::pin(origins::run(&cx.web, &edge, &server, &mut out)).await
            }
            Self::CheckService { target, service } => {
                Box::pin(checks::service(cx, &target, &service, &mut out)).await
            }
            Self::CheckTls {
                target,
                port,
                asset,
                handshake,
            } => Box::pin(checks::tls(cx, &target, port, &asset, &handshake, &mut out)).await,
        }
        if let Some(error) = cx.web.advisor.take_error() {
            out.gap(
                Stage::Scope,
                GapKind::ModelFailed,
                "model",
                format!("{error}, so the built-in rules decided"),
            );
        }
        out
    }

    fn target(&mut self) -> Option<&mut Target> {
        match self {
            Self::Ports { target, .. }
            | Self::Sites { target, .. }
            | Self::Crawl { target, .. }
            | Self::Paths { target, .. }
            | Self::VirtualHosts {
                server: OriginServer { target, .. },
                ..
            }
            | Self::Origin {
                server: OriginServer { target, .. },
                ..
            }
            | Self::CheckService { target, .. }
            | Self::CheckTls { target, .. } => Some(target),
            Self::Scan { aim, .. } => aim.target_mut(),
            _ => None,
        }
    }
}

const MAX_PERMUTED_IN_A_BRANCH: u32 = 300;
const MAX_LINKED_PORTS: u32 = 20;
