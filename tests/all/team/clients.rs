//! What the client role may see. A finding is visible to it from when someone confirms or accepts
//! it until it is proved fixed or dismissed.

use serde_json::{Value, json};
use vedette::model::{FindingStatus, Role};

use super::rules::{self, Fixture, Who, fill};
use crate::support::column;

#[tokio::test(flavor = "multi_thread")]
async fn no_read_reveals_an_unvetted_finding_to_a_client() {
    let Fixture {
        server, ids, admin, ..
    } = &Fixture::new().await;
    let (world, client) = (
        &server.world,
        server.user("cleo", "default", Role::Client).await,
    );
    world.estate.expose_git("api.acme.test", true);
    world.scan().await;
    let all = world.call("list_findings", json!({ "limit": 200 })).await;
    let items = all["items"].as_array().unwrap();
    let hidden: Vec<&Value> = items
        .iter()
        .filter(|item| item["status"] == "new")
        .collect();
    let git = &hidden
        .iter()
        .find(|item| item["check"] == "exposed_git")
        .unwrap()["id"];
    world
        .wait(
            &world
                .call("start_partial_recon", json!({ "findings": [git] }))
                .await,
        )
        .await;

    let members = rules::all()
        .into_iter()
        .filter(|rule| rule.who == Who::Member);
    let mut reads: Vec<(&str, Value)> = members
        .map(|rule| (rule.name, fill(&rule.template(), ids)))
        .collect();
    let walk =
        json!({ "start": { "type": "url" }, "steps": [{ "relation": "has_vulnerability" }] });
    let counted = [
        (
            "list_findings",
            json!({ "status": FindingStatus::ALL, "include_muted": true }),
        ),
        (
            "query_graph",
            json!({ "start": { "type": "finding" }, "include_muted": true, "count": true }),
        ),
        ("query_graph", walk),
        (
            "compare_versions",
            json!({ "from": 0, "type": "finding", "include_muted": true }),
        ),
        (
            "list_changes",
            json!({ "type": "finding", "change": "added", "include_muted": true }),
        ),
        (
            "list_exposure_changes",
            json!({ "type": "finding", "change": "added" }),
        ),
    ];
    for (name, arguments) in counted.clone() {
        assert_eq!(
            client.rest(name, arguments.clone()).await.ok()["total"],
            1,
            "{name}"
        );
        assert!(
            admin.rest(name, arguments).await.ok()["total"].as_u64() > Some(1),
            "{name}"
        );
    }
    reads.extend(
        ["csv", "sarif", "graphml"]
            .map(|format| ("export_project", json!({ "format": format, "max_kb": 999 }))),
    );
    reads.push((
        "export_project",
        json!({ "format": "jsonl", "type": "finding" }),
    ));
    assert_eq!(
        client
            .rest("export_project", json!({ "format": "project" }))
            .await
            .status,
        403
    );
    reads.extend(
        counted
            .into_iter()
            .chain([("get_asset", json!({ "asset": "api.acme.test" }))]),
    );
    for (name, arguments) in reads {
        let text = client.rest(name, arguments).await.ok().to_string();
        for finding in &hidden {
            let check = finding["check"]
                .as_str()
                .filter(|check| *check != "exposed_git");
            assert!(
                check
                    .into_iter()
                    .chain(finding["id"].as_str())
                    .all(|word| !text.contains(word)),
                "{name}: {text}"
            );
        }
    }
    let summary = client.rest("graph_summary", json!({})).await.ok();
    assert_eq!(
        summary["findings"]
            .as_object()
            .unwrap()
            .values()
            .filter_map(Value::as_u64)
            .sum::<u64>(),
        1
    );
    assert_eq!(summary["change"]["counts"]["finding"], Value::Null);
    assert_eq!(
        client
            .rest("get_asset", json!({ "asset": "api.acme.test" }))
            .await
            .ok()["finding_count"],
        0
    );

    for (status, http_status) in [
        (None, 404),
        (Some("confirmed"), 200),
        (Some("retest_required"), 200),
        (Some("reopened"), 200),
        (Some("false_positive"), 404),
        (Some("reopened"), 404),
    ] {
        if let Some(status) = status {
            admin
                .rest(
                    "update_findings",
                    json!({ "findings": [git], "status": status, "reason": "looked" }),
                )
                .await
                .ok();
        }
        assert_eq!(
            client
                .rest("get_finding", json!({ "finding": git }))
                .await
                .status,
            http_status,
            "{status:?}"
        );
    }
    assert_eq!(
        column(&client.rest("list_findings", json!({})).await.ok(), "host"),
        ["www.acme.test"]
    );
}
