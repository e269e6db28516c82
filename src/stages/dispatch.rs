//! Hands a task to its stage, and says how many of its kind a run takes.

use tokio::sync::SemaphorePermit;

use super::{Context, PortSet, Task, TaskOutput, TaskResult};
use super::{
    checks, crawl, guess, intel, origins, permute, ports, registry, resolve, reverse, scanners,
    seed, sites, sources, virtual_hosts, zone_transfer,
};
use crate::inspect::crawl_summary::OriginServer;
use crate::model::{GapKind, Stage};
use crate::net::Target;

/// A cap on how many tasks of one kind a run takes.
pub struct TaskBudget {
    /// The setting that raises it.
    pub setting: &'static str,
    pub most: u32,
    /// A part of the estate with its own smaller cap, so that it cannot starve the others.
    pub lot: Option<(String, u32)>,
}

impl Task {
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

    /// Does the work. `input` is the result of the task that it waited for.
    pub async fn execute(self, cx: &Context, input: &TaskResult) -> TaskOutput {
        let _turn = self.turn(cx).await;
        let mut out = Box::pin(self.clone().attempt(cx, input)).await;
        self.post_notes(cx, &mut out).await;
        out
    }

    /// Sweeps of the whole port list take turns apart from the looks at a few ports, which they must not hold up.
    pub(super) async fn turn<'a>(&self, cx: &'a Context) -> Option<SemaphorePermit<'a>> {
        let Self::Ports { set, .. } = self else {
            return None;
        };
        if *set == PortSet::Rest {
            &cx.sweeps
        } else {
            &cx.glances
        }
        .acquire()
        .await
        .ok()
    }

    pub(super) async fn post_notes(&self, cx: &Context, out: &mut TaskOutput) {
        if !cx.relays_notes {
            cx.post_relayed(self.kind(), out).await;
        }
    }

    /// Does the work once, and leaves nothing behind that keeps it from being done again.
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
        // Each is boxed, or every task would take the memory of the largest.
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
        if let Some(fault) = cx.web.advisor.take_error() {
            out.gap(
                Stage::Scope,
                GapKind::ModelFailed,
                "model",
                format!("{fault}, so fixed rules decided"),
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
