//! A test harness that runs the web stages against a test's own servers until no task is left.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::open_port::OpenPort;
use super::task_result::OpenPorts;
use super::{Context, PortSet, PreviousVersion, Task, TaskOutput, TaskResult};
use crate::inspect::banner::Identity;
use crate::model::{AssetKey, AssetType, Attributes, Edge, Finding, Presence, Relation};
use crate::net::testing::Bench;
use crate::settings::{Config, Settings, word_lists};

/// The settings of a test, and what its earlier scans found.
pub(super) struct TestEstate {
    pub(super) bench: Bench,
    pub(super) settings: Settings,
    pub(super) config: Config,
    /// Gives each task a new context, as if the process had been killed before it.
    pub(super) resumes_after_each_task: bool,
    /// Tasks that the next scan runs before its sites.
    pub(super) first: Vec<Task>,
    edges: BTreeSet<Edge>,
    findings: BTreeMap<AssetKey, Finding>,
    _home: tempfile::TempDir,
}

/// The output of a scan, and the findings that were known before it.
pub(super) struct ScanResult(pub(super) TaskOutput, BTreeMap<AssetKey, Finding>);

#[derive(Clone)]
struct FakePreviousVersion {
    edges: BTreeSet<Edge>,
    findings: BTreeMap<AssetKey, Finding>,
    results: Arc<Mutex<Vec<(&'static str, String)>>>,
}

impl TestEstate {
    /// Enables only the checks that read the crawl's summary, so that a test sees no requests from
    /// other checks.
    pub(super) async fn new(ports: &[u16]) -> Self {
        let (bench, home) = (Bench::new(ports).await, tempfile::tempdir().unwrap());
        let own = "secret_in_script source_map_exposed serialized_object \
            graphql_introspection ai_surface_open waf_bypass";
        let others = crate::checks::all()
            .iter()
            .filter(|check| !own.split(' ').any(|id| id == check.id));
        let checks_off = others.map(|check| check.id.to_owned()).collect();
        Self {
            settings: Settings {
                checks_off,
                ..bench.gate.policy().settings.clone()
            },
            config: Config {
                home: home.path().to_owned(),
                ..Config::default()
            },
            resumes_after_each_task: false,
            first: Vec::new(),
            edges: BTreeSet::new(),
            findings: BTreeMap::new(),
            bench,
            _home: home,
        }
    }

    pub(super) fn register(&self, words: &str) -> String {
        word_lists::register(&self.config.home, "mine", words).unwrap();
        "mine".to_owned()
    }

    /// Returns a context whose previous version is empty.
    pub(super) fn context(&self) -> Context {
        let previous = FakePreviousVersion {
            edges: BTreeSet::new(),
            findings: BTreeMap::new(),
            results: Arc::default(),
        };
        Context::new(
            self.bench.gate.clone(),
            self.settings.clone(),
            &self.config,
            Box::new(previous),
        )
        .unwrap()
    }

    pub(super) fn clear_previous_version(&mut self) {
        self.edges.clear();
        self.findings.clear();
    }

    /// Scans plain HTTP sites, given by their label and port. Each is finished before the next is
    /// found.
    pub(super) async fn scan(&mut self, sites: &[(&str, u16)]) -> ScanResult {
        let stored = FakePreviousVersion {
            edges: self.edges.clone(),
            findings: self.findings.clone(),
            results: Arc::default(),
        };
        let mut waiting = Vec::new();
        for (label, port) in sites.iter().rev() {
            let target = self
                .bench
                .gate
                .locate(&format!("{label}.acme.test").parse().unwrap(), *port)
                .await
                .unwrap();
            let service = OpenPort {
                port: *port,
                identity: Identity::from_server_header(""),
                ..OpenPort::default()
            };
            waiting.push((
                Task::Sites {
                    target,
                    set: PortSet::These(vec![*port]),
                },
                TaskResult::Services(OpenPorts(vec![service])),
            ));
        }
        waiting.extend(self.first.drain(..).map(|task| (task, TaskResult::None)));
        let context = || {
            let previous = Box::new(stored.clone());
            Arc::new(
                Context::new(
                    self.bench.gate.clone(),
                    self.settings.clone(),
                    &self.config,
                    previous,
                )
                .unwrap(),
            )
        };
        let (mut cx, mut done, mut all) = (context(), HashSet::new(), TaskOutput::default());
        while let Some((task, input)) = waiting.pop() {
            let kind = task.kind();
            if kind == "resolve" || !task.is_wanted(&self.settings) || !done.insert(task.key()) {
                continue;
            }
            let task: Task = serde_json::from_str(&serde_json::to_string(&task).unwrap()).unwrap();
            let shared = cx.clone();
            let out = tokio::spawn(async move { task.execute(&shared, &input).await })
                .await
                .unwrap();
            stored.results.lock().push((kind, out.result.to_string()));
            waiting.extend(
                out.tasks
                    .iter()
                    .map(|task| (task.clone(), TaskResult::None)),
            );
            all.tasks.extend(out.tasks);
            all.found.merge(out.found);
            all.gaps.extend(out.gaps);
            if self.resumes_after_each_task {
                cx = context();
            }
        }
        self.edges.extend(all.found.edges.iter().cloned());
        self.edges.retain(|edge| {
            all.found
                .assets
                .get(&edge.to)
                .is_none_or(|to| to.presence != Presence::Gone)
        });
        self.findings.extend(
            all.found
                .assets
                .iter()
                .filter_map(|(key, seen)| Some((key.clone(), *seen.finding.clone()?))),
        );
        ScanResult(all, stored.findings)
    }
}

impl ScanResult {
    pub(super) fn seen(&self, kind: AssetType) -> Vec<String> {
        self.with(kind, Presence::Seen)
            .map(|(key, _)| key.value.clone())
            .collect()
    }

    /// Returns the values of paths or parameters, without their site.
    pub(super) fn paths_of(&self, kind: AssetType, presence: Presence) -> Vec<String> {
        self.with(kind, presence)
            .map(|(key, _)| format!("/{}", key.value.splitn(4, '/').nth(3).unwrap()))
            .collect()
    }

    pub(super) fn attributes(&self, ending: &str) -> &Attributes {
        &self
            .0
            .found
            .assets
            .iter()
            .find(|(key, _)| key.value.ends_with(ending))
            .unwrap()
            .1
            .attributes
    }

    pub(super) fn findings(&self, check: &str) -> Vec<Attributes> {
        let seen = self
            .0
            .found
            .assets
            .values()
            .filter(|seen| seen.presence == Presence::Seen);
        let findings = seen.filter_map(|seen| seen.finding.as_deref());
        findings
            .filter(|finding| finding.check == check)
            .map(Finding::to_attributes)
            .collect()
    }

    /// Returns whether the scan proved that an earlier finding of this check is fixed.
    pub(super) fn fixes(&self, check: &str) -> bool {
        self.0.found.denied().any(|key| {
            self.1
                .get(key)
                .is_some_and(|finding| finding.check == check)
        })
    }

    fn with(
        &self,
        kind: AssetType,
        presence: Presence,
    ) -> impl Iterator<Item = (&AssetKey, &Attributes)> {
        let assets = self
            .0
            .found
            .assets
            .iter()
            .filter(move |(key, seen)| key.kind == kind && seen.presence == presence);
        assets.map(|(key, seen)| (key, &seen.attributes))
    }
}

impl PreviousVersion for FakePreviousVersion {
    fn linked<'a>(
        &'a self,
        asset: &'a AssetKey,
        relation: Relation,
    ) -> BoxFuture<'a, Vec<AssetKey>> {
        let edges = self
            .edges
            .iter()
            .filter(|edge| edge.from == *asset && edge.relation == relation);
        Box::pin(std::future::ready(
            edges.map(|edge| edge.to.clone()).collect(),
        ))
    }

    fn attributes<'a>(&'a self, _: &'a AssetKey) -> BoxFuture<'a, Attributes> {
        Box::pin(async { Attributes::new() })
    }

    fn findings<'a>(
        &'a self,
        asset: &'a AssetKey,
    ) -> BoxFuture<'a, Option<Vec<(AssetKey, Finding)>>> {
        let on_asset = self
            .findings
            .iter()
            .filter(|(_, finding)| finding.asset == *asset);
        Box::pin(std::future::ready(Some(
            on_asset
                .map(|(key, finding)| (key.clone(), finding.clone()))
                .collect(),
        )))
    }

    fn results<'a>(&'a self, kind: &'a str) -> BoxFuture<'a, Vec<String>> {
        let results = self.results.lock();
        let of_kind = results
            .iter()
            .filter(|(of, _)| *of == kind)
            .map(|(_, result)| result.clone());
        Box::pin(std::future::ready(of_kind.collect()))
    }
}
