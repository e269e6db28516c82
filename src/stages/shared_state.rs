//! The state that the tasks of a run share. It pairs facts that separate tasks find, in either
//! order: a crawled site with the paths that others report for it, and a protected site with each
//! server that may be its origin. The task that supplies the second fact queues the follow-up.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::SocketAddr;

use tokio::sync::Mutex;

use super::shared_fact::{ReportedPaths, SharedFact};
use super::task::ProtectedSite;
use super::{PreviousVersion, Task, TaskOutput, TaskResult};
use crate::inspect::crawl_summary::OriginServer;
use crate::model::{GapKind, Host, Site, Stage};
use crate::net::Target;
use crate::scope::WEB_PORTS;
use crate::settings::Settings;

/// The facts of a run, loaded on first use. A task's facts are stored as its result, so a resumed
/// run can rebuild this state.
#[derive(Default)]
pub(super) struct SharedState(Mutex<Option<FactIndex>>);

#[derive(Default)]
struct FactIndex {
    hosts: HashMap<Host, HostFacts>,
    protected_sites: Vec<ProtectedSite>,
    /// The candidate origin servers, each with whether it is a likely one.
    origins: BTreeMap<SocketAddr, (OriginServer, bool)>,
    origin_tests: u32,
    reported_origin_cap: bool,
}

/// The crawled sites of one host, and the paths that were reported for it.
#[derive(Default)]
struct HostFacts {
    crawled: Vec<(Target, Site)>,
    reported: Vec<ReportedPaths>,
    paths: HashSet<(u16, String)>,
}

impl SharedState {
    /// Adds `facts`, queues a task for each pair that they complete, and returns those that are
    /// new.
    pub(super) async fn share(
        &self,
        settings: &Settings,
        previous: &dyn PreviousVersion,
        facts: Vec<SharedFact>,
        out: &mut TaskOutput,
    ) -> Vec<SharedFact> {
        let mut guard = self.0.lock().await;
        let index = match guard.take() {
            Some(index) => guard.insert(index),
            None => guard.insert(FactIndex::restore(settings, previous).await),
        };
        facts
            .into_iter()
            .filter_map(|fact| index.add(settings, fact, out))
            .collect()
    }
}

impl FactIndex {
    /// Rebuilds the index from the results of the tasks that this run has already finished.
    async fn restore(settings: &Settings, previous: &dyn PreviousVersion) -> Self {
        let mut facts = Self::default();
        for kind in KINDS_WITH_FACTS {
            for result in previous.results(kind).await {
                let result: TaskResult = result.parse().unwrap_or_default();
                for fact in result.into_facts() {
                    // The output is discarded, because these pairs' tasks were committed with the
                    // facts.
                    facts.add(settings, fact, &mut TaskOutput::default());
                }
            }
        }
        facts
    }

    /// Adds one fact, and returns the part of it that was not known yet.
    fn add(
        &mut self,
        settings: &Settings,
        fact: SharedFact,
        out: &mut TaskOutput,
    ) -> Option<SharedFact> {
        match fact {
            SharedFact::Crawled {
                ref target,
                ref site,
            } => {
                let host = self.hosts.entry(site.host.clone()).or_default();
                out.tasks.extend(
                    host.reported
                        .iter()
                        .filter_map(|reported| reported.task(target, site)),
                );
                host.crawled.reserve_exact(1);
                host.crawled.push((target.clone(), site.clone()));
            }
            SharedFact::Paths(mut reported) => {
                let host = self.hosts.entry(reported.site.host.clone()).or_default();
                let (port, limit) = (reported.site.port, settings.max_endpoints as usize);
                reported.paths.retain(|path| {
                    host.paths.len() < limit && host.paths.insert((port, path.clone()))
                });
                if reported.paths.is_empty() {
                    return None;
                }
                out.tasks.extend(
                    host.crawled
                        .iter()
                        .filter_map(|(target, site)| reported.task(target, site)),
                );
                host.reported.push(reported.clone());
                return Some(SharedFact::Paths(reported));
            }
            // A site is crawled at each of its addresses, and one of them is enough here.
            SharedFact::ProtectedSite(ref protected)
                if self
                    .protected_sites
                    .iter()
                    .any(|known| known.site == protected.site) =>
            {
                return None;
            }
            SharedFact::ProtectedSite(ref protected) => {
                let origins = std::mem::take(&mut self.origins);
                let (likely, others): (Vec<_>, Vec<_>) =
                    origins.values().partition(|(_, likely)| *likely);
                for (server, likely) in likely.into_iter().chain(others) {
                    self.pair(settings, protected, server, *likely, out);
                }
                self.origins = origins;
                self.protected_sites.push(protected.clone());
            }
            SharedFact::Origin { ref server, likely } => {
                let socket = SocketAddr::new(server.target.address(), server.port);
                if self
                    .origins
                    .get(&socket)
                    .is_some_and(|(_, was_likely)| *was_likely || !likely)
                {
                    return None;
                }
                let protected_sites = std::mem::take(&mut self.protected_sites);
                for protected in &protected_sites {
                    self.pair(settings, protected, server, likely, out);
                }
                self.protected_sites = protected_sites;
                self.origins.insert(socket, (server.clone(), likely));
            }
        }
        Some(fact)
    }

    /// Queues the test of whether `server` is the site's origin. Unlikely pairs may use only part
    /// of the budget, so that a likely pair that is found late is still tested.
    fn pair(
        &mut self,
        settings: &Settings,
        protected: &ProtectedSite,
        server: &OriginServer,
        likely: bool,
        out: &mut TaskOutput,
    ) {
        let is_front_server = server.target.address() == protected.target.address()
            && (server.port == protected.site.port || WEB_PORTS.contains(&server.port));
        if is_front_server {
            return;
        }
        let eighths = match (protected.is_fronted, likely) {
            (true, true) => 8,
            (true, false) => 6,
            (false, true) => 2,
            (false, false) => 1,
        };
        if self.origin_tests < (settings.max_origin_tests * eighths).div_ceil(8) {
            self.origin_tests += 1;
            out.tasks.push(Task::Origin {
                edge: Box::new(protected.clone()),
                server: server.clone(),
            });
        } else if protected.is_fronted && !self.reported_origin_cap {
            self.reported_origin_cap = true;
            out.gap(
                Stage::Origins,
                GapKind::CapHit,
                "max_origin_tests",
                "not every server was tested as the origin of every protected site",
            );
        }
    }
}

/// The kinds of task whose results hold facts.
pub(super) const KINDS_WITH_FACTS: [&str; 4] = ["source", "sites", "crawl", "scan"];
