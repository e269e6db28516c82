//! Pairs what separate tasks find, in whichever order they find it: a site with the paths that others name for it,
//! and a protected site with each machine that may be its origin. The later of the two offers the task.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use url::Url;

use super::crawl::Via;
use super::origins::Edge;
use super::{Context, Output, Task};
use crate::inspect::shape;
use crate::inspect::survey::OriginServer;
use crate::model::{GapKind, Host, Site, Stage};
use crate::net::Target;
use crate::scope::WEB_PORTS;

/// A task's notes are its result, from which a resumed run fills the board again.
#[derive(Default)]
pub(super) struct Board(Mutex<Option<Notes>>);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Note {
    Crawled { target: Target, site: Site },
    Paths(Named),
    Edge(Edge),
    Origin { server: OriginServer, likely: bool },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Named {
    site: Site,
    via: Via,
    paths: Vec<String>,
}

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

/// A task posts once, since its notes become its result.
pub(super) async fn post(cx: &Context, notes: Vec<Note>, out: &mut Output) {
    if notes.is_empty() {
        return;
    }
    if cx.relays_notes {
        out.result = serde_json::to_string(&notes).unwrap_or_default();
        return;
    }
    let mut board = cx.board.0.lock().await;
    if board.is_none() {
        *board = Some(Notes::recalled(cx).await);
    }
    let Some(board) = board.as_mut() else { return };
    let new: Vec<Note> = notes.into_iter().filter_map(|note| board.add(cx, note, out)).collect();
    if !new.is_empty() {
        out.result = serde_json::to_string(&new).unwrap_or_default();
    }
}

/// Posts the notes that a task of this kind has left in its result, in a worker.
pub async fn post_relayed(cx: &Context, kind: &str, out: &mut Output) {
    if POSTERS.contains(&kind) {
        post(cx, serde_json::from_str(&std::mem::take(&mut out.result)).unwrap_or_default(), out).await;
    }
}

impl Note {
    /// The in-scope URLs, by site. They wait in the store, so values are dropped, and so is a path with an id or a secret.
    pub(super) fn paths(cx: &Context, via: Via, urls: &[Url]) -> Vec<Self> {
        let policy = cx.gate.policy();
        let mut by_site: BTreeMap<Site, BTreeSet<String>> = BTreeMap::new();
        for url in urls.iter().filter(|url| url.path() != "/" && shape::stored(url.path()) == url.path()) {
            let Some(site) = Site::of(url).filter(|site| policy.rules.check_host(&site.host).is_ok()) else { continue };
            let names = url.query_pairs().filter(|(name, _)| shape::is_name(name)).map(|(name, _)| format!("{name}="));
            let query = names.collect::<Vec<_>>().join("&");
            by_site.entry(site).or_default().insert(format!("{}?{query}", url.path()).trim_end_matches('?').to_owned());
        }
        by_site
            .into_iter()
            .map(|(site, paths)| Self::Paths(Named { site, via, paths: Vec::from_iter(paths) }))
            .collect()
    }
}

impl Notes {
    async fn recalled(cx: &Context) -> Self {
        let mut notes = Self::default();
        for kind in POSTERS {
            for result in cx.memory.results(kind).await {
                for note in serde_json::from_str::<Vec<Note>>(&result).unwrap_or_default() {
                    // The tasks of these pairs were committed with the notes.
                    notes.add(cx, note, &mut Output::default());
                }
            }
        }
        notes
    }

    /// Gives back as much of the note as is new.
    fn add(&mut self, cx: &Context, note: Note, out: &mut Output) -> Option<Note> {
        match note {
            Note::Crawled { ref target, ref site } => {
                let host = self.hosts.entry(site.host.clone()).or_default();
                out.tasks.extend(host.named.iter().filter_map(|named| named.task(target, site)));
                host.crawled.reserve_exact(1);
                host.crawled.push((target.clone(), site.clone()));
            }
            Note::Paths(mut named) => {
                let host = self.hosts.entry(named.site.host.clone()).or_default();
                let (port, most) = (named.site.port, cx.settings.max_endpoints as usize);
                named.paths.retain(|path| host.paths.len() < most && host.paths.insert((port, path.clone())));
                named.paths.first()?;
                out.tasks.extend(host.crawled.iter().filter_map(|(target, site)| named.task(target, site)));
                host.named.push(named.clone());
                return Some(Note::Paths(named));
            }
            Note::Edge(ref edge) => {
                let origins = std::mem::take(&mut self.origins);
                let (likely, others): (Vec<_>, Vec<_>) = origins.values().partition(|(_, likely)| *likely);
                likely.into_iter().chain(others).for_each(|(server, likely)| self.pair(cx, edge, server, *likely, out));
                self.origins = origins;
                self.edges.push(edge.clone());
            }
            Note::Origin { ref server, likely } => {
                let socket = SocketAddr::new(server.target.address(), server.port);
                if self.origins.get(&socket).is_some_and(|(_, was_likely)| *was_likely || !likely) {
                    return None;
                }
                let edges = std::mem::take(&mut self.edges);
                edges.iter().for_each(|edge| self.pair(cx, edge, server, likely, out));
                self.edges = edges;
                self.origins.insert(socket, (server.clone(), likely));
            }
        }
        Some(note)
    }

    /// Weak pairs may use only a part of the budget, so that a strong one that turns up late still gets its turn.
    fn pair(&mut self, cx: &Context, edge: &Edge, server: &OriginServer, likely: bool, out: &mut Output) {
        let is_edge_itself = server.target.address() == edge.target.address()
            && (server.port == edge.site.port || WEB_PORTS.contains(&server.port));
        if is_edge_itself {
            return;
        }
        let quarters = match (edge.filters, likely) {
            (true, true) => 4,
            (true, false) => 3,
            (false, true) => 2,
            (false, false) => 1,
        };
        if self.origin_tests < (cx.settings.max_origin_tests * quarters).div_ceil(4) {
            self.origin_tests += 1;
            out.tasks.push(Task::Origin { edge: Box::new(edge.clone()), server: server.clone() });
        } else if !std::mem::replace(&mut self.origin_tests_cut, true) {
            out.gap(
                Stage::Origins,
                GapKind::CapHit,
                "max_origin_tests",
                "not every machine was asked for every protected site",
            );
        }
    }
}

impl Named {
    /// A site that has moved from HTTP to HTTPS since an archive saw it is still that site.
    fn task(&self, target: &Target, site: &Site) -> Option<Task> {
        let fits = self.site.port == site.port || [&self.site, site].iter().all(|site| WEB_PORTS.contains(&site.port));
        fits.then(|| Task::Paths {
            target: target.clone(),
            site: site.clone(),
            via: self.via,
            paths: self.paths.clone(),
        })
    }
}

/// The kinds of task that post notes.
const POSTERS: [&str; 4] = ["source", "sites", "crawl", "scan"];
