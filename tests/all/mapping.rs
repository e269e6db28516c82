//! Asset discovery from end to end: word lists, links, wildcards and resumed runs.

use serde_json::json;
use vedette::loopback::StubResponse;

use crate::support::{Mcp, World, column, eventually};

#[tokio::test(flavor = "multi_thread")]
async fn a_scan_finds_names_by_word_list_and_links_and_records_the_evidence() {
    let world = World::new(&["www", "ledger-7f3"]).await;
    let link = format!(
        "<a href='{}/'>Ledger</a><a href='https://partner.test/'>Partner</a>",
        world.estate.site("ledger-7f3.acme.test")
    );
    world
        .estate
        .set_page("www.acme.test/", Some(StubResponse::html(link)));
    world.estate.expose_git("ledger-7f3.acme.test", true);
    world.scan().await;

    assert_eq!(
        world.values("subdomain").await,
        ["ledger-7f3.acme.test", "www.acme.test"]
    );
    assert_eq!(world.values("external_domain").await, ["partner.test"]);
    assert!(
        !world
            .estate
            .dns
            .queried_names()
            .contains(&"partner.test".to_owned())
    );
    let asset = world
        .call("get_asset", json!({ "asset": " LEDGER-7f3.acme.test. " }))
        .await;
    let chain = asset["evidence"].as_array().unwrap();
    assert_eq!(
        (&chain[0]["found_by"], &chain.last().unwrap()["found_by"]),
        (&json!("scope"), &json!("page"))
    );
    assert_eq!(asset["findings"][0]["check"], "exposed_git");
    assert!(
        world
            .refusal("get_asset", json!({ "asset": "nowhere.acme.test" }))
            .await
            .starts_with("not_found: ")
    );
    let summary = world.call("graph_summary", json!({})).await;
    assert_eq!(
        (
            &summary["state"],
            &summary["version"],
            &summary["counts"]["url"]
        ),
        (&json!("stable"), &json!(1), &json!(3))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wildcard_hides_no_real_host_and_invents_none() {
    let world = World::new(&[]).await;
    world.estate.set_names(
        &["www"],
        "*.dev.acme.test A 10.9.9.9\nadmin.dev.acme.test A 127.0.0.1",
    );
    world.scan().await;
    assert_eq!(
        world.values("subdomain").await,
        ["admin.dev.acme.test", "dev.acme.test", "www.acme.test"]
    );
    assert_eq!(
        world
            .call("get_asset", json!({ "asset": "dev.acme.test" }))
            .await["attributes"]["wildcard"],
        true
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_is_resumed_by_the_next_server_after_its_client_exits() {
    let world = World::new(&["www", "api"]).await;
    world.set(json!({ "max_rate": 40 })).await;
    let mut first = Mcp::start(&world.home, &[]).await;
    let started = first.call("start_recon", json!({})).await;
    eventually("a site was asked", async || {
        !world.estate.web.requests().is_empty()
    })
    .await;
    drop(first.child.stdin.take());
    assert!(first.child.wait().await.unwrap().success());
    assert_eq!(
        world.call("graph_summary", json!({})).await["state"],
        "unknown"
    );

    world
        .home
        .cli(&["project", "set", "acme", "max_rate="])
        .await;
    let mut second = Mcp::start(&world.home, &[]).await;
    assert_eq!(world.wait(&started).await["state"], "completed");
    assert_eq!(
        column(
            &second
                .call("list_assets", json!({ "type": "subdomain" }))
                .await,
            "value"
        ),
        ["api.acme.test", "www.acme.test"]
    );
}
