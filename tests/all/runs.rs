//! The life cycle of a run: starting, watching, pausing, stopping, and the causes of failure.

use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use vedette::loopback::{StubResponse, WebServer};
use vedette::model::Permission;
use vedette::orchestrator::RestoreMarker;
use vedette::service::{Caller, Code};

use crate::support::{Mcp, Provider, World, assert_starts_with, column, eventually};

/// Returns a scan window that opens in two to three hours.
fn closed_window() -> String {
    let hour = |ahead| {
        TimeZone::UTC
            .to_datetime(Timestamp::now() + SignedDuration::from_hours(ahead))
            .hour()
    };
    format!("{:02}:00-{:02}:00 UTC", hour(3), hour(4))
}

/// Starts a rate-limited run that still has many requests to send.
async fn slow_run(world: &World) -> Value {
    world
        .set(json!({ "max_rate": 10, "stages_off": ["guess"] }))
        .await;
    let run = world.call("start_recon", json!({})).await;
    eventually("a site was asked", async || {
        world.estate.web.requests().len() > 1
    })
    .await;
    run
}

/// Asserts that no traffic arrives. It lifts the rate limit, so that a run which still sends would
/// be noticed.
async fn assert_no_traffic(world: &World) {
    tokio::time::sleep(Duration::from_secs(1)).await;
    let before = world.estate.traffic();
    world.set(json!({ "max_rate": null })).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(world.estate.traffic(), before);
}

fn job<'a>(status: &'a Value, stage: &str) -> &'a Value {
    status["stages"]
        .as_array()
        .unwrap()
        .iter()
        .find(|job| job["stage"] == stage)
        .unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn starts_are_rate_limited_across_processes_and_a_refused_start_does_not_count() {
    let world = World::with_config("", &[]).await;
    world.set(json!({ "window": closed_window() })).await;
    assert_starts_with(
        world.refusal("start_recon", json!({})).await,
        "outside_window",
    );
    world.set(json!({ "window": null })).await;
    assert_starts_with(
        world
            .refusal("start_recon", json!({ "preset": "unheard-of" }))
            .await,
        "invalid_arguments",
    );
    let agent = Caller::stdio([Permission::Scan].into(), false);
    let overwrite = world
        .call_as(&agent, "start_recon", json!({ "mode": "overwrite" }))
        .await
        .unwrap_err();
    assert!(overwrite.code == Code::Forbidden && overwrite.message.contains("recon:overwrite"));
    world
        .call(
            "create_project",
            json!({ "name": "waiting", "scope": ["acme.test"] }),
        )
        .await;
    assert_starts_with(
        world
            .refusal("start_recon", json!({ "project": "waiting" }))
            .await,
        "out_of_scope",
    );
    for tool in ["list_runs", "list_versions"] {
        assert_eq!(world.call(tool, json!({})).await["total"], 0);
    }
    assert_eq!(world.estate.traffic(), 0);

    world.scan().await;
    let mut other = Mcp::start(&world.home, &[]).await;
    let reply = other
        .request(
            "tools/call",
            json!({ "name": "start_recon", "arguments": { "project": "acme" } }),
        )
        .await;
    let text = reply["result"]["content"][0]["text"].as_str().unwrap();
    assert!(
        text.starts_with("rate_limited") && text.contains("seconds"),
        "{text}"
    );
    assert_eq!(
        world.partial_scan(json!({ "stage": "resolve" })).await["version"],
        1
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn only_one_of_several_concurrent_starts_is_accepted() {
    let (world, _provider) = World::with_blocked_source(&[]).await;
    let operator = Caller::operator();
    let starts = (0..6).map(|_| world.call_as(&operator, "start_recon", json!({})));
    let outcomes = futures_util::future::join_all(starts).await;
    let refusals: Vec<Code> = outcomes
        .into_iter()
        .filter_map(|outcome| Some(outcome.err()?.code))
        .collect();
    assert_eq!(refusals, [Code::Busy; 5]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stopped_run_publishes_what_it_found_and_removes_nothing() {
    let (world, provider) = World::with_blocked_source(&["www", "dev"]).await;
    world.estate.expose_git("www.acme.test", true);
    provider.release(&[]);
    world.scan().await;
    let finding = world.git_finding("www.acme.test").await;

    provider.hold();
    world.estate.set_names(&["www", "api"], "");
    world.estate.expose_git("www.acme.test", false);
    let run = world.start_blocked_run().await;
    world.call("stop_recon", json!({})).await;
    let ended = world.wait(&run).await;
    assert_eq!(
        (&ended["state"], &ended["version"]),
        (&json!("stopped"), &json!(2))
    );
    assert_eq!(
        (
            &ended["coverage"]["complete"],
            &job(&ended, "sources")["status"]
        ),
        (&json!(false), &json!("cancelled"))
    );
    assert_eq!(
        world.values("subdomain").await,
        ["api.acme.test", "dev.acme.test", "www.acme.test"]
    );
    assert_eq!(world.finding(&finding).await["status"], "new");
    assert_starts_with(
        world
            .refusal("resume_recon", json!({ "run": run["run"] }))
            .await,
        "conflict",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_stopped_by_another_process_sends_no_more_traffic() {
    let world = World::new(&[]).await;
    let run = slow_run(&world).await;
    world.home.cli(&["runs", "acme", "stop"]).await;
    assert_no_traffic(&world).await;
    assert_eq!(world.wait(&run).await["state"], "stopped");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_paused_run_sends_nothing_and_resumes_to_the_same_result() {
    let world = World::new(&[]).await;
    world.estate.expose_git("acme.test", true);
    let run = slow_run(&world).await;
    for _ in 0..3 {
        world.call("pause_recon", json!({})).await;
        world.call("resume_recon", json!({})).await;
    }
    world.call("pause_recon", json!({})).await;
    assert_no_traffic(&world).await;
    world.wait_for_status(&run, "state", "paused").await;
    world.call("resume_recon", json!({})).await;
    assert_eq!(world.wait(&run).await["state"], "completed");
    world.git_finding("acme.test").await;
    world.scan().await;
    assert_eq!(
        world.call("compare_versions", json!({})).await["items"],
        json!([])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_pauses_while_the_window_is_closed() {
    let world = World::new(&[]).await;
    world.estate.expose_git("acme.test", true);
    let run = slow_run(&world).await;
    world.set(json!({ "window": closed_window() })).await;
    world.wait_for_status(&run, "cause", "outside_window").await;
    assert_eq!(
        world.call("resume_recon", json!({})).await["state"],
        "paused"
    );
    assert_no_traffic(&world).await;
    world.set(json!({ "window": null })).await;
    let ended = world.wait(&run).await;
    assert_eq!(
        (&ended["state"], &ended["cause"]),
        (&json!("completed"), &Value::Null)
    );
    world.git_finding("acme.test").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_fails_at_its_deadline_and_removes_nothing() {
    let (world, provider) = World::with_blocked_source(&["www", "dev"]).await;
    provider.release(&[]);
    world.scan().await;
    provider.hold();
    world.estate.set_names(&["www"], "");
    world.set(json!({ "run_timeout": 2 })).await;
    let ended = world
        .wait(&world.call("start_recon", json!({})).await)
        .await;
    assert_eq!(
        (&ended["state"], &ended["cause"]),
        (&json!("failed"), &json!("deadline"))
    );
    assert_eq!(
        world.values("subdomain").await,
        ["dev.acme.test", "www.acme.test"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stage_that_times_out_is_abandoned_and_can_be_retried_alone() {
    let (world, provider) = World::with_blocked_source(&["late-1"]).await;
    world.set(json!({ "stage_timeout": 2 })).await;
    let ended = world.scan().await;
    assert_eq!(
        (
            &job(&ended, "sources")["status"],
            &ended["coverage"]["complete"]
        ),
        (&json!("timeout"), &json!(false))
    );
    assert_eq!(
        job(
            &world.call("list_runs", json!({})).await["items"][0],
            "sources"
        )["status"],
        "timeout"
    );

    world.set(json!({ "stage_timeout": null })).await;
    provider.release(&["late-1"]);
    assert_eq!(
        job(
            &world.partial_scan(json!({ "stage": "sources" })).await,
            "sources"
        )["status"],
        "success"
    );
    assert_eq!(world.values("subdomain").await, ["late-1.acme.test"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dead_resolver_fails_the_run_with_that_cause_and_makes_no_version() {
    let world = World::new(&["www"]).await;
    world.scan().await;
    world
        .estate
        .dns
        .serve("acme.test SERVFAIL\n*.acme.test SERVFAIL")
        .unwrap();
    let ended = world
        .wait(&world.call("start_recon", json!({})).await)
        .await;
    assert_eq!(
        (&ended["state"], &ended["cause"]),
        (&json!("failed"), &json!("resolver_dead")),
        "{ended:#}"
    );
    assert_eq!(world.call("list_versions", json!({})).await["total"], 1);
    assert_eq!(world.values("subdomain").await, ["www.acme.test"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_sources_job_is_partial_when_only_some_sources_respond() {
    let (world, provider) = World::with_blocked_source(&["unguessable"]).await;
    provider.release(&["unguessable"]);
    let others: Vec<_> = Provider::others()
        .into_iter()
        .filter(|id| *id != "certspotter")
        .collect();
    world.set(json!({ "sources_off": others })).await;
    let ended = world.scan().await;
    let sources = job(&ended, "sources");
    assert_eq!(
        json!([sources["status"], sources["done"], sources["failed"]]),
        json!(["partial", 1, 1]),
        "{ended:#}"
    );
    assert!(
        ended["cause"].is_null()
            && ended["next"]
                .as_str()
                .unwrap()
                .contains("`partial` job has results")
    );
    assert_eq!(world.values("subdomain").await, ["unguessable.acme.test"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_says_so_when_every_source_is_dead() {
    let broken = WebServer::start(None, |_| {
        StubResponse::new(429, "text/plain", "").header("retry-after", "0")
    });
    let broken = broken.await.unwrap();
    let world = World::with_config(&Provider::urls(broken.port), &["www"]).await;
    world.set(json!({ "sources_off": [] })).await;
    let ended = world.scan().await;
    assert_eq!(
        (&ended["cause"], &job(&ended, "sources")["status"]),
        (&json!("sources_dead"), &json!("failed"))
    );
    let gaps = ended["coverage"]["gaps"].as_array().unwrap();
    let of_sources = gaps
        .iter()
        .find(|gap| gap["kind"] == "source_cut_short" && gap["stage"] == "sources")
        .unwrap();
    assert_eq!(of_sources["count"], job(&ended, "sources")["failed"]);
    assert!(of_sources["count"].as_u64() > Some(10));
    assert_eq!(world.values("subdomain").await, ["www.acme.test"]);

    let alone = world
        .wait(
            &world
                .call("start_partial_recon", json!({ "stage": "sources" }))
                .await,
        )
        .await;
    assert_eq!(
        (&alone["state"], &alone["cause"]),
        (&json!("failed"), &json!("sources_dead"))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_summary_reports_each_of_its_five_states() {
    let (world, provider) = World::with_blocked_source(&[]).await;
    let state = async || world.call("graph_summary", json!({})).await["state"].clone();
    assert_eq!(state().await, "stable");

    // A restore leaves this marker for readers, and the marker remains if the restore is killed.
    let (mut tx, project) = world
        .service
        .store()
        .lock_project(world.project.id())
        .await
        .unwrap();
    tx.put_document(
        &(&project).into(),
        "",
        &RestoreMarker {
            since: Timestamp::now(),
        },
    )
    .await
    .unwrap();
    tx.commit().await.unwrap();
    assert_eq!(state().await, "activating");

    let partial = world
        .call("start_partial_recon", json!({ "stage": "sources" }))
        .await;
    eventually("a partial run writes", async || {
        state().await == "agent_writing"
    })
    .await;
    world.call("stop_recon", json!({})).await;
    world.wait(&partial).await;
    assert_eq!(state().await, "stable");

    let mut server = Mcp::start(&world.home, &[]).await;
    let run = server.call("start_recon", json!({})).await;
    eventually("a scan runs", async || state().await == "scan_running").await;
    server.child.kill().await.unwrap();
    eventually("its process is missed", async || state().await == "unknown").await;

    provider.release(&[]);
    world.service.orchestrator.supervise();
    assert_eq!(world.wait(&run).await["state"], "completed");
    assert_eq!(state().await, "stable");
}

#[tokio::test(flavor = "multi_thread")]
async fn readers_see_the_last_version_unless_they_ask_for_the_run() {
    let (world, provider) = World::with_blocked_source(&["www"]).await;
    world.estate.expose_git("www.acme.test", true);
    let run = world.start_blocked_run().await["run"].clone();
    assert_eq!(world.values("subdomain").await, [""; 0]);
    assert_eq!(world.call("list_findings", json!({})).await["total"], 0);

    let names = json!({ "type": "subdomain", "run": run });
    assert_eq!(
        column(&world.call("list_assets", names.clone()).await, "value"),
        ["www.acme.test"]
    );
    let summary = world.call("graph_summary", json!({ "run": run })).await;
    assert_eq!(
        (&summary["provisional"], &summary["counts"]["url"]),
        (&json!(true), &json!(2))
    );
    let asset = world
        .call("get_asset", json!({ "asset": "www.acme.test", "run": run }))
        .await;
    assert_eq!(asset["findings"][0]["check"], "exposed_git");
    assert_eq!(
        world.finding(&asset["findings"][0]["id"]).await["status"],
        "new"
    );
    let walk = json!({
        "start": { "value": "www.acme.test" },
        "steps": [{ "relation": "resolves_to" }],
        "run": run
    });
    assert_eq!(
        column(&world.call("query_graph", walk).await, "value"),
        ["127.0.0.1"]
    );

    provider.release(&[]);
    world.wait(&json!({ "run": run })).await;
    assert_eq!(
        column(&world.call("list_assets", names).await, "value"),
        ["www.acme.test"]
    );
}
