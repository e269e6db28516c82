//! A property test that plays any history of runs and restores on a real store, and compares it
//! with a simple model.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};

use super::{Edit, RunCoverage, diff, publish};
use crate::model::{
    AssetKey, AssetStatus, AssetType, Direction, Evidence, Observations, Proof, Relation, RunMode,
    Stage, VersionId,
};
use crate::settings::Config;
use crate::store::{
    CHUNK, Change, DEFAULT_ORG, NodeFilter, PartialRun, Project, ReadTx, Run, Store, VersionView,
    ViewSource,
};

/// What a run reports about one name.
#[derive(Clone, Copy, Debug)]
enum NameReport {
    Seen { text: u8, address: u8 },
    Gone,
    Silent,
}

#[derive(Clone, Debug)]
enum Action {
    Run {
        coverage: RunCoverage,
        overwrites: bool,
        reports: Vec<NameReport>,
    },
    Restore(Index),
    Pin(Index),
}

/// The content of a version, by name.
type Graph = BTreeMap<String, Name>;

#[derive(Clone, Debug, PartialEq)]
struct Name {
    text: Value,
    addresses: BTreeSet<String>,
    is_confirmed: bool,
}

#[derive(Default)]
struct Model {
    versions: BTreeMap<i64, Graph>,
    pinned: BTreeSet<i64>,
    current: i64,
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, max_shrink_iters: 60, ..crate::seeded() })]

    #[test]
    fn every_version_reads_back_as_published_and_differences_compose(
        history in vec(action(), 1..50),
        triples in vec(any::<[Index; 3]>(), 12),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(check(history, triples));
    }
}

fn action() -> impl Strategy<Value = Action> {
    let seen = || (0..3u8, 0..3u8).prop_map(|(text, address)| NameReport::Seen { text, address });
    let report = prop_oneof![
        3 => seen(),
        1 => Just(NameReport::Gone),
        1 => Just(NameReport::Silent),
    ];
    let coverage = prop_oneof![
        4 => Just(RunCoverage::Whole),
        1 => Just(RunCoverage::Broken),
        1 => Just(RunCoverage::Partial),
    ];
    // The first name always resolves, and the others are too few for their loss to be held back.
    let run = (coverage, prop::bool::weighted(0.2), seen(), vec(report, 3)).prop_map(
        |(coverage, overwrites, first, rest)| Action::Run {
            coverage,
            overwrites,
            reports: [vec![first], rest].concat(),
        },
    );
    prop_oneof![
        8 => run,
        2 => any::<Index>().prop_map(Action::Restore),
        1 => any::<Index>().prop_map(Action::Pin),
    ]
}

async fn check(history: Vec<Action>, triples: Vec<[Index; 3]>) {
    let home = tempfile::tempdir().unwrap();
    let store = Store::open(&Config {
        home: home.path().to_owned(),
        ..Config::default()
    })
    .await
    .unwrap();
    let (mut tx, mut project) = (
        store.begin_write().await.unwrap(),
        Project::new(DEFAULT_ORG, "acme"),
    );
    tx.create_project(&project).await.unwrap();
    let mut model = Model::default();
    let reports = vec![NameReport::Seen {
        text: 0,
        address: 0,
    }];
    for action in [Action::Run {
        coverage: RunCoverage::Whole,
        overwrites: false,
        reports,
    }]
    .into_iter()
    .chain(history)
    {
        perform(
            &mut Edit {
                tx: &mut tx,
                project: &mut project,
                run: None,
                routable: &[],
            },
            &model,
            &action,
        )
        .await;
        model.perform(&action);
        assert_eq!(project.version, model.current);
        assert_eq!(
            read(&mut tx, &project, model.current).await,
            model.versions[&model.current],
            "{action:?}"
        );
    }
    tx.commit().await.unwrap();

    let mut tx = store.begin_read().await.unwrap();
    let kept = tx.versions(project.id()).await.unwrap();
    assert!(
        kept.iter()
            .rev()
            .map(|version| &version.number)
            .eq(model.versions.keys())
    );
    for version in kept {
        let graph = &model.versions[&version.number];
        assert_eq!(
            read(&mut tx, &project, version.number).await,
            *graph,
            "version {}",
            version.number
        );
        assert_eq!(version.counts[&AssetType::Subdomain], graph.len() as i64);
    }
    for triple in triples {
        let [first, second, third] = triple.map(|index| model.pick(index));
        let mut stepwise = texts(&model.versions[&first]);
        let mut direct = stepwise.clone();
        patch(&mut tx, &project, &model, &mut stepwise, (first, second)).await;
        assert_eq!(stepwise, texts(&model.versions[&second]));
        patch(&mut tx, &project, &model, &mut stepwise, (second, third)).await;
        patch(&mut tx, &project, &model, &mut direct, (first, third)).await;
        assert_eq!(
            (&stepwise, &direct),
            (&direct, &texts(&model.versions[&third]))
        );
    }
}

async fn perform(edit: &mut Edit<'_>, model: &Model, action: &Action) {
    match action {
        Action::Run {
            coverage,
            overwrites,
            reports,
        } => {
            let stage = PartialRun {
                stage: Stage::Resolve,
                targets: Vec::new(),
                findings: Vec::new(),
                since_version: None,
            };
            let run = Run {
                mode: if *overwrites {
                    RunMode::Overwrite
                } else {
                    RunMode::New
                },
                partial: (*coverage == RunCoverage::Partial).then_some(stage),
                vantage: Some("here".to_owned()),
                ..Run::new(edit.project, "test")
            };
            for (index, report) in reports.iter().enumerate() {
                let (mut batch, key) = (
                    Observations::default(),
                    AssetKey::new(AssetType::Subdomain, name(index)),
                );
                match *report {
                    NameReport::Seen { text, address } => {
                        batch.seen(&key).set_named("txt", text);
                        batch.child(
                            &key,
                            Relation::ResolvesTo,
                            &AssetKey::new(AssetType::Ip, ip(address)),
                            "dns",
                        );
                        batch.replace_edges(&key, Relation::ResolvesTo, &Proof::asserted());
                    }
                    NameReport::Gone => {
                        batch.record(&key, Evidence::Absent(Proof::asserted()));
                    }
                    NameReport::Silent => {}
                }
                edit.tx
                    .add_to_draft(edit.project, run.id(), batch)
                    .await
                    .unwrap();
            }
            publish(edit, &run, *coverage).await.unwrap();
        }
        Action::Restore(index) | Action::Pin(index) => {
            let mut version = edit
                .tx
                .version(edit.project.id(), VersionId(model.pick(*index)))
                .await
                .unwrap()
                .unwrap();
            if matches!(action, Action::Restore(_)) {
                return super::restore(edit, &version, "test").await.unwrap();
            }
            version.pinned = true;
            edit.tx.save_version(edit.project, &version).await.unwrap();
        }
    }
}

impl Model {
    fn perform(&mut self, action: &Action) {
        let graph = match action {
            Action::Pin(index) => return self.pinned.extend([self.pick(*index)]),
            Action::Restore(index) => {
                self.current += 1;
                self.versions[&self.pick(*index)].clone()
            }
            Action::Run {
                coverage,
                overwrites,
                reports,
            } => {
                let graph = after_run(
                    self.versions
                        .get(&self.current)
                        .cloned()
                        .unwrap_or_default(),
                    *coverage,
                    reports,
                );
                let amends = *coverage == RunCoverage::Partial
                    || (*overwrites && !self.pinned.contains(&self.current));
                self.current += i64::from(!amends);
                graph
            }
        };
        self.versions.insert(self.current, graph);
        let past = self
            .versions
            .keys()
            .rev()
            .skip(1)
            .filter(|number| !self.pinned.contains(number));
        for number in past.skip(20).copied().collect::<Vec<_>>() {
            self.versions.remove(&number);
        }
    }

    fn pick(&self, index: Index) -> i64 {
        *index.get(&self.versions.keys().copied().collect::<Vec<_>>())
    }
}

fn after_run(mut graph: Graph, coverage: RunCoverage, reports: &[NameReport]) -> Graph {
    for (index, report) in reports.iter().enumerate() {
        let known = graph.remove(&name(index));
        let next = match *report {
            NameReport::Seen { text, address } => {
                let mut addresses = known
                    .filter(|_| coverage != RunCoverage::Whole)
                    .map(|known| known.addresses)
                    .unwrap_or_default();
                addresses.insert(ip(address));
                Some(Name {
                    text: json!(text),
                    addresses,
                    is_confirmed: true,
                })
            }
            NameReport::Gone if coverage == RunCoverage::Whole => None,
            _ => known.map(|known| Name {
                is_confirmed: known.is_confirmed && coverage == RunCoverage::Partial,
                ..known
            }),
        };
        graph.extend(next.map(|next| (name(index), next)));
    }
    graph
}

async fn read(tx: &mut ReadTx, project: &Project, number: i64) -> Graph {
    let view = VersionView {
        view: ViewSource::Version(number),
        ..VersionView::current(project)
    };
    let nodes = tx
        .nodes(&view, &NodeFilter::default(), None, CHUNK)
        .await
        .unwrap();
    let values: BTreeMap<i64, &String> = nodes
        .iter()
        .map(|node| (node.id, &node.asset.key.value))
        .collect();
    let ids: Vec<i64> = values.keys().copied().collect();
    let links = tx
        .links(&view, &ids, Direction::Out, Relation::ALL, CHUNK)
        .await
        .unwrap();
    assert_eq!(
        links.iter().collect::<BTreeSet<_>>().len(),
        links.len(),
        "an edge holds twice"
    );
    let (names, addresses): (Vec<_>, Vec<_>) =
        nodes.iter().partition(|node| node.asset.key.kind.is_name());
    assert!(
        addresses
            .iter()
            .all(|address| links.iter().any(|link| link.2 == address.id)),
        "an address is left over"
    );
    let read = names.into_iter().map(|node| {
        let addresses = links
            .iter()
            .filter(|link| link.0 == node.id)
            .map(|link| values[&link.2].clone())
            .collect();
        let (text, is_confirmed) = (
            node.asset.attributes["txt"].clone(),
            node.asset.status == AssetStatus::Confirmed,
        );
        (
            node.asset.key.value.clone(),
            Name {
                text,
                addresses,
                is_confirmed,
            },
        )
    });
    read.collect()
}

/// Applies the differences between two versions to `texts`. Each must match what it is applied to,
/// and must change it.
async fn patch(
    tx: &mut ReadTx,
    project: &Project,
    model: &Model,
    texts: &mut BTreeMap<String, Value>,
    pair: (i64, i64),
) {
    let apply = |difference: diff::Difference| {
        let name = difference.value;
        match difference.change {
            _ if difference.kind != AssetType::Subdomain => {}
            Change::Added => assert_eq!(
                texts.insert(name.clone(), model.versions[&pair.1][&name].text.clone()),
                None
            ),
            Change::Removed => assert!(texts.remove(&name).is_some()),
            _ => {
                let field = &difference.fields["txt"];
                assert_ne!(field["from"], field["to"]);
                assert_eq!(
                    texts.insert(name, field["to"].clone()).as_ref(),
                    Some(&field["from"])
                );
            }
        }
        ControlFlow::Continue(())
    };
    diff::each_difference(
        tx,
        project.id(),
        (VersionId(pair.0), VersionId(pair.1)),
        false,
        None,
        apply,
    )
    .await
    .unwrap();
}

fn texts(graph: &Graph) -> BTreeMap<String, Value> {
    graph
        .iter()
        .map(|(name, entry)| (name.clone(), entry.text.clone()))
        .collect()
}

fn name(index: usize) -> String {
    format!("host-{index}.acme.test")
}

fn ip(number: u8) -> String {
    format!("192.0.2.{number}")
}
