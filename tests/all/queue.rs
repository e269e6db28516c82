//! Queued runs and scheduled runs.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use vedette::orchestrator::Schedule;

use crate::support::{Provider, World, assert_starts_with, column, eventually};

/// Simulates the passing of time by making the schedule due three days ago.
async fn make_overdue(world: &World, created: &Value) {
    let (mut tx, project) = world
        .service
        .store()
        .lock_project(world.project.id())
        .await
        .unwrap();
    let (owner, id) = ((&project).into(), created["schedule"].as_str().unwrap());
    let schedule: Schedule = tx.document(&owner, id).await.unwrap().unwrap();
    let next_at = Timestamp::now() - SignedDuration::from_hours(72);
    tx.put_document(
        &owner,
        id,
        &Schedule {
            next_at,
            ..schedule
        },
    )
    .await
    .unwrap();
    tx.commit().await.unwrap();
}

async fn schedules(world: &World) -> Value {
    world.call("get_project", json!({})).await["schedules"].take()
}

/// Waits until there are `count` runs, and returns the newest.
async fn nth_run(world: &World, count: usize) -> Value {
    eventually("the run was made", async || {
        world.call("list_runs", json!({})).await["total"] == count
    })
    .await;
    world.call("list_runs", json!({})).await["items"][0].take()
}

fn time(value: &Value) -> Timestamp {
    value.as_str().unwrap().parse().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn queued_runs_start_by_priority_and_then_by_age() {
    let (world, provider) = World::with_blocked_source(&[]).await;
    world
        .set(json!({ "stages_off": ["guess", "ports", "sites"] }))
        .await;
    world.service.orchestrator.supervise();
    world.start_blocked_run().await;
    assert_starts_with(world.refusal("start_recon", json!({})).await, "busy");
    let mut queued = Vec::new();
    for priority in [-10, 5, 5, 10, 10] {
        let run = world
            .call(
                "start_recon",
                json!({ "queue": true, "priority": priority }),
            )
            .await;
        assert_eq!(
            (&run["state"], &run["cause"]),
            (&json!("queued"), &json!("capacity"))
        );
        queued.push(run);
    }
    assert_eq!(
        world
            .call("stop_recon", json!({ "run": queued[4]["run"] }))
            .await["state"],
        "stopped"
    );
    provider.release(&[]);
    let mut versions = Vec::new();
    for run in &queued {
        versions.push(world.wait(run).await["version"].as_i64());
    }
    assert_eq!(versions, [Some(5), Some(3), Some(4), Some(2), None]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_is_queued_while_the_server_is_at_max_runs() {
    let provider = Provider::new().await;
    let world = World::with_config(&format!("max_runs = 1\n{}", provider.toml()), &[]).await;
    world
        .set(json!({ "sources_off": Provider::others(), "source_timeout": 1800 }))
        .await;
    world
        .call("create_project", json!({ "name": "second" }))
        .await;
    world
        .home
        .cli(&["scope", "add", "second", "acme.test"])
        .await;
    world.service.orchestrator.supervise();
    world.start_blocked_run().await;

    let second = json!({ "project": "second" });
    assert_starts_with(
        world.refusal("start_recon", second.clone()).await,
        "busy: 1 full runs",
    );
    assert_eq!(
        world
            .call("start_recon", json!({ "project": "second", "queue": true }))
            .await["state"],
        "queued"
    );
    provider.release(&[]);
    eventually("it ran", async || {
        world.call("get_recon_status", second.clone()).await["state"] == "completed"
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_queued_run_needs_review_after_the_settings_change() {
    let (world, provider) = World::with_blocked_source(&[]).await;
    world.service.orchestrator.supervise();
    let first = world.start_blocked_run().await;
    let queued = world.call("start_recon", json!({ "queue": true })).await;
    world
        .call("update_settings", json!({ "settings": { "max_pages": 3 } }))
        .await;
    world
        .wait_for_status(&queued, "cause", "needs_review")
        .await;
    provider.release(&[]);
    world.wait(&first).await;

    let later = world.call("start_recon", json!({ "queue": true })).await;
    assert_eq!(world.wait(&later).await["version"], 2);
    assert_eq!(world.status(&queued).await["state"], "queued");
    world.call("resume_recon", json!({})).await;
    assert_eq!(world.wait(&queued).await["version"], 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_queued_run_fails_if_its_scope_is_gone_by_its_turn() {
    let (world, provider) = World::with_blocked_source(&[]).await;
    world.service.orchestrator.supervise();
    world.start_blocked_run().await;
    let queued = world.call("start_recon", json!({ "queue": true })).await;
    world
        .call("update_scope", json!({ "exclude": ["acme.test"] }))
        .await;
    provider.release(&[]);
    let ended = world.wait(&queued).await;
    assert_eq!(
        (&ended["state"], &ended["cause"]),
        (&json!("failed"), &json!("refused"))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_schedule_for_one_time_fires_once() {
    let world = World::new(&[]).await;
    for wrong in [
        json!({ "at": "2001-01-01" }),
        json!({ "every_minutes": 14 }),
        json!({ "cron": "daily" }),
        json!({}),
    ] {
        assert_starts_with(
            world.refusal("schedule_recon", wrong).await,
            "invalid_arguments",
        );
    }
    let created = world
        .call(
            "schedule_recon",
            json!({ "at": "2099-07-01T09:00", "time_zone": "Europe/Berlin" }),
        )
        .await;
    assert_eq!(created["schedules"][0]["next_at"], "2099-07-01T07:00:00Z");
    make_overdue(&world, &created).await;
    world.service.orchestrator.supervise();
    let ended = world.wait(&nth_run(&world, 1).await).await;
    assert_eq!(
        (&ended["state"], &ended["started_by"]),
        (&json!("completed"), &created["schedule"])
    );
    assert_eq!(schedules(&world).await, json!([]));
}

#[tokio::test(flavor = "multi_thread")]
async fn missed_runs_collapse_into_one_however_many_servers_are_up() {
    let world = World::new(&[]).await;
    let created = world
        .call("schedule_recon", json!({ "every_minutes": 60 }))
        .await;
    let other = vedette::service::Service::open(world.home.config())
        .await
        .unwrap();
    make_overdue(&world, &created).await;
    let woken = vedette::model::now();
    [&world.service, &other]
        .iter()
        .for_each(|service| service.orchestrator.supervise());
    assert_eq!(
        world.wait(&nth_run(&world, 1).await).await["state"],
        "completed"
    );
    assert!(time(&schedules(&world).await[0]["next_at"]) >= woken + SignedDuration::from_hours(1));
    assert_eq!(world.call("list_runs", json!({})).await["total"], 1);
    assert_eq!(
        world
            .call("schedule_recon", json!({ "remove": created["schedule"] }))
            .await["schedules"],
        json!([])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_empty_scope_pauses_a_schedule_until_the_scope_is_restored() {
    let world = World::new(&[]).await;
    world.service.orchestrator.supervise();
    let created = world
        .call("schedule_recon", json!({ "every_minutes": 60 }))
        .await;
    world
        .call("update_scope", json!({ "exclude": ["acme.test"] }))
        .await;
    make_overdue(&world, &created).await;
    eventually("it is paused", async || {
        schedules(&world).await[0]["paused"].is_string()
    })
    .await;
    assert_eq!(
        (
            world.call("list_runs", json!({})).await["total"].as_i64(),
            world.estate.traffic()
        ),
        (Some(0), 0)
    );

    world
        .home
        .cli(&["scope", "lift", "acme", "acme.test"])
        .await;
    make_overdue(&world, &created).await;
    assert_eq!(
        world.wait(&nth_run(&world, 1).await).await["state"],
        "completed"
    );
    assert_eq!(schedules(&world).await[0]["paused"], Value::Null);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unreviewed_run_does_not_block_its_schedule() {
    let (world, provider) = World::with_blocked_source(&[]).await;
    world.service.orchestrator.supervise();
    world.start_blocked_run().await;
    let created = world
        .call("schedule_recon", json!({ "every_minutes": 60 }))
        .await;
    make_overdue(&world, &created).await;
    let scheduled = nth_run(&world, 2).await;
    world
        .call("update_settings", json!({ "settings": { "max_pages": 3 } }))
        .await;
    world
        .wait_for_status(&scheduled, "cause", "needs_review")
        .await;

    provider.release(&[]);
    make_overdue(&world, &created).await;
    world.wait(&scheduled).await;
    assert_eq!(
        column(&world.call("list_runs", json!({})).await, "state"),
        ["completed"; 2]
    );
}
