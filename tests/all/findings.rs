//! The parts of a crawl, the masking of secrets, and address changes that are not reported.

use serde_json::{Value, json};
use vedette::loopback::StubResponse;

use crate::sessions::assert_no_file_holds;
use crate::support::{World, column};

fn job<'a>(status: &'a Value, stage: &str) -> &'a Value {
    status["stages"]
        .as_array()
        .unwrap()
        .iter()
        .find(|job| job["stage"] == stage)
        .unwrap_or(&Value::Null)
}

#[tokio::test(flavor = "multi_thread")]
async fn each_part_of_the_crawl_is_a_job_and_can_run_alone() {
    let world = World::new(&[]).await;
    let page = |path: &str, media, body: &str| {
        world.estate.set_page(
            &format!("acme.test{path}"),
            Some(StubResponse::new(200, media, body.to_owned())),
        );
    };
    page("/", "text/html", "<script src=/app.js></script>");
    page("/app.js", "text/javascript", "run()");
    page(
        "/openapi.json",
        "application/json",
        r#"{"openapi":"3.0.0","paths":{"/pets":{"post":{}}}}"#,
    );
    page(
        "/graphql",
        "application/json",
        r#"{"data":{"__typename":"Query"}}"#,
    );
    page("/api/tags", "application/json", r#"{"models":[]}"#);
    page("/admin", "text/html", "<title>Staff only</title>");
    let partial = async |stage| {
        world
            .wait(
                &world
                    .call("start_partial_recon", json!({ "stage": stage }))
                    .await,
            )
            .await
    };
    let idle = partial("parameters").await;
    assert!(
        job(&idle, "parameters").is_null()
            && idle["coverage"].to_string().contains("max_parameter_words")
    );

    world
        .set(json!({ "max_path_words": 24, "max_parameter_words": 5 }))
        .await;
    let parts = [
        "scripts",
        "openapi",
        "graphql",
        "ai_surfaces",
        "content",
        "parameters",
    ];
    for stage in parts {
        let status = partial(stage).await;
        let shown: Vec<&str> = parts
            .into_iter()
            .filter(|part| !job(&status, part).is_null())
            .collect();
        assert_eq!(shown, [stage]);
        assert_eq!(
            job(&status, stage)["found"] == 0,
            stage == "parameters",
            "{status:#}"
        );
    }
    let status = world.scan().await;
    let listed = world.call("list_runs", json!({ "limit": 1 })).await;
    assert_eq!(listed["items"][0]["stages"], status["stages"]);
    for part in parts.map(|stage| job(&status, stage)) {
        assert_eq!([&part["within"], &part["status"]], ["crawl", "success"]);
        assert_eq!(part["done"], job(&status, "crawl")["done"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hosting_providers_address_rotation_is_not_a_change_but_a_move_is() {
    let world = World::new(&[]).await;
    // These addresses are looked up, and never contacted.
    world
        .set(json!({ "stages_off": ["ports", "sites", "zone_transfer"] }))
        .await;
    let scan_at = async |pool: u8, own: u8| {
        let records = format!(
            "www.acme.test CNAME acme.pages.test\nacme.pages.test A 192.0.2.{pool}\n\
             mail.acme.test A 192.0.2.{own}"
        );
        world.estate.set_names(&[], &records);
        world.scan().await;
    };
    scan_at(1, 101).await;
    scan_at(2, 101).await;
    let changes = world.call("compare_versions", json!({})).await;
    assert_eq!(changes["total"], 0, "{changes:#}");
    scan_at(3, 102).await;
    let mut changed = column(&world.call("compare_versions", json!({})).await, "value");
    changed.sort();
    assert_eq!(changed, ["192.0.2.101", "192.0.2.102", "mail.acme.test"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_secret_is_stored_masked_and_stays_open_until_its_script_is_read_without_it() {
    let world = World::new(&[]).await;
    let key = ["AKIA", "Q7ZP3XW5", "LM2NB6RT"].concat();
    let script = |code: &str| {
        world.estate.set_page(
            "acme.test/app.js",
            Some(StubResponse::new(200, "text/javascript", code.to_owned())),
        )
    };
    let open = async || {
        let listed = world.call("list_findings", json!({ "limit": 200 })).await;
        listed["items"]
            .as_array()
            .unwrap()
            .iter()
            .find(|item| item["check"] == "secret_in_script")
            .cloned()
    };
    world.estate.set_page(
        "acme.test/",
        Some(StubResponse::html("<script src=/app.js></script>")),
    );
    script(&format!("const key = '{key}';"));
    let mut scan = world.home.command(&[
        "scan",
        "acme.test",
        "--project",
        "acme",
        "--yes",
        "--fail-on",
        "high",
    ]);
    let scanned = scan.env("VEDETTE_LOG", "trace").output().await.unwrap();
    assert_eq!(scanned.status.code(), Some(4));
    let finding = world
        .call(
            "get_finding",
            json!({ "finding": open().await.unwrap()["id"] }),
        )
        .await;
    for printed in [
        scanned.stdout,
        scanned.stderr,
        finding.to_string().into_bytes(),
    ] {
        assert!(!String::from_utf8_lossy(&printed).contains(&key));
    }
    assert_no_file_holds(world.home.path(), &key);

    script("run()");
    world.set(json!({ "stages_off": ["scripts"] })).await;
    world.scan().await;
    assert_eq!(open().await.unwrap()["seen"], "unconfirmed");
    world.set(json!({ "stages_off": [] })).await;
    world.scan().await;
    assert_eq!(open().await, None);
}
