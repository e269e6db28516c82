//! Crash safety: published versions survive a killed process and a full disk.

use std::collections::BTreeSet;
use std::process::Stdio;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use vedette::loopback::StubResponse;
use vedette::model::RunState;
use vedette::service::{Caller, Code};
use vedette::store::Store;

use crate::support::{Mcp, World, assert_same, contents, eventually};

/// Sets up two sites with many pages. A name, some pages and a finding differ between the days.
fn set_day(world: &World, day: usize) {
    world.estate.set_names(&["www", ["dev", "api"][day]], "");
    for (host, pages) in [
        ("www.acme.test", 0..12),
        ("dev.acme.test", 0..12),
        ("api.acme.test", 6..18),
    ] {
        let pages: Vec<String> = ('a'..='z')
            .map(|letter| format!("/about-{letter}"))
            .collect::<Vec<_>>()[pages]
            .into();
        let links: String = pages
            .iter()
            .map(|page| format!("<a href='{page}?lang=en'>more</a>"))
            .collect();
        world.estate.set_page(
            &format!("{host}/"),
            Some(StubResponse::html(format!(
                "<title>Day {day}</title>{links}"
            ))),
        );
        pages.iter().for_each(|page| {
            world.estate.set_page(
                &format!("{host}{page}"),
                Some(StubResponse::html("<p>Text")),
            )
        });
    }
    world.estate.expose_git("www.acme.test", day == 0);
    world.estate.expose_git("api.acme.test", true);
}

struct CrashTester<'a> {
    world: &'a World,
    random: StdRng,
    /// The expected contents of each version.
    expected: Vec<BTreeSet<String>>,
    /// The longest delay between the start of a publish or restore and the kill. It is halved
    /// whenever a kill comes too late.
    max_delay_micros: u64,
}

impl CrashTester<'_> {
    /// Starts the binary, and kills it after `packets` packets or soon after it logs `log_word`.
    /// Returns whether it logged the word.
    async fn kill(&mut self, arguments: &[&str], log_word: &str, packets: usize) -> bool {
        let (estate, mut command) = (&self.world.estate, self.world.home.command(arguments));
        let traffic_limit = estate.traffic().saturating_add(packets);
        command
            .env("VEDETTE_LOG", "vedette::graph=debug")
            .stdin(Stdio::piped())
            .stdout(Stdio::null());
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(child.stderr.take().unwrap()).lines();
        let logged = async {
            while !log
                .next_line()
                .await
                .unwrap()
                .expect("it ended first")
                .contains(log_word)
            {}
        };
        let has_logged = tokio::select! {
            () = logged => true,
            () = eventually("the run went on", async || estate.traffic() >= traffic_limit) => false,
        };
        std::thread::sleep(Duration::from_micros(
            self.random.random_range(0..=self.max_delay_micros),
        ));
        child.kill().await.unwrap();
        // Deleting the lease saves waiting for it to expire.
        self.world.home.sql("DELETE FROM leases").await;
        has_logged
    }

    /// Reopens the store, and asserts that it has the earlier versions and either all or none of
    /// `next`. Returns whether `next` was published.
    async fn has_published(&mut self, next: usize) -> bool {
        let store = Store::open(&self.world.home.config()).await.unwrap();
        let found = contents(&store, self.world.project.id()).await;
        let runs = store
            .begin_read()
            .await
            .unwrap()
            .runs(self.world.project.id(), 0, 1)
            .await
            .unwrap();
        store.close().await;
        let has_next = found.len() > self.expected.len();
        if has_next {
            self.expected.push(self.expected[next].clone());
            assert_eq!(runs[0].state, RunState::Completed);
            self.max_delay_micros /= 2;
        }
        assert_same(&found, &self.expected);
        has_next
    }

    /// Runs the binary to completion without killing it.
    async fn finish(&mut self, arguments: &[&str], next: usize) {
        let max_delay_micros = self.max_delay_micros;
        self.world.home.cli(arguments).await;
        assert!(self.has_published(next).await);
        self.max_delay_micros = max_delay_micros;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn thirty_kills_leave_versions_intact_and_do_not_change_the_result() {
    let world = World::new(&[]).await;
    let mut packets = 0;
    for day in 0..2 {
        set_day(&world, day);
        let before = world.estate.traffic();
        let version = world.scan().await["version"].take();
        world
            .call(
                "manage_version",
                json!({ "version": version, "action": "pin" }),
            )
            .await;
        packets = world.estate.traffic() - before;
    }
    let expected = contents(world.service.store(), world.project.id()).await;
    assert_ne!(expected[0], expected[1]);
    world.service.close().await;

    // Each round goes back to the first day's version, and scans the second day's estate again.
    let mut tester = CrashTester {
        world: &world,
        random: StdRng::seed_from_u64(0x5eed),
        expected,
        max_delay_micros: 16_000,
    };
    let restore = [
        "call",
        "manage_version",
        r#"{"project":"acme","version":1,"action":"restore"}"#,
    ];
    let (mut in_run, mut in_publish, mut in_restore) = (0, 0, 0);
    for _round in 0..10 {
        loop {
            if in_restore == 6 {
                break tester.finish(&restore, 0).await;
            }
            tester.kill(&restore, "restoring", usize::MAX).await;
            if tester.has_published(0).await {
                break;
            }
            in_restore += 1;
        }
        world
            .home
            .cli(&["call", "start_recon", r#"{"project":"acme"}"#])
            .await;
        loop {
            if in_run >= 18 && in_publish >= 6 {
                break tester
                    .finish(&["scan", "acme.test", "--project", "acme"], 1)
                    .await;
            }
            let allowed = if in_run < 18 {
                tester.random.random_range(1..packets / 5)
            } else {
                usize::MAX
            };
            if !tester.kill(&["mcp"], "publishing", allowed).await {
                in_run += 1;
            } else if in_publish >= 6 {
                if !tester.has_published(1).await {
                    tester
                        .finish(&["scan", "acme.test", "--project", "acme"], 1)
                        .await;
                }
                break;
            } else {
                in_publish += 1;
            }
            if tester.has_published(1).await {
                in_publish = in_publish.max(1) - 1;
                break;
            }
        }
        if in_run >= 18 && in_publish >= 6 && in_restore >= 6 {
            return;
        }
    }
    panic!("only {in_run} kills hit a run, {in_publish} a publish and {in_restore} a restore");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_resumed_run_does_not_repeat_finished_work() {
    let (world, provider) = World::with_blocked_source(&["www"]).await;
    let mut server = Mcp::start(&world.home, &[]).await;
    let run = server.call("start_recon", json!({})).await;
    world.wait_until_blocked(&run).await;
    server.child.kill().await.unwrap();

    let before = world.estate.web.connections();
    provider.release(&[]);
    world.service.orchestrator.supervise();
    assert_eq!(world.wait(&run).await["state"], "completed");
    assert_eq!(
        (
            world.values("url").await.len(),
            world.estate.web.connections()
        ),
        (2, before)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_disk_fails_the_run_and_leaves_the_last_version_whole() {
    let world = World::with_config("start_interval = 0\nmax_store_mb = 4", &[]).await;
    if world.home.config().database_url.is_some() {
        return println!("skipped: max_store_mb is SQLite's alone");
    }
    set_day(&world, 0);
    world.scan().await;
    let before = contents(world.service.store(), world.project.id()).await;
    set_day(&world, 1);

    // The disk fills up later in each run, until one run has enough space.
    let mut failures = 0;
    for free_pages in [0, 2, 8, 24, 40, 56, 400] {
        world.home.sql("DROP TABLE IF EXISTS ballast").await;
        world.home.sql("VACUUM").await;
        let pages =
            (4096 - 512) / 4 - free_pages - world.home.sql("PRAGMA page_count").await.unwrap() - 1;
        world
            .home
            .sql(&format!(
                "CREATE TABLE ballast AS SELECT zeroblob({pages} * 4092)"
            ))
            .await;
        let message = match world
            .call_as(&Caller::operator(), "start_recon", json!({}))
            .await
        {
            Err(refusal) => {
                assert_eq!(refusal.code, Code::Unavailable);
                refusal.message
            }
            Ok(run) => {
                let ended = world.wait(&run).await;
                if ended["state"] == "completed" {
                    break;
                }
                assert_eq!(
                    (&ended["state"], &ended["cause"]),
                    (&json!("failed"), &json!("disk_full")),
                    "{ended:#}"
                );
                failures += 1;
                ended["message"].as_str().unwrap().to_owned()
            }
        };
        assert!(message.starts_with("the disk is full"), "{message}");
        assert_same(
            &contents(world.service.store(), world.project.id()).await,
            &before,
        );
    }
    assert!(failures >= 2);
    assert_eq!(
        world.values("subdomain").await,
        ["api.acme.test", "www.acme.test"]
    );
    assert_same(
        &contents(world.service.store(), world.project.id()).await[..1],
        &before,
    );
}
