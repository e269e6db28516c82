//! Seeded rescans and retests under each kind of network failure. `VEDETTE_TROUBLE_RESCANS` sets
//! how many rescans are made, and `VEDETTE_TROUBLE_SEED` the first seed.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use strum::VariantArray;
use vedette::loopback;
use vedette::scope::list;

use super::kinds::Trouble;
use super::network::{Network, Outage};
use super::target::Fix;
use crate::support::World;

/// A project that has scanned the estate once, before any fix.
struct Scanned {
    world: World,
    network: Network,
    first: BTreeSet<String>,
}

impl Scanned {
    async fn new() -> Self {
        let (world, network) = (World::new(&[]).await, Network::start().await);
        let ports = [network.web_port, network.store_port];
        let exclusions = [
            world.estate.other_port_exclusions(),
            loopback::exclude_other_ports(&ports),
        ]
        .map(|entries| list::parse_all(&entries).unwrap());
        world
            .service
            .change_org_exclusions(&exclusions[1], &exclusions[0])
            .await
            .unwrap();
        let settings = json!({
            "resolvers": [network.resolver],
            "ports": format!("{},{}", ports[0], ports[1]),
            "max_words": 20,
            "outage_timeout": 3,
            "connect_timeout": 1,
            "request_timeout": 2,
            "crawl_timeout": 20,
        });
        world.set(settings).await;
        world.scan().await;
        let first = inventory(&world).await;
        for fix in Fix::VARIANTS {
            assert!(
                first.iter().any(|line| is_closed_by(*fix, line)),
                "{fix:?}: {first:#?}"
            );
        }
        Self {
            world,
            network,
            first,
        }
    }

    /// Makes a run, which may fail, and returns the project's inventory and the run's status.
    async fn rescan(&self, fix: Option<Fix>, outage: Option<Outage>) -> (BTreeSet<String>, Value) {
        self.network.prepare(fix, outage).await;
        let status = self
            .world
            .wait(&self.world.call("start_recon", json!({})).await)
            .await;
        (inventory(&self.world).await, status)
    }

    /// Returns the differences from the first scan that none of these fixes explains.
    fn unexplained<'a>(&'a self, now: &'a BTreeSet<String>, fixes: &[Option<Fix>]) -> Vec<String> {
        let is_explained = |line: &str| {
            fixes
                .iter()
                .flatten()
                .any(|fix| fix.touches(line, self.network.store_port))
        };
        // When the next seed takes the site's password away again, the site is new to Vedette,
        // which keeps this finding.
        let is_explained = |line: &str| is_explained(line) || line.starts_with("basic_auth_no_tls");
        let differing = self
            .first
            .symmetric_difference(now)
            .filter(|line| !is_explained(line));
        differing
            .map(|line| {
                format!(
                    "{} {line}",
                    if now.contains(line) { "added" } else { "lost" }
                )
            })
            .collect()
    }

    async fn finding_closed_by(&self, fix: Fix) -> Value {
        let (check, host) = fix.closes();
        self.world
            .call("list_findings", json!({ "check": check, "host": host }))
            .await["items"][0]["id"]
            .take()
    }
}

/// Returns a line for each asset and each open finding.
async fn inventory(world: &World) -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    for (tool, fields) in [
        ("list_assets", ["type", "value"]),
        ("list_findings", ["check", "asset"]),
    ] {
        let mut cursor = Value::Null;
        loop {
            let mut page = world
                .call(tool, json!({ "limit": 200, "cursor": cursor }))
                .await;
            let present = page["items"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|item| item["attributes"]["gone"] != true);
            lines.extend(
                present.map(|item| fields.map(|field| item[field].as_str().unwrap()).join(" ")),
            );
            cursor = page["next_cursor"].take();
            if cursor.is_null() {
                break;
            }
        }
    }
    lines
}

fn is_closed_by(fix: Fix, line: &str) -> bool {
    line.starts_with(fix.closes().0) && line.contains(fix.closes().1)
}

/// Each seed makes one real fix and undoes the one before, rescans under trouble, and then rescans
/// without.
async fn errors_in_rescans(seeds: Vec<u64>) -> Vec<String> {
    let mut scanned = Scanned::new().await;
    let (mut before, mut errors) = (None, Vec::new());
    let requests = scanned.network.requests();
    for seed in seeds {
        let mut rng = StdRng::seed_from_u64(seed);
        let outage = Outage {
            trouble: Trouble::VARIANTS[seed as usize % Trouble::VARIANTS.len()],
            // The smaller of two draws favours early requests, where the lookups and the port scan
            // are.
            after_requests: rng
                .random_range(0..requests)
                .min(rng.random_range(0..requests)),
            duration: rng
                .random_bool(0.4)
                .then(|| Duration::from_millis(rng.random_range(20..2500))),
        };
        let fix = Fix::VARIANTS
            .get(seed as usize % Fix::VARIANTS.len())
            .copied();
        // If a site is first seen while another page replaces it, the two cannot be told apart. The
        // restored name therefore gets a clean scan first.
        if before == Some(Fix::NameDeleted) {
            scanned.rescan(None, None).await;
        }
        let (troubled, status) = scanned.rescan(fix, Some(outage)).await;
        let mut wrong = scanned.unexplained(&troubled, &[before, fix]);
        let (healthy, _) = scanned.rescan(fix, None).await;
        wrong.extend(
            scanned
                .unexplained(&healthy, &[fix])
                .iter()
                .map(|line| format!("afterwards {line}")),
        );
        let still_open = healthy
            .iter()
            .filter(|line| fix.is_some_and(|fix| is_closed_by(fix, line)));
        wrong.extend(still_open.map(|line| format!("afterwards still open {line}")));
        println!(
            "seed {seed}: {outage:?}, {fix:?}: {} in {} s",
            status["state"], status["seconds"]
        );
        before = fix;
        if !wrong.is_empty() {
            errors.push(format!("seed {seed}: {outage:?}, {fix:?}: {wrong:#?}"));
            (scanned, before) = (Scanned::new().await, None);
        }
    }
    errors
}

#[tokio::test(flavor = "multi_thread")]
async fn no_trouble_fixes_removes_or_adds_anything_and_real_fixes_close_afterwards() {
    const CONCURRENCY: usize = 5;
    let setting = |name: &str, default: u64| {
        std::env::var(name).map_or(default, |number| number.parse().unwrap())
    };
    let first = setting("VEDETTE_TROUBLE_SEED", 0);
    let seeds = first..first + setting("VEDETTE_TROUBLE_RESCANS", 30);
    let batches = (0..CONCURRENCY)
        .map(|batch| Vec::from_iter(seeds.clone().skip(batch).step_by(CONCURRENCY)));
    let errors = join_all(
        batches
            .filter(|seeds| !seeds.is_empty())
            .map(errors_in_rescans),
    )
    .await
    .concat();
    assert!(errors.is_empty(), "{}", errors.join("\n"));
}

#[tokio::test(flavor = "multi_thread")]
async fn each_real_fix_closes_on_the_first_retest_with_few_requests() {
    let scanned = Scanned::new().await;
    for fix in Fix::VARIANTS {
        let finding = scanned.finding_closed_by(*fix).await;
        for (applied, verdict) in [(None, "still_there"), (Some(*fix), "fixed")] {
            scanned.network.prepare(applied, None).await;
            let status = scanned
                .world
                .partial_scan(json!({ "findings": [finding] }))
                .await;
            assert_eq!(
                status["retests"][0]["verdict"], verdict,
                "{fix:?}: {status:#}"
            );
            // Showing that no folder lists its files any more takes a crawl.
            let max_requests = if verdict == "fixed" && *fix == Fix::SitePasswordSet {
                100
            } else {
                20
            };
            assert!(
                scanned.network.http_requests() <= max_requests,
                "{fix:?}: {}",
                scanned.network.http_requests()
            );
        }
        let closed = scanned.world.finding(&finding).await;
        assert_eq!(
            (
                &closed["status"],
                &closed["history"][0]["detail"]["verdict"]
            ),
            (&json!("fixed"), &json!("fixed"))
        );
        scanned.rescan(None, None).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retest_under_trouble_says_that_it_could_not_tell() {
    let retests = Trouble::VARIANTS.chunks(7).map(async |troubles| {
        let scanned = Scanned::new().await;
        let finding = scanned.finding_closed_by(Fix::FileRemoved).await;
        for trouble in troubles {
            scanned
                .network
                .prepare(
                    None,
                    Some(Outage {
                        trouble: *trouble,
                        after_requests: 0,
                        duration: None,
                    }),
                )
                .await;
            let started = scanned
                .world
                .call("start_partial_recon", json!({ "findings": [finding] }))
                .await;
            let status = scanned.world.wait(&started).await;
            let gets_through = matches!(
                trouble,
                Trouble::HalfOfConnectionsReset | Trouble::ResolverLosesHalf
            );
            let verdict = &status["retests"][0]["verdict"];
            assert!(
                verdict == "could_not_tell" || (gets_through && verdict == "still_there"),
                "{trouble:?}: {status:#}"
            );
            assert_eq!(
                scanned.world.finding(&finding).await["status"],
                "new",
                "{trouble:?}"
            );
        }
    });
    join_all(retests).await;
}
