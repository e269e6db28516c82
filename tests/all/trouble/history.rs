//! How the history, the reports and the exit code present fixes and held removals.

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use vedette::loopback::{self, TcpServer};
use vedette::scope::list;

use crate::support::World;

fn has_gap(status: &Value, kind: &str) -> bool {
    status["coverage"]["gaps"]
        .as_array()
        .unwrap()
        .iter()
        .any(|gap| gap["kind"] == kind)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_mass_loss_fails_the_scan_until_a_person_accepts_it() {
    let world = World::new(&["www", "dev", "api", "mail", "admin"]).await;
    world.estate.expose_git("dev.acme.test", true);
    let scan = [
        "scan",
        "acme.test",
        "--project",
        "acme",
        "--yes",
        "--fail-on",
        "critical",
    ];
    world.home.cli(&scan).await;
    let finding = world.git_finding("dev.acme.test").await;
    world.estate.set_names(&["www"], "");
    assert_eq!(world.home.try_cli(&scan).await.status.code(), Some(4));
    assert_eq!(
        world.home.try_cli(&["accept", "acme"]).await.status.code(),
        Some(3)
    );
    assert_eq!(world.values("subdomain").await.len(), 5);

    world
        .home
        .cli(&[
            "accept",
            "acme",
            "--yes",
            "--reason",
            "The office has closed.",
        ])
        .await;
    assert_eq!(world.values("subdomain").await, ["www.acme.test"]);
    assert_eq!(world.values("url").await.len(), 2);
    let fixed = world.finding(&finding).await;
    assert!(
        fixed["status"] == "fixed"
            && fixed["history"]
                .to_string()
                .contains("The office has closed."),
        "{fixed:#}"
    );
    assert!(!has_gap(
        &world.call("get_recon_status", json!({})).await,
        "removals_held"
    ));
    world.home.cli(&scan).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fix_by_a_retest_counts_alike_in_the_report_the_summary_and_the_timeline() {
    let world = World::new(&["www", "dev"]).await;
    world.estate.expose_git("dev.acme.test", true);
    world.estate.expose_git("www.acme.test", true);
    world.scan().await;
    let published = async || {
        let versions = world.call("list_versions", json!({})).await;
        versions["items"]
            .as_array()
            .unwrap()
            .iter()
            .find(|version| version["version"] == 1)
            .unwrap()["as_published"]
            .clone()
    };
    let first = published().await;
    assert!(first.to_string().contains(r#""high":2"#), "{first}");

    world.estate.expose_git("dev.acme.test", false);
    let retest = world
        .partial_scan(json!({ "findings": [world.git_finding("dev.acme.test").await] }))
        .await;
    let dismissal = json!({
        "findings": [world.git_finding("www.acme.test").await],
        "status": "false_positive",
        "reason": "It is a decoy."
    });
    world.call("update_findings", dismissal).await;
    world.scan().await;
    assert_eq!(published().await, first);
    let report = world
        .home
        .cli(&["report", "acme", "--format", "markdown"])
        .await;
    assert!(
        report.contains("### Fixed findings (1)") && !report.contains("### New findings"),
        "{report}"
    );
    let timeline = world
        .call(
            "list_changes",
            json!({ "run": retest["run"], "count": true }),
        )
        .await;
    assert_eq!(timeline["findings"], json!({ "new": 0, "fixed": 1 }));
    let summary = world.call("graph_summary", json!({})).await;
    assert_eq!(
        summary["change"]["counts"]["finding"],
        json!({ "removed": 1 }),
        "{summary:#}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stopped_run_is_never_reported_as_complete() {
    let (world, _provider) = World::with_blocked_source(&["www"]).await;
    let started = world.start_blocked_run().await;
    world
        .call("stop_recon", json!({ "run": started["run"] }))
        .await;
    assert!(world.wait(&started).await["coverage"]["cut_short"].is_string());
    assert!(world.call("graph_summary", json!({})).await["coverage"]["cut_short"].is_string());
    let report = world
        .home
        .cli(&["report", "acme", "--format", "markdown"])
        .await;
    assert!(report.contains("did not run to its end"), "{report}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_service_that_no_check_covers_is_marked_unchecked() {
    let world = World::new(&[]).await;
    let unknown = TcpServer::start(async |mut stream| stream.write_all(b"\x07\x01ledger\n").await)
        .await
        .unwrap();
    let ports = [world.estate.web.port, unknown.port];
    let [old, new] = [
        world.estate.other_port_exclusions(),
        loopback::exclude_other_ports(&ports),
    ]
    .map(|exclusions| list::parse_all(&exclusions).unwrap());
    let old: Vec<_> = old
        .into_iter()
        .filter(|entry| !new.contains(entry))
        .collect();
    world
        .service
        .change_org_exclusions(&new, &old)
        .await
        .unwrap();
    world
        .set(json!({ "ports": ports.map(|port| port.to_string()).join(",") }))
        .await;
    world.scan().await;
    let service = async |port: u16| world.asset(&format!("127.0.0.1:{port}/tcp")).await;
    let unchecked = service(unknown.port).await;
    assert!(
        unchecked["attributes"]["unchecked"] == true && unchecked["next"].is_string(),
        "{unchecked:#}"
    );
    assert_eq!(
        service(world.estate.web.port).await["attributes"]["unchecked"],
        Value::Null
    );
}
