//! Pairs what separate tasks find, in whichever order they find it: a site with the paths that others name for it,
//! and a protected site with each machine that may be its origin. The later of the two offers the task.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::SocketAddr;

use tokio::sync::Mutex;

use super::note::{Named, Note};
use super::task::Edge;
use super::{PreviousVersion, Task, TaskOutput, TaskResult};
use crate::inspect::crawl_summary::OriginServer;
use crate::model::{GapKind, Host, Site, Stage};
use crate::net::Target;
use crate::scope::WEB_PORTS;
use crate::settings::Settings;

/// A task's notes are its result, from which a resumed run fills the board again.
#[derive(Default)]
pub(super) struct Board(Mutex<Option<Notes>>);

#[derive(Default)]
struct Notes {
    hosts: HashMap<Host, OnHost>,
    edges: Vec<Edge>,
    origins: BTreeMap<SocketAddr, (OriginServer, bool)>,
    origin_tests: u32,
    origin_tests_cut: bool,
}

#[derive(Default)]
struct OnHost {
    crawled: Vec<(Target, Site)>,
    named: Vec<Named>,
    paths: HashSet<(u16, String)>,
}

impl Board {
    /// Offers the tasks of the pairs that these notes complete, and gives back those that are new.
    pub(super) async fn post(
        &self,
        settings: &Settings,
        memory: &dyn PreviousVersion,
        notes: Vec<Note>,
        out: &mut TaskOutput,
    ) -> Vec<Note> {
        let mut held = self.0.lock().await;
        let board = match held.take() {
            Some(board) => held.insert(board),
            None => held.insert(Notes::recalled(settings, memory).await),
        };
        notes
            .into_iter()
            .filter_map(|note| board.add(settings, note, out))
            .collect()
    }
}

impl Notes {
    async fn recalled(settings: &Settings, memory: &dyn PreviousVersion) -> Self {
        let mut notes = Self::default();
        for kind in POSTERS {
            for result in memory.results(kind).await {
                for note in result
                    .parse::<TaskResult>()
                    .unwrap_or_default()
                    .into_notes()
                {
                    // The tasks of these pairs were committed with the notes.
                    notes.add(settings, note, &mut TaskOutput::default());
                }
            }
        }
        notes
    }

    /// Gives back as much of the note as is new.
    fn add(&mut self, settings: &Settings, note: Note, out: &mut TaskOutput) -> Option<Note> {
        match note {
            Note::Crawled {
                ref target,
                ref site,
            } => {
                let host = self.hosts.entry(site.host.clone()).or_default();
                out.tasks.extend(
                    host.named
                        .iter()
                        .filter_map(|named| named.task(target, site)),
                );
                host.crawled.reserve_exact(1);
                host.crawled.push((target.clone(), site.clone()));
            }
            Note::Paths(mut named) => {
                let host = self.hosts.entry(named.site.host.clone()).or_default();
                let (port, most) = (named.site.port, settings.max_endpoints as usize);
                named.paths.retain(|path| {
                    host.paths.len() < most && host.paths.insert((port, path.clone()))
                });
                named.paths.first()?;
                out.tasks.extend(
                    host.crawled
                        .iter()
                        .filter_map(|(target, site)| named.task(target, site)),
                );
                host.named.push(named.clone());
                return Some(Note::Paths(named));
            }
            // Each address of a name is crawled, and one of them can stand for the edge.
            Note::Edge(ref edge) if self.edges.iter().any(|known| known.site == edge.site) => {
                return None;
            }
            Note::Edge(ref edge) => {
                let origins = std::mem::take(&mut self.origins);
                let (likely, others): (Vec<_>, Vec<_>) =
                    origins.values().partition(|(_, likely)| *likely);
                likely
                    .into_iter()
                    .chain(others)
                    .for_each(|(server, likely)| self.pair(settings, edge, server, *likely, out));
                self.origins = origins;
                self.edges.push(edge.clone());
            }
            Note::Origin { ref server, likely } => {
                let socket = SocketAddr::new(server.target.address(), server.port);
                if self
                    .origins
                    .get(&socket)
                    .is_some_and(|(_, was_likely)| *was_likely || !likely)
                {
                    return None;
                }
                let edges = std::mem::take(&mut self.edges);
                edges
                    .iter()
                    .for_each(|edge| self.pair(settings, edge, server, likely, out));
                self.edges = edges;
                self.origins.insert(socket, (server.clone(), likely));
            }
        }
        Some(note)
    }

    /// Weak pairs may use only a part of the budget, so that a strong one that turns up late still gets its turn.
    fn pair(
        &mut self,
        settings: &Settings,
        edge: &Edge,
        server: &OriginServer,
        likely: bool,
        out: &mut TaskOutput,
    ) {
        let is_edge_itself = server.target.address() == edge.target.address()
            && (server.port == edge.site.port || WEB_PORTS.contains(&server.port));
        if is_edge_itself {
            return;
        }
        let eighths = match (edge.is_fronted, likely) {
            (true, true) => 8,
            (true, false) => 6,
            (false, true) => 2,
            (false, false) => 1,
        };
        if self.origin_tests < (settings.max_origin_tests * eighths).div_ceil(8) {
            self.origin_tests += 1;
            out.tasks.push(Task::Origin {
                edge: Box::new(edge.clone()),
                server: server.clone(),
            });
        } else if edge.is_fronted && !std::mem::replace(&mut self.origin_tests_cut, true) {
            out.gap(
                Stage::Origins,
                GapKind::CapHit,
                "max_origin_tests",
                "not every machine was asked for every protected site",
            );
        }
    }
}

/// The kinds of task that post notes.
pub(super) const POSTERS: [&str; 4] = ["source", "sites", "crawl", "scan"];
