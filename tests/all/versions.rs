//! Versions: comparing, retaining, overwriting and restoring them.

use serde_json::{Value, json};
use vedette::loopback::StubResponse;

use crate::support::{World, assert_same, assert_starts_with, column, contents};

async fn version_numbers(world: &World) -> Vec<i64> {
    let page = world.call("list_versions", json!({ "limit": 200 })).await;
    page["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|version| version["version"].as_i64().unwrap())
        .collect()
}

async fn manage(world: &World, action: &str, version: i64) -> Value {
    world
        .call(
            "manage_version",
            json!({ "action": action, "version": version }),
        )
        .await
}

/// Returns a world whose version 2 has lost `dev` and a finding, gained `api`, and changed a title.
/// It also returns that finding.
async fn two_versions() -> (World, Value) {
    let world = World::new(&["www", "dev"]).await;
    let front = |title: &str| {
        Some(StubResponse::html(format!(
            "<title>{title}</title>Kettles, cups and saucers for sale"
        )))
    };
    world.estate.set_page("www.acme.test/", front("Teapots"));
    world.estate.expose_git("www.acme.test", true);
    world.scan().await;
    let finding = world.git_finding("www.acme.test").await;
    world.estate.set_names(&["www", "api"], "");
    world.estate.expose_git("www.acme.test", false);
    world.estate.set_page("www.acme.test/", front("Shop"));
    world.scan().await;
    (world, finding)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_comparison_the_timeline_and_the_diff_command_agree() {
    let (world, finding) = two_versions().await;
    let names = "added\tsubdomain\tapi.acme.test\tapi.acme.test\n\
        removed\tsubdomain\tdev.acme.test\tdev.acme.test\n";
    assert_eq!(
        world
            .home
            .cli(&["diff", "acme", "--type", "subdomain"])
            .await,
        names
    );
    let backwards = world
        .call(
            "compare_versions",
            json!({ "from": 2, "to": 1, "type": "subdomain", "change": "added" }),
        )
        .await;
    assert_eq!(column(&backwards, "value"), ["dev.acme.test"]);
    let changed = world
        .call(
            "compare_versions",
            json!({ "change": "changed", "type": "url" }),
        )
        .await;
    assert_eq!(
        changed["items"][0]["fields"]["title"],
        json!({ "from": "Teapots", "to": "Shop" })
    );
    let fixed = world
        .call(
            "compare_versions",
            json!({ "change": "removed", "type": "finding" }),
        )
        .await;
    assert!(column(&fixed, "finding").contains(&finding.as_str().unwrap().to_owned()));
    let summary = world.call("graph_summary", json!({})).await;
    assert_eq!(
        summary["change"]["counts"]["subdomain"],
        json!({ "added": 1, "removed": 1 })
    );

    let (all, mut paged, mut cursor) = (
        world
            .call("compare_versions", json!({ "limit": 200 }))
            .await,
        Vec::new(),
        Value::Null,
    );
    loop {
        let mut page = world
            .call("compare_versions", json!({ "limit": 3, "cursor": cursor }))
            .await;
        assert_eq!(page["total"], all["total"]);
        paged.append(page["items"].as_array_mut().unwrap());
        cursor = page["next_cursor"].take();
        if cursor.is_null() {
            break;
        }
    }
    assert_eq!(json!(paged), all["items"]);
    assert_eq!(
        json!(
            world
                .home
                .cli(&["diff", "acme", "1", "2", "--json"])
                .await
                .lines()
                .count()
        ),
        all["total"]
    );

    let timeline = world
        .call(
            "list_changes",
            json!({ "run": summary["run"], "type": "subdomain" }),
        )
        .await;
    assert_eq!(
        column(&timeline, "value"),
        ["api.acme.test", "dev.acme.test"]
    );
    let statuses = world
        .call(
            "list_changes",
            json!({ "change": "status", "host": "www.acme.test" }),
        )
        .await;
    assert_eq!(
        (
            &statuses["items"][0]["finding"],
            &statuses["items"][0]["detail"]["to"]
        ),
        (&finding, &json!("fixed"))
    );
    assert_eq!(
        world
            .call("list_changes", json!({ "since": "2999-01-01" }))
            .await["total"],
        0
    );

    let then = world
        .call(
            "list_findings",
            json!({ "version": 1, "check": "exposed_git" }),
        )
        .await;
    assert_eq!(then["items"][0]["id"], finding);
    let then = world
        .home
        .cli(&["assets", "acme", "--type", "subdomain", "--version", "1"])
        .await;
    assert_eq!(then, "dev.acme.test\nwww.acme.test\n");
    assert_starts_with(
        world
            .refusal("compare_versions", json!({ "from": 7 }))
            .await,
        "not_found",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unchanged_rescan_adds_no_row_to_the_graph_whatever_the_date() {
    let world = World::new(&["www"]).await;
    world.estate.expose_git("www.acme.test", true);
    let tables = [
        "assets",
        "states",
        "edges",
        "findings",
        "events",
        "tasks",
        "draft_assets",
        "draft_edges",
        "draft_settled",
    ];
    let rows = format!(
        "SELECT {}",
        tables
            .map(|table| format!("(SELECT count(*) FROM {table})"))
            .join(" + ")
    );
    let mut counts = Vec::new();
    for (date, id) in [
        ("2027-01-04 09:15", "9f86d081884c7d65"),
        ("2027-01-05 23:01", "2c26b46b68ffc68f"),
    ] {
        let page = StubResponse::html(format!("<title>Status</title>It is {date}, request {id}"));
        world.estate.set_page(
            "www.acme.test/",
            Some(page.header("x-request-id", id).header("etag", id)),
        );
        world.scan().await;
        counts.push(world.home.sql(&rows).await);
    }
    assert_eq!(
        world.call("compare_versions", json!({})).await["items"],
        json!([])
    );
    assert_eq!(
        (counts[0], version_numbers(&world).await),
        (counts[1], vec![2, 1])
    );
}

/// The second draft then fits into the database pages that the first one freed.
#[tokio::test(flavor = "multi_thread")]
async fn an_unchanged_rescan_drafts_no_more_than_the_first_scan() {
    let (world, provider) = World::with_blocked_source(&["www", "api"]).await;
    let tables = ["draft_assets", "draft_edges", "draft_settled"];
    let rows = format!(
        "SELECT {}",
        tables
            .map(|table| format!("(SELECT count(*) FROM {table})"))
            .join(" + ")
    );
    let mut counts = Vec::new();
    for _ in 0..2 {
        provider.hold();
        let run = world.start_blocked_run().await;
        counts.push(world.home.sql(&rows).await);
        provider.release(&[]);
        world.wait(&run).await;
    }
    assert!(counts[0] > Some(10) && counts[1] == counts[0], "{counts:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn overwrite_replaces_the_current_version_alone_unless_it_is_pinned() {
    let (world, _) = two_versions().await;
    let before = contents(world.service.store(), world.project.id()).await;
    world.estate.set_names(&["www", "dev"], "");
    let overwrite = json!({ "mode": "overwrite" });
    manage(&world, "pin", 2).await;
    assert_starts_with(
        world.refusal("start_recon", overwrite.clone()).await,
        "conflict",
    );
    manage(&world, "unpin", 2).await;

    assert_eq!(
        world
            .wait(&world.call("start_recon", overwrite).await)
            .await["version"],
        2
    );
    assert_eq!(
        world.values("subdomain").await,
        ["dev.acme.test", "www.acme.test"]
    );
    assert_eq!(
        world
            .call("compare_versions", json!({ "type": "subdomain" }))
            .await["total"],
        0
    );
    assert_same(
        &contents(world.service.store(), world.project.id()).await[..1],
        &before[..1],
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_empty_graph_makes_no_version() {
    let world = World::new(&[]).await;
    world.estate.dns.serve("").unwrap();
    for _ in 0..2 {
        assert_eq!(world.scan().await["version"], 0);
    }
    assert_eq!(
        (version_numbers(&world).await, world.values("domain").await),
        (vec![], vec!["acme.test".to_owned()])
    );
    world.estate.set_names(&[], "");
    assert_eq!(world.scan().await["version"], 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restore_brings_back_a_version_and_loses_none() {
    let (world, finding) = two_versions().await;
    let before = contents(world.service.store(), world.project.id()).await;
    assert_starts_with(
        world
            .refusal(
                "manage_version",
                json!({ "action": "restore", "version": 2 }),
            )
            .await,
        "conflict",
    );
    let restored = world
        .call(
            "manage_version",
            json!({ "action": "restore", "version": 1, "label": "Before the move" }),
        )
        .await;
    assert_eq!(
        (&restored["version"], &restored["restored_from"]),
        (&json!(3), &json!(1))
    );
    assert_eq!(
        world.call("graph_summary", json!({})).await["label"],
        "Before the move"
    );
    assert_same(
        &contents(world.service.store(), world.project.id()).await,
        &[&before[..], &before[..1]].concat(),
    );
    assert_eq!(world.finding(&finding).await["status"], "retest_required");

    world.scan().await;
    assert_same(
        &contents(world.service.store(), world.project.id()).await[3..],
        &before[1..],
    );
    assert_eq!(world.finding(&finding).await["status"], "fixed");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restore_is_refused_during_a_run() {
    let (world, provider) = World::with_blocked_source(&[]).await;
    provider.release(&[]);
    world.scan().await;
    world.scan().await;
    provider.hold();
    let run = world
        .call("start_partial_recon", json!({ "stage": "sources" }))
        .await;
    assert_starts_with(
        world
            .refusal(
                "manage_version",
                json!({ "action": "restore", "version": 1 }),
            )
            .await,
        "busy",
    );
    provider.release(&[]);
    world.wait(&run).await;
    let summary = world.call("graph_summary", json!({})).await;
    assert_eq!(
        (&summary["state"], &summary["version"]),
        (&json!("stable"), &json!(2))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn twenty_past_versions_are_kept_beside_the_pinned_ones() {
    let (world, _) = two_versions().await;
    let first = contents(world.service.store(), world.project.id())
        .await
        .remove(0);
    manage(&world, "pin", 1).await;
    for newest in 2..24 {
        manage(&world, "restore", newest - 1).await;
    }
    assert_eq!(
        version_numbers(&world).await,
        (4..=24).rev().chain([1]).collect::<Vec<_>>()
    );
    assert_same(
        &contents(world.service.store(), world.project.id()).await[..1],
        &[first],
    );
    assert_starts_with(
        world.refusal("list_assets", json!({ "version": 3 })).await,
        "not_found",
    );
    assert_eq!(
        world.call("compare_versions", json!({ "to": 4 })).await["from"],
        1
    );
    let oldest = world.call("graph_summary", json!({ "version": 4 })).await;
    assert_eq!(
        oldest["change"]["since_version"], 1,
        "the counts speak of a version that is kept"
    );

    manage(&world, "unpin", 1).await;
    world.scan().await;
    assert_eq!(
        version_numbers(&world).await,
        (5..=25).rev().collect::<Vec<_>>()
    );
    assert_eq!(
        world
            .home
            .sql("SELECT count(*) FROM states WHERE since > 0 AND until <= 5")
            .await,
        Some(0)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn failed_runs_are_cleared_after_thirty_days() {
    let world = World::new(&[]).await;
    world
        .estate
        .dns
        .serve("acme.test SERVFAIL\n*.acme.test SERVFAIL")
        .unwrap();
    let mut runs = Vec::new();
    for days in [31, 29] {
        let run = world
            .wait(&world.call("start_recon", json!({})).await)
            .await["run"]
            .as_str()
            .unwrap()
            .to_owned();
        let age = days * 24 * 3600 * 1000_i64;
        world
            .home
            .sql(&format!(
                "UPDATE runs SET ended_at = ended_at - {age} WHERE id = '{run}'"
            ))
            .await;
        runs.push(run);
    }
    world.estate.set_names(&[], "");
    world.scan().await;
    assert_starts_with(
        world
            .refusal("get_recon_status", json!({ "run": runs[0] }))
            .await,
        "not_found",
    );
    assert_eq!(
        world
            .call("get_recon_status", json!({ "run": runs[1] }))
            .await["state"],
        "failed"
    );
}
