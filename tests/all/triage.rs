//! Triage: the status, muting and risk of findings, and the exit codes that scripts rely on.

use serde_json::{Value, json};

use crate::support::{World, assert_starts_with, column};

async fn scanned(labels: &[&str]) -> (World, Vec<Value>) {
    let world = World::new(labels).await;
    labels
        .iter()
        .for_each(|label| world.estate.expose_git(&format!("{label}.acme.test"), true));
    world.scan().await;
    let mut findings = Vec::new();
    for label in labels {
        findings.push(world.git_finding(&format!("{label}.acme.test")).await);
    }
    (world, findings)
}

async fn update(world: &World, finding: &Value, mut change: Value) -> Value {
    (change["findings"], change["reason"]) = (json!([finding]), json!("I looked"));
    world.call("update_findings", change).await["items"][0].take()
}

/// Returns the hosts whose `exposed_git` finding is open and not muted.
async fn open_hosts(world: &World) -> Vec<String> {
    let hosts = column(
        &world
            .call("list_findings", json!({ "check": "exposed_git" }))
            .await,
        "host",
    );
    hosts
        .iter()
        .map(|host| host.trim_end_matches(".acme.test").to_owned())
        .collect()
}

fn mute_git() -> Value {
    json!({ "kinds": { "exposed_git": { "rules": [{ "id": "allgit", "match_all": true }] } } })
}

#[tokio::test(flavor = "multi_thread")]
async fn a_finding_marked_fixed_needs_a_retest_and_only_a_scan_closes_it() {
    let (world, findings) = scanned(&["www", "dev"]).await;
    let (real, mistaken) = (&findings[0], &findings[1]);
    assert_eq!(
        update(&world, real, json!({ "status": "confirmed" })).await["status"],
        "confirmed"
    );
    let both = json!({ "findings": findings, "status": "accepted_risk", "reason": "later" });
    assert_starts_with(world.refusal("update_findings", both).await, "conflict");
    assert_eq!(
        update(&world, real, json!({ "status": "fixed" })).await["status"],
        "retest_required"
    );
    update(&world, mistaken, json!({ "status": "false_positive" })).await;
    world.scan().await;
    assert_eq!(open_hosts(&world).await, ["www"]);

    world.estate.expose_git("www.acme.test", false);
    world.scan().await;
    let history = world.finding(real).await["history"].take();
    let statuses: Vec<_> = history
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|event| event["detail"]["to"].as_str())
        .collect();
    assert_eq!(
        statuses,
        ["fixed", "reopened", "retest_required", "confirmed"]
    );
    assert_eq!(
        (&history[2]["detail"]["by"], &history[2]["detail"]["reason"]),
        (&json!("operator"), &json!("I looked"))
    );
    let fixed = world
        .home
        .cli(&[
            "findings",
            "acme",
            "--status",
            "fixed",
            "--check",
            "exposed_git",
        ])
        .await;
    assert_eq!(fixed.trim(), real.as_str().unwrap());

    assert_eq!(
        update(&world, real, json!({ "status": "reopened" })).await["seen"],
        "unconfirmed"
    );
    assert_eq!(open_hosts(&world).await, ["www"]);
    world.scan().await;
    assert_eq!(
        (
            open_hosts(&world).await.len(),
            &world.finding(real).await["status"]
        ),
        (0, &json!("fixed"))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn criticality_and_an_adjustment_move_the_risk_and_outlive_a_rescan() {
    let (world, findings) = scanned(&["www", "dev"]).await;
    let base = world.finding(&findings[0]).await["risk"].as_f64().unwrap();
    world
        .call(
            "update_assets",
            json!({ "assets": ["dev.acme.test"], "criticality": "high" }),
        )
        .await;
    update(&world, &findings[0], json!({ "risk_adjustment": -2 })).await;
    world.scan().await;
    let page = world
        .call("list_findings", json!({ "check": "exposed_git" }))
        .await;
    let ranked: Vec<_> = page["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| (&item["id"], item["risk"].as_f64()))
        .collect();
    assert_eq!(
        ranked,
        [
            (&findings[1], Some(base + 1.0)),
            (&findings[0], Some(base - 2.0))
        ]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_muted_finding_is_in_no_count_or_query_unless_asked_for() {
    let world = World::new(&[]).await;
    world.scan().await;
    let walk =
        json!({ "start": { "type": "url" }, "steps": [{ "relation": "has_vulnerability" }] });
    let reads = [
        ("graph_summary", json!({}), "/findings"),
        ("graph_summary", json!({}), "/top_risks"),
        (
            "graph_summary",
            json!({ "version": 2 }),
            "/change/counts/finding",
        ),
        (
            "get_asset",
            json!({ "asset": "acme.test" }),
            "/finding_count",
        ),
        ("list_findings", json!({}), "/total"),
        ("list_changes", json!({ "type": "finding" }), "/total"),
        (
            "compare_versions",
            json!({ "from": 1, "type": "finding" }),
            "/total",
        ),
        (
            "query_graph",
            json!({ "start": { "type": "finding" }, "count": true }),
            "/total",
        ),
        ("query_graph", walk, "/total"),
    ];
    let read = async || {
        let mut results = Vec::new();
        for (tool, arguments, pointer) in &reads {
            results.push(
                world
                    .call(tool, arguments.clone())
                    .await
                    .pointer(pointer)
                    .cloned(),
            );
        }
        results
    };
    world.scan().await;
    let without = read().await;
    world.estate.expose_git("acme.test", true);
    world.partial_scan(json!({ "stage": "checks" })).await;
    world.scan().await;
    let (with, finding) = (read().await, world.git_finding("acme.test").await);
    assert!(
        with.iter()
            .zip(&without)
            .all(|(with, without)| with != without),
        "{with:#?}"
    );

    update(&world, &finding, json!({ "mute": true })).await;
    assert_eq!(read().await, without);
    for ((tool, arguments, pointer), unmuted) in reads.iter().zip(&with).skip(4) {
        let mut arguments = arguments.clone();
        arguments["include_muted"] = true.into();
        let total = world
            .call(tool, arguments)
            .await
            .pointer(pointer)
            .and_then(Value::as_i64);
        assert!(total >= unmuted.as_ref().and_then(Value::as_i64), "{tool}");
    }

    // The same applies when a rule mutes the finding at the end of a later scan.
    world.estate.set_names(&["www"], "");
    world.estate.expose_git("www.acme.test", true);
    let version = world.scan().await["version"].take();
    let added = async || {
        let summary = world
            .call("graph_summary", json!({ "version": version }))
            .await;
        summary["change"]["counts"]["finding"]["added"]
            .as_i64()
            .unwrap_or(0)
    };
    let before = added().await;
    world
        .call("set_mute_rules", json!({ "rules": mute_git() }))
        .await;
    world.scan().await;
    assert_eq!(
        (open_hosts(&world).await.len(), added().await),
        (0, before - 1)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rule_never_overrides_a_person_and_releases_only_its_own_mutes() {
    let (world, findings) = scanned(&["www", "dev", "api", "mail"]).await;
    update(&world, &findings[1], json!({ "status": "confirmed" })).await;
    update(&world, &findings[2], json!({ "mute": true })).await;
    update(&world, &findings[3], json!({ "mute": false })).await;
    let tried = world
        .call(
            "set_mute_rules",
            json!({ "rules": mute_git(), "dry_run": true, "apply_now": true }),
        )
        .await;
    assert_eq!(
        (
            &tried["muted"],
            &tried["saved"],
            &tried["examples"][0]["id"]
        ),
        (&json!(1), &json!(false), &findings[0])
    );
    world
        .call("set_mute_rules", json!({ "rules": mute_git() }))
        .await;
    assert_eq!(open_hosts(&world).await, ["dev", "mail", "www"]);
    world.scan().await;
    assert_eq!(open_hosts(&world).await, ["dev", "mail"]);

    assert_starts_with(
        world
            .refusal("set_mute_rules", json!({ "rules": { "revision": 0 } }))
            .await,
        "conflict",
    );
    assert_eq!(
        world
            .call("set_mute_rules", json!({ "rules": {}, "apply_now": true }))
            .await["released"],
        1
    );
    assert_eq!(open_hosts(&world).await, ["dev", "mail", "www"]);
    world
        .call(
            "set_mute_rules",
            json!({ "rules": mute_git(), "apply_now": true }),
        )
        .await;
    assert_eq!(open_hosts(&world).await, ["dev", "mail"]);
    update(&world, &findings[0], json!({ "status": "confirmed" })).await;
    assert_eq!(open_hosts(&world).await, ["dev", "mail", "www"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_exit_code_tells_a_script_what_happened() {
    let world = World::new(&[]).await;
    let code =
        async |arguments: &[&str]| world.home.try_cli(arguments).await.status.code().unwrap();
    assert_eq!(code(&["assets", "nowhere"]).await, 1);
    assert_eq!(
        code(&["scan", "acme.test", "--yes", "--fail-on", "dire"]).await,
        2
    );
    assert_eq!(
        code(&["scan", "acme.test", "--yes", "--preset", "unheard-of"]).await,
        2
    );
    assert_eq!(
        code(&["scan", "acme.test"]).await,
        3,
        "nobody said that it is authorised"
    );
    assert_eq!(world.estate.traffic(), 0);

    let scan = [
        "scan",
        "acme.test",
        "--project",
        "acme",
        "--fail-on",
        "high",
        "--json",
    ];
    world.estate.expose_git("acme.test", true);
    let failed = world.home.try_cli(&scan).await;
    let report: Value = serde_json::from_slice(&failed.stdout).unwrap();
    assert_eq!(
        (failed.status.code(), &report["top_risks"][0]["check"]),
        (Some(4), &json!("exposed_git"))
    );
    update(
        &world,
        &report["top_risks"][0]["id"],
        json!({ "mute": true }),
    )
    .await;
    assert_eq!(code(&scan).await, 0);
    world
        .estate
        .dns
        .serve("acme.test SERVFAIL\n*.acme.test SERVFAIL")
        .unwrap();
    assert_eq!(code(&scan).await, 1, "a run that saw nothing is no pass");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_demo_shows_findings_and_their_fixes_and_leaves_the_home_alone() {
    let world = World::new(&[]).await;
    let printed = world.home.cli(&["demo"]).await;
    let (first, second) = printed.split_once("Second scan").unwrap();
    assert!(
        ["ledger-7f3.acme.test", "exposed_git", "OpenSSH"]
            .iter()
            .all(|word| first.contains(word)),
        "{first}"
    );
    for change in [
        ["removed", "finding", "exposed_git"],
        ["removed", "subdomain", "old.acme.test"],
        ["added", "subdomain", "beta.acme.test"],
    ] {
        assert!(
            second
                .lines()
                .any(|line| line.split_whitespace().take(3).eq(change)),
            "{change:?} in {second}"
        );
    }
    assert!(second.contains(" 0 of them for the excluded name"));
    assert_eq!(world.call("list_projects", json!({})).await["total"], 1);
}
