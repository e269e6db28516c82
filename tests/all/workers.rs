//! Distributed runs: a server dispatches jobs to workers through a real Redis.

use std::fs::File;
use std::time::{Duration, Instant};

use redis::Commands;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::process::{Child, Command};
use vedette::loopback::StubResponse;
use vedette::service::Service;
use vedette::settings::Config;

use crate::support::{BackingService, Home, World, column, eventually};

/// A world whose service is the server. Its scope has two groups: `acme.test` and `shop.acme.test`.
struct Fleet {
    world: World,
    redis: BackingService,
}

/// A `vedette worker` process and its log.
struct Worker {
    child: Child,
    log: NamedTempFile,
}

impl Fleet {
    async fn new() -> Option<Self> {
        let redis = BackingService::new("redis").await?;
        let mut world = World::new(&["www", "api", "ledger-7f3", "shop", "www.shop"]).await;
        world
            .home
            .cli(&["scope", "add", "acme", "*.shop.acme.test"])
            .await;
        let link = format!(
            "<script src='{}/books'></script>",
            world.estate.site("ledger-7f3.acme.test")
        );
        world
            .estate
            .set_page("www.shop.acme.test/", Some(StubResponse::html(link)));
        world.estate.set_page(
            "ledger-7f3.acme.test/books",
            Some(StubResponse::new(200, "text/javascript", "let books;")),
        );
        world.estate.expose_git("api.acme.test", true);
        let config = Config {
            redis: Some(redis::Client::open(redis.url.as_str()).unwrap()),
            ..world.home.config()
        };
        world.service = Service::open(config).await.unwrap();
        world.service.orchestrator.supervise();
        Some(Self { world, redis })
    }

    fn command(&self, jobs: &str) -> Command {
        let mut command = self.world.home.command(&["worker", "--jobs", jobs]);
        command
            .env("VEDETTE_REDIS_URL", &self.redis.url)
            .env("VEDETTE_LOG", "vedette=info");
        command
    }

    fn start_worker(&self, jobs: &str) -> Worker {
        Worker::new(self.command(jobs))
    }

    /// Starts a slow run, and returns once each of two workers has a group and sites are receiving
    /// requests.
    async fn start_slowly(&self) -> (Value, [Worker; 2]) {
        self.world.set(json!({ "max_rate": MAX_RATE })).await;
        let workers = [self.start_worker("1"), self.start_worker("1")];
        let started = self.world.call("start_recon", json!({})).await;
        eventually("both work", async || {
            workers.iter().all(Worker::is_busy) && self.traffic() > 10
        })
        .await;
        (started, workers)
    }

    /// Lifts the rate limit, and asserts that the run completes and finds everything.
    async fn finish(&self, started: &Value) {
        self.world.set(json!({ "max_rate": null })).await;
        let status = self.world.wait(started).await;
        assert_eq!(status["state"], "completed", "{status:#}");
        assert_eq!(self.world.values("url").await.len(), 6);
        let books = format!("{}/books", self.world.estate.site("ledger-7f3.acme.test"));
        assert!(self.world.values("path").await.contains(&books));
        let findings = self
            .world
            .call("list_findings", json!({ "check": "exposed_git" }))
            .await;
        assert_eq!(column(&findings, "host"), ["api.acme.test"]);
    }

    async fn wait_for_message(&self, started: &Value, words: &str) {
        eventually(&format!("the status says `{words}`"), async || {
            let status = self
                .world
                .call("get_recon_status", json!({ "run": started["run"] }))
                .await;
            status["state"] == "running"
                && status["message"]
                    .as_str()
                    .is_some_and(|text| text.contains(words))
        })
        .await;
    }

    /// Returns the number of connections and requests so far.
    fn traffic(&self) -> usize {
        self.world.estate.web.connections() + self.world.estate.web.requests().len()
    }

    async fn assert_traffic_stops(&self, workers: &[Worker]) {
        eventually("the workers have left their jobs", async || {
            !workers.iter().any(Worker::is_busy)
        })
        .await;
        // This lets requests that are already in flight arrive.
        tokio::time::sleep(Duration::from_secs(1)).await;
        let before = (self.traffic(), self.world.estate.dns.queried_names().len());
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert_eq!(
            (self.traffic(), self.world.estate.dns.queried_names().len()),
            before
        );
    }

    fn connection(&self) -> redis::Connection {
        redis::Client::open(self.redis.url.as_str())
            .unwrap()
            .get_connection()
            .unwrap()
    }
}

impl Worker {
    fn new(mut command: Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        Self {
            child: command
                .stderr(File::create(log.path()).unwrap())
                .spawn()
                .unwrap(),
            log,
        }
    }

    fn count(&self, words: &str) -> usize {
        std::fs::read_to_string(self.log.path())
            .unwrap()
            .matches(words)
            .count()
    }

    fn is_busy(&self) -> bool {
        self.count("left a job") < self.count("took a job")
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn workers_find_what_one_process_finds_and_redis_holds_only_ids() {
    let Some(fleet) = Fleet::new().await else {
        return;
    };
    let world = &fleet.world;
    let started = world.call("start_recon", json!({})).await;
    fleet
        .wait_for_message(&started, "waits for a free worker")
        .await;
    assert_eq!(fleet.traffic(), 0);
    let mut redis = fleet.connection();
    let keys: Vec<String> = redis.keys("vedette:jobs:*:data").unwrap();
    let offers: Vec<String> = redis.hvals(&keys[0]).unwrap();
    let only_an_id = regex::Regex::new(r#"^\{"job":"job_\w+"\}$"#).unwrap();
    assert!(
        offers.len() == 2 && offers.iter().all(|offer| only_an_id.is_match(offer)),
        "{offers:?}"
    );

    let _workers = [fleet.start_worker("1"), fleet.start_worker("1")];
    fleet.finish(&started).await;
    world
        .home
        .cli(&[
            "scan",
            "acme.test",
            "*.shop.acme.test",
            "--project",
            "alone",
            "--yes",
        ])
        .await;
    for (tool, fields) in [
        ("list_assets", ["value", "attributes"]),
        ("list_findings", ["id", "severity"]),
    ] {
        let shared = world.call(tool, json!({ "limit": 200 })).await;
        let alone = world
            .call(tool, json!({ "limit": 200, "project": "alone" }))
            .await;
        fields
            .iter()
            .for_each(|field| assert_eq!(column(&shared, field), column(&alone, field)));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn two_workers_share_one_rate_limit_and_stop_sending_on_pause_and_stop() {
    let Some(fleet) = Fleet::new().await else {
        return;
    };
    let (started, workers) = fleet.start_slowly().await;
    // A slow machine only sends less, and one second of slack covers requests already in flight.
    let (since, before) = (Instant::now(), fleet.traffic());
    eventually("more was sent", async || {
        fleet.traffic() >= before + 4 * MAX_RATE
    })
    .await;
    assert!(since.elapsed() >= Duration::from_secs(3));

    fleet.world.call("pause_recon", json!({})).await;
    fleet.assert_traffic_stops(&workers).await;
    let before = fleet.traffic();
    fleet.world.call("resume_recon", json!({})).await;
    eventually("they go on", async || fleet.traffic() > before + 5).await;
    fleet.world.call("stop_recon", json!({})).await;
    fleet.assert_traffic_stops(&workers).await;
    assert_eq!(fleet.world.wait(&started).await["state"], "stopped");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_exclusion_reaches_a_worker_in_the_middle_of_its_job() {
    let Some(fleet) = Fleet::new().await else {
        return;
    };
    let (started, _workers) = fleet.start_slowly().await;
    let world = &fleet.world;
    let requests = || {
        world
            .estate
            .web
            .requests()
            .iter()
            .filter(|request| request.host == "www.acme.test")
            .count()
    };
    eventually("its site was asked", async || requests() > 0).await;
    world
        .call("update_scope", json!({ "exclude": ["www.acme.test"] }))
        .await;
    let sent = fleet.traffic();
    eventually("two seconds' worth has gone elsewhere", async || {
        fleet.traffic() > sent + 2 * MAX_RATE
    })
    .await;
    let before = requests();
    world.set(json!({ "max_rate": null })).await;
    assert_eq!(world.wait(&started).await["state"], "completed");
    assert_eq!(requests(), before);
    assert!(
        world
            .estate
            .web
            .requests()
            .iter()
            .filter(|request| request.host == "api.acme.test")
            .count()
            > before
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_job_of_a_killed_worker_is_taken_over() {
    let Some(fleet) = Fleet::new().await else {
        return;
    };
    let (started, [mut dead, _living]) = fleet.start_slowly().await;
    let spare = fleet.start_worker("1");
    dead.child.kill().await.unwrap();
    eventually("the spare has a job", async || {
        spare.count("took a job") > 0
    })
    .await;
    fleet.finish(&started).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_that_keeps_losing_its_worker_fails_and_removes_nothing() {
    let Some(fleet) = Fleet::new().await else {
        return;
    };
    let world = &fleet.world;
    world
        .home
        .cli(&["scan", "acme.test", "--project", "acme", "--yes"])
        .await;
    let names = world.values("subdomain").await;
    world
        .call("update_scope", json!({ "remove": ["*.shop.acme.test"] }))
        .await;
    world.set(json!({ "max_rate": MAX_RATE })).await;
    let started = world.call("start_recon", json!({})).await;
    fleet
        .wait_for_message(&started, "waits for a free worker")
        .await;
    // The lookup rate budget is reserved far into the future, so no worker gets as far as a report.
    let () = fleet
        .connection()
        .set(
            format!("vedette:lookups:{}", world.project.id),
            4_000_000_000_000_000_u64,
        )
        .unwrap();
    for _ in 0..3 {
        let mut worker = fleet.start_worker("1");
        eventually("it has the job", async || worker.is_busy()).await;
        worker.child.kill().await.unwrap();
    }
    let status = world.wait(&started).await;
    assert_eq!(
        (&status["state"], &status["cause"]),
        (&json!("failed"), &json!("internal")),
        "{status:#}"
    );
    assert!(
        status["message"]
            .as_str()
            .unwrap()
            .contains("acme.test failed: it lost 3 workers in a row")
    );
    assert!(
        status["stages"]
            .as_array()
            .unwrap()
            .iter()
            .any(|job| job["status"] == "failed" || job["status"] == "partial")
    );
    assert_eq!(world.values("subdomain").await, names);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_that_cannot_do_a_job_says_why() {
    let Some(fleet) = Fleet::new().await else {
        return;
    };
    let folder = fleet.world.home.path().join("worker");
    std::fs::create_dir_all(folder.join("fingerprints")).unwrap();
    std::fs::write(folder.join("fingerprints/own.json"), "{").unwrap();
    let sqlite = format!(
        "sqlite://{}",
        fleet.world.home.path().join("vedette.db").display()
    );
    let mut command = fleet.command("2");
    command.env("VEDETTE_HOME", folder);
    command.env(
        "VEDETTE_DATABASE_URL",
        fleet.world.home.config().database_url.unwrap_or(sqlite),
    );
    let _worker = Worker::new(command);
    let status = fleet
        .world
        .wait(&fleet.world.call("start_recon", json!({})).await)
        .await;
    assert_eq!(status["state"], "failed");
    assert!(
        status["message"].as_str().unwrap().contains("own.json"),
        "{status:#}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn losing_redis_and_its_data_loses_no_run() {
    let Some(mut fleet) = Fleet::new().await else {
        return;
    };
    let (started, workers) = fleet.start_slowly().await;
    fleet.redis.stop();
    fleet
        .wait_for_message(&started, "Redis cannot be reached")
        .await;
    fleet.assert_traffic_stops(&workers).await;
    fleet.redis.start().await;
    fleet.finish(&started).await;

    fleet.redis.stop();
    let started = fleet.world.call("start_recon", json!({})).await;
    fleet
        .wait_for_message(&started, "Redis cannot be reached")
        .await;
    fleet.redis.start().await;
    fleet.finish(&started).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn workers_stop_sending_without_a_server_and_resume_under_the_next() {
    let Some(mut fleet) = Fleet::new().await else {
        return;
    };
    let (started, workers) = fleet.start_slowly().await;
    fleet.world.service.close().await;
    fleet.assert_traffic_stops(&workers).await;
    fleet.world.service = Service::open(fleet.world.service.config().clone())
        .await
        .unwrap();
    fleet.world.service.orchestrator.supervise();
    fleet.finish(&started).await;
}

#[tokio::test]
async fn a_worker_without_a_redis_url_says_so_and_does_not_echo_a_password() {
    let home = Home::new("").await;
    for url in ["", "http://:hunter2@redis.invalid"] {
        let output = home
            .command(&["worker"])
            .env("VEDETTE_REDIS_URL", url)
            .output()
            .await
            .unwrap();
        let printed = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success()
                && printed.contains("VEDETTE_REDIS_URL")
                && !printed.contains("hunter2"),
            "{printed}"
        );
    }
}

const MAX_RATE: usize = 20;
