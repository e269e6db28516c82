//! Partial runs, which repeat one stage: on the whole graph, on given targets, on new assets, or to
//! retest a finding.

use serde_json::json;
use vedette::loopback::{StubResponse, WebServer};
use vedette::model::Stage;

use crate::support::{Provider, World, assert_starts_with, column};

#[tokio::test(flavor = "multi_thread")]
async fn every_stage_runs_again_without_a_new_version_or_a_duplicate() {
    let world = World::new(&["www"]).await;
    world.estate.set_page(
        "www.acme.test/",
        Some(StubResponse::html("<a href='/about?lang=en'>About</a>")),
    );
    world.estate.set_page(
        "www.acme.test/about",
        Some(StubResponse::html("<title>About</title>")),
    );
    world.estate.expose_git("www.acme.test", true);
    world.scan().await;
    let rows = async || {
        let tables = ["assets", "states", "edges", "findings", "events"];
        let counts = tables.map(|table| format!("(SELECT count(*) FROM {table})"));
        world
            .home
            .sql(&format!("SELECT {}", counts.join(" + ")))
            .await
    };
    let before = rows().await;
    for stage in Stage::ALL {
        let connections = world.estate.web.connections();
        let ended = world.partial_scan(json!({ "stage": stage })).await;
        assert_eq!(
            (&ended["stage"], &ended["version"]),
            (&json!(stage), &json!(1))
        );
        assert_eq!(
            world.estate.web.connections() > connections,
            *stage >= Stage::Ports,
            "{stage}"
        );
        assert_eq!(rows().await, before, "{stage}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_stage_adds_its_own_asset_type_and_removes_nothing() {
    let world = World::new(&["www", "dev"]).await;
    world.estate.set_page(
        "www.acme.test/",
        Some(StubResponse::html("<a href='/about'>About</a>")),
    );
    world.estate.set_page(
        "www.acme.test/about",
        Some(StubResponse::html("<title>About</title>")),
    );
    world.estate.expose_git("www.acme.test", true);
    for (stage, kind) in [
        ("guess", "subdomain"),
        ("ports", "service"),
        ("sites", "url"),
        ("crawl", "path"),
        ("checks", "finding"),
    ] {
        let count = async || {
            world
                .call(
                    "query_graph",
                    json!({ "start": { "type": kind }, "count": true }),
                )
                .await
        };
        assert_eq!(count().await["total"], 0, "{stage}");
        world.partial_scan(json!({ "stage": stage })).await;
        assert_ne!(count().await["total"], 0, "{stage}");
    }
    let finding = world.git_finding("www.acme.test").await;
    world.estate.set_names(&["www"], "");
    world.estate.expose_git("www.acme.test", false);
    world.partial_scan(json!({ "stage": "checks" })).await;
    assert_eq!(
        world.values("subdomain").await,
        ["dev.acme.test", "www.acme.test"]
    );
    assert_eq!(world.finding(&finding).await["status"], "new");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_archives_stage_queries_the_web_archive() {
    let listed = std::sync::Arc::<parking_lot::Mutex<String>>::default();
    let served = listed.clone();
    let archive = WebServer::start(None, move |_| {
        StubResponse::new(200, "text/plain", served.lock().clone())
    })
    .await
    .unwrap();
    let world = World::with_config(&Provider::urls(archive.port), &[]).await;
    let page = format!("{}/forgotten", world.estate.site("acme.test"));
    *listed.lock() = format!("{page}\n");
    world.estate.set_page(
        "acme.test/forgotten",
        Some(StubResponse::html("<title>Old</title>")),
    );
    let others: Vec<_> = vedette::sources::ALL
        .iter()
        .map(|source| source.id)
        .filter(|id| *id != "wayback")
        .collect();
    world.set(json!({ "sources_off": others })).await;
    world.partial_scan(json!({ "stage": "archives" })).await;
    assert!(world.values("path").await.contains(&page));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_explicit_target_must_be_in_scope() {
    let world = World::new(&[]).await;
    world
        .call(
            "update_scope",
            json!({ "exclude": ["pay.acme.test"], "add": ["pending.test"] }),
        )
        .await;
    for (target, code) in [
        ("rival.test", "out_of_scope"),
        ("pending.test", "out_of_scope"),
        ("EU.pay.acme.test.", "out_of_scope"),
        ("*.pay.acme.test", "out_of_scope"),
        ("http://www.acme.test:22/", "out_of_scope"),
        ("192.0.2.1", "out_of_scope"),
        ("192.0.2.0/24", "out_of_scope"),
        ("192.0.2.0/23", "invalid_arguments"),
        ("example.gov", "guardrail"),
    ] {
        let arguments = json!({ "stage": "sites", "targets": ["www.acme.test", target] });
        assert_starts_with(world.refusal("start_partial_recon", arguments).await, code);
    }
    let blank = json!({ "stage": "sites", "targets": ["# nothing"] });
    assert_starts_with(
        world.refusal("start_partial_recon", blank).await,
        "invalid_arguments",
    );
    assert_eq!(world.estate.traffic(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_explicit_target_is_recorded_as_user_input_and_no_other_host_is_contacted() {
    let world = World::new(&["www", "ledger-7f3", "linked-9c1"]).await;
    world.scan().await;
    let link = format!(
        "<a href='{}/'>Next</a>",
        world.estate.site("linked-9c1.acme.test")
    );
    world
        .estate
        .set_page("ledger-7f3.acme.test/", Some(StubResponse::html(link)));
    let before = world.estate.web.requests().len();
    world
        .partial_scan(json!({ "stage": "checks", "targets": [" Ledger-7f3.acme.test "] }))
        .await;

    let mut hosts: Vec<String> = world
        .estate
        .web
        .requests()
        .drain(before..)
        .map(|request| request.host)
        .collect();
    // One check requests the target's own server by its IP address.
    hosts.retain(|host| host != "127.0.0.1");
    hosts.dedup();
    assert_eq!(hosts, ["ledger-7f3.acme.test"]);
    for asset in ["ledger-7f3.acme.test", "linked-9c1.acme.test"] {
        let evidence = world.asset(asset).await["evidence"].take();
        let typed = json!({
            "type": "subdomain",
            "value": "ledger-7f3.acme.test",
            "found_by": "user_input"
        });
        assert!(
            evidence.as_array().unwrap().contains(&typed),
            "{evidence:#}"
        );
    }
    world.scan().await;
    assert_eq!(
        world.asset("ledger-7f3.acme.test").await["status"],
        "confirmed"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn since_version_looks_only_at_what_is_new() {
    let world = World::new(&["www"]).await;
    world.scan().await;
    world.estate.set_names(&["www", "api"], "");
    world.estate.expose_git("api.acme.test", true);
    world
        .set(json!({ "stages_off": ["sites", "crawl", "checks"] }))
        .await;
    world.scan().await;

    let before = world.estate.requests("www.acme.test");
    world
        .partial_scan(json!({ "stage": "checks", "since_version": 1 }))
        .await;
    world.git_finding("api.acme.test").await;
    assert_eq!(world.estate.requests("www.acme.test"), before);
    let before = world.estate.web.connections();
    world
        .partial_scan(json!({ "stage": "checks", "since_version": 2 }))
        .await;
    assert_eq!(world.estate.web.connections(), before);
    assert_starts_with(
        world
            .refusal(
                "start_partial_recon",
                json!({ "stage": "checks", "since_version": 9 }),
            )
            .await,
        "not_found",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retest_fixes_a_finding_only_when_its_check_passes() {
    let world = World::new(&["www", "dev"]).await;
    ["www.acme.test", "dev.acme.test"]
        .iter()
        .for_each(|host| world.estate.expose_git(host, true));
    world.scan().await;
    let (finding, other) = (
        world.git_finding("www.acme.test").await,
        world.git_finding("dev.acme.test").await,
    );
    let retest = async || {
        world
            .wait(
                &world
                    .call("start_partial_recon", json!({ "findings": [finding] }))
                    .await,
            )
            .await;
        world.finding(&finding).await["status"].take()
    };
    assert_eq!(retest().await, "new", "it is still exposed");

    ["www.acme.test", "dev.acme.test"]
        .iter()
        .for_each(|host| world.estate.expose_git(host, false));
    world.estate.set_names(&["dev"], "www.acme.test SERVFAIL");
    assert_eq!(retest().await, "new", "the lookup fails");
    world.estate.set_names(&["www", "dev"], "");
    world.estate.set_page(
        "www.acme.test/.git/HEAD",
        Some(StubResponse::new(503, "text/html", "Busy")),
    );
    world.estate.set_page(
        "www.acme.test/.git/config",
        Some(StubResponse::new(503, "text/html", "Busy")),
    );
    assert_eq!(retest().await, "new", "the server is overloaded");
    world.estate.expose_git("www.acme.test", false);
    world
        .call("update_scope", json!({ "exclude": ["/.git"] }))
        .await;
    assert_eq!(retest().await, "new", "the path may not be asked for");

    world.home.cli(&["scope", "lift", "acme", "/.git"]).await;
    assert_eq!(retest().await, "fixed");
    assert_eq!(world.git_finding("dev.acme.test").await, other);
    world.estate.expose_git("www.acme.test", true);
    assert_eq!(retest().await, "reopened");
}

#[tokio::test(flavor = "multi_thread")]
async fn twelve_partial_runs_can_overlap_but_never_with_a_full_run() {
    let (world, provider) = World::with_blocked_source(&["late-1"]).await;
    let sources = json!({ "stage": "sources" });
    let mut runs = Vec::new();
    for _ in 0..12 {
        runs.push(world.call("start_partial_recon", sources.clone()).await);
    }
    assert_eq!(
        column(&world.call("list_runs", json!({})).await, "state"),
        ["running"; 12]
    );
    assert_starts_with(
        world.refusal("start_partial_recon", sources.clone()).await,
        "busy: 12 partial runs",
    );
    assert_starts_with(world.refusal("start_recon", json!({})).await, "busy");
    provider.release(&["late-1"]);
    for run in &runs {
        assert_eq!(world.wait(run).await["state"], "completed");
    }
    let added = world
        .call("list_changes", json!({ "type": "subdomain" }))
        .await;
    assert_eq!(column(&added, "value"), ["late-1.acme.test"]);

    provider.hold();
    let full = world.call("start_recon", json!({})).await;
    assert_starts_with(
        world.refusal("start_partial_recon", sources.clone()).await,
        "busy",
    );
    world.call("pause_recon", json!({})).await;
    world.wait_for_status(&full, "state", "paused").await;
    assert_starts_with(world.refusal("start_partial_recon", sources).await, "busy");
}
