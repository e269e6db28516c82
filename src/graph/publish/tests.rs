//! A property test on a real store: for any attack surface, errors in place of responses never
//! remove or fix more.

#![expect(clippy::disallowed_methods, reason = "the answers are made up")]

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::{IpAddr, SocketAddr};

use proptest::prelude::*;

use super::{RunCoverage, publish};
use crate::graph::Edit;
use crate::model::{
    AssetKey, AssetType, Attributes, DomainName, Evidence, Finding, Observations, Proof, Relation,
    Severity, Site,
};
use crate::settings::Config;
use crate::store::{CHUNK, DEFAULT_ORG, NodeFilter, Project, Run, Store, VersionView, WriteTx};

/// A seeded random choice, which picks about `percent` of all things.
#[derive(Clone, Copy, Debug)]
struct Choice {
    seed: u64,
    percent: u64,
}

/// One run over an attack surface whose edges and findings `shape` picks. The `changes` are real,
/// and the `errors` hide responses.
#[derive(Clone, Copy, Debug)]
struct Scan {
    names: u8,
    shape: Choice,
    changes: Choice,
    errors: Choice,
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, max_shrink_iters: 40, ..crate::seeded() })]

    #[test]
    fn errors_in_place_of_answers_never_remove_or_fix_more(
        names in 1..8u8,
        shape in choice(40..90),
        changes in choice(5..50),
        errors in choice(2..60),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let few_errors = Choice { percent: errors.percent / 2, ..errors };
        let scans =
            [NOTHING, few_errors, errors].map(|errors| Scan { names, shape, changes, errors });
        let [none, few, many] = runtime.block_on(losses(scans));
        prop_assert!(few.is_subset(&none), "{:?}", few.difference(&none));
        prop_assert!(many.is_subset(&few), "{:?}", many.difference(&few));
        let truth = scans[0].observations();
        let is_absent =
            |key: &AssetKey| truth.assets.get(key).is_none_or(|report| !report.is_report());
        prop_assert!(none.iter().all(is_absent));
    }
}

#[tokio::test]
async fn the_model_removes_assets_with_responses_and_nothing_with_only_errors() {
    let scan = |percent| Scan {
        names: 7,
        shape: Choice {
            seed: 1,
            percent: 70,
        },
        changes: Choice {
            seed: 2,
            percent: 20,
        },
        errors: Choice { seed: 3, percent },
    };
    let [without_errors, with_only_errors] = losses([scan(0), scan(100)]).await;
    assert!(
        without_errors
            .iter()
            .any(|key| key.kind == AssetType::Finding)
            && with_only_errors.is_empty(),
        "{without_errors:?} {with_only_errors:?}"
    );
}

fn choice(percent: std::ops::Range<u64>) -> impl Strategy<Value = Choice> {
    (any::<u64>(), percent).prop_map(|(seed, percent)| Choice { seed, percent })
}

/// Returns what each scan removes, in a project of its own that saw the attack surface before it
/// changed.
async fn losses<const N: usize>(scans: [Scan; N]) -> [BTreeSet<AssetKey>; N] {
    let home = tempfile::tempdir().unwrap();
    let store = Store::open(&Config {
        home: home.path().to_owned(),
        ..Config::default()
    })
    .await
    .unwrap();
    let (mut tx, mut losses) = (store.begin_write().await.unwrap(), Vec::new());
    for (number, scan) in scans.into_iter().enumerate() {
        let mut project = Project::new(DEFAULT_ORG, &format!("project-{number}"));
        tx.create_project(&project).await.unwrap();
        let before = assets_after(
            &mut tx,
            &mut project,
            Scan {
                changes: NOTHING,
                errors: NOTHING,
                ..scan
            },
        )
        .await;
        losses.push(&before - &assets_after(&mut tx, &mut project, scan).await);
    }
    losses.try_into().unwrap()
}

async fn assets_after(tx: &mut WriteTx, project: &mut Project, scan: Scan) -> BTreeSet<AssetKey> {
    let run = Run {
        vantage: Some("here".to_owned()),
        ..Run::new(project, "test")
    };
    tx.add_to_draft(project, run.id(), scan.observations())
        .await
        .unwrap();
    publish(
        &mut Edit {
            tx,
            project,
            run: None,
            routable: &[],
        },
        &run,
        RunCoverage::Whole,
    )
    .await
    .unwrap();
    let mut nodes = Vec::new();
    for kind in [None, Some(AssetType::Finding)] {
        let filter = NodeFilter { kind, host: None };
        nodes.extend(
            tx.nodes(&VersionView::current(project), &filter, None, CHUNK)
                .await
                .unwrap(),
        );
    }
    nodes.into_iter().map(|node| node.asset.key).collect()
}

impl Choice {
    fn picks(self, thing: impl Hash) -> bool {
        let mut hasher = DefaultHasher::new();
        (self.seed, thing).hash(&mut hasher);
        hasher.finish() % 100 < self.percent
    }
}

impl Scan {
    /// Returns what the stages would report. Nothing behind a failed probe is probed.
    fn observations(self) -> Observations {
        let (mut found, resolver) = (
            Observations::default(),
            SocketAddr::from(([192, 0, 2, 53], 53)),
        );
        for number in 0..self.names {
            let name: DomainName = format!("host-{number}.acme.test").parse().unwrap();
            let key = AssetKey::name(&name);
            if !self.probe(&mut found, &key, resolver) {
                continue;
            }
            let addresses = (0..4).map(|host| IpAddr::from([198, 51, host % 2, host]));
            let addresses = addresses
                .enumerate()
                .filter(|(index, address)| *index == 0 || self.shape.picks((number, address)));
            for (_, address) in addresses
                .filter(|(index, address)| *index == 0 || !self.changes.picks((number, address)))
            {
                found.child(&key, Relation::ResolvesTo, &AssetKey::ip(address), "dns");
                [80, 8080]
                    .into_iter()
                    .for_each(|port| self.visit(&mut found, &name, SocketAddr::new(address, port)));
            }
            found.replace_edges(
                &key,
                Relation::ResolvesTo,
                &Proof::from_answer(resolver, "answered"),
            );
        }
        found
    }

    fn visit(self, found: &mut Observations, name: &DomainName, server: SocketAddr) {
        let service = AssetKey::service(server.ip(), server.port());
        if !self.probe(found, &service, server) {
            return;
        }
        found.link(&AssetKey::ip(server.ip()), Relation::Exposes, &service);
        let site = AssetKey::site(
            &format!("http://{name}:{}", server.port())
                .parse::<Site>()
                .unwrap(),
        );
        if self.errors.picks((&site, server)) {
            found.record(&site, Evidence::unknown("it timed out"));
            return;
        }
        found
            .child(&service, Relation::Serves, &site, "http")
            .at(server);
        for check in ["exposed_git", "exposed_env"]
            .into_iter()
            .filter(|check| self.shape.picks((&site, check)))
        {
            let finding = Finding {
                check: check.to_owned(),
                host: name.clone().into(),
                asset: site.clone(),
                instance: String::new(),
                title: check.to_owned(),
                severity: Severity::High,
                evidence: Attributes::new(),
                advisory: None,
            };
            if !self.shape.picks((&site, check, server)) {
                found.record(
                    &finding.key(),
                    Evidence::Absent(Proof::from_answer(server, "never had it")),
                );
            } else if self.probe(found, &finding.key(), server) {
                found.finding(&finding);
            }
        }
    }

    /// Records the result of probing one server, and returns whether the asset was seen there.
    fn probe(self, found: &mut Observations, key: &AssetKey, place: SocketAddr) -> bool {
        if self.errors.picks((key, place)) {
            found.record(key, Evidence::unknown("it timed out"));
        } else if self.changes.picks((key, place)) {
            found.record(
                key,
                Evidence::Absent(Proof::from_answer(place, "denied it")),
            );
        } else {
            found.seen(key).at(place);
            return true;
        }
        false
    }
}

const NOTHING: Choice = Choice {
    seed: 0,
    percent: 0,
};
