//! A finding from its first report to its fix, and what hides it meanwhile.

use serde_json::{Value, json};

use crate::support::{World, column};

/// A world that was scanned once, with the id of each host's `exposed_git`.
async fn exposed<const N: usize>(labels: [&str; N]) -> (World, [String; N]) {
    let world = World::new(&labels).await;
    labels.iter().for_each(|label| world.estate.expose_git(&format!("{label}.acme.test"), true));
    world.scan().await;
    let mut ids = Vec::new();
    for label in labels {
        let filter = json!({ "check": "exposed_git", "host": format!("{label}.acme.test") });
        ids.extend(column(&world.call("list_findings", filter).await, "id"));
    }
    (world, ids.try_into().unwrap())
}

async fn update(world: &World, id: &str, field: &str, value: Value) {
    world.call("update_findings", json!({ "findings": [id], field: value, "reason": "Looked into" })).await;
}

async fn shown(world: &World, id: &str) -> Value {
    world.call("get_finding", json!({ "finding": id })).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_finding_keeps_its_identity_and_history_through_its_whole_life() {
    let (world, [id]) = exposed(["www"]).await;
    let leap = json!({ "findings": [id], "status": "accepted_risk", "reason": "In a hurry" });
    assert!(world.refusal("update_findings", leap).await.starts_with("conflict"));
    update(&world, &id, "status", json!("confirmed")).await;
    update(&world, &id, "status", json!("fixed")).await;
    for is_exposed in [true, false, true] {
        world.estate.expose_git("www.acme.test", is_exposed);
        world.scan().await;
    }
    let finding = shown(&world, &id).await;
    let moves = finding["history"].as_array().unwrap().iter().rev().filter_map(|event| event["detail"]["to"].as_str());
    assert_eq!(
        moves.collect::<Vec<_>>(),
        ["confirmed", "retest_required", "reopened", "fixed", "reopened"],
        "{finding:#}"
    );

    let risk = |finding: Value| finding["risk"].as_f64().unwrap();
    world.call("update_assets", json!({ "assets": ["www.acme.test"], "criticality": "critical" })).await;
    let raised = risk(shown(&world, &id).await);
    update(&world, &id, "risk_adjustment", json!(-4)).await;
    assert!(risk(finding) < raised && risk(shown(&world, &id).await) < raised);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rule_overrides_nobody_and_mutes_nothing_confirmed() {
    let (world, [plain, confirmed, unmuted, by_hand]) = exposed(["www", "dev", "api", "app"]).await;
    update(&world, &confirmed, "status", json!("confirmed")).await;
    update(&world, &unmuted, "mute", json!(false)).await;
    update(&world, &by_hand, "mute", json!(true)).await;
    let is_listed = async || {
        let listed = column(&world.call("list_findings", json!({ "check": "exposed_git" })).await, "id");
        [&plain, &confirmed, &unmuted, &by_hand].map(|id| listed.contains(id))
    };
    let rules = json!({ "kinds": { "exposed_git": { "rules": [{ "id": "allgit", "match_all": true }] } } });
    let trial = world.call("set_mute_rules", json!({ "rules": rules, "dry_run": true, "apply_now": true })).await;
    assert_eq!((&trial["muted"], is_listed().await), (&json!(1), [true, true, true, false]));
    world.call("set_mute_rules", json!({ "rules": rules })).await;
    world.scan().await;
    assert_eq!(is_listed().await, [false, true, true, false]);
    world.call("set_mute_rules", json!({ "rules": { "kinds": {} }, "apply_now": true })).await;
    assert_eq!(is_listed().await, [true, true, true, false]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_muted_finding_is_in_no_count_or_query_unless_asked_for() {
    let world = World::new(&["www"]).await;
    world.scan().await;
    let counts = async || {
        let summary = world.call("graph_summary", json!({})).await;
        let query = world.call("query_graph", json!({ "start": { "type": "finding" }, "count": true })).await;
        json!([summary["findings"], summary["counts"], summary["top_risks"], query["total"]])
    };
    let before = counts().await;
    world.estate.expose_git("www.acme.test", true);
    world.scan().await;
    let id = column(&world.call("list_findings", json!({ "check": "exposed_git" })).await, "id").remove(0);
    assert_ne!(counts().await, before);
    update(&world, &id, "mute", json!(true)).await;
    assert_eq!(counts().await, before);

    let mut answers = vec![world.call("get_asset", json!({ "asset": world.estate.site("www.acme.test") })).await];
    for tool in ["graph_summary", "list_findings", "list_changes", "compare_versions", "list_versions"] {
        answers.push(world.call(tool, json!({})).await);
    }
    answers.push(world.home.cli(&["findings", "acme", "--json"]).await.into());
    for answer in answers {
        assert!(!answer.to_string().contains("exposed_git"), "{answer:#}");
    }
    assert!(column(&world.call("list_findings", json!({ "include_muted": true })).await, "id").contains(&id));
}
