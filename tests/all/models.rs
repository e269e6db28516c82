//! The language model hooks, with a mock model.

use serde_json::{Value, json};
use vedette::loopback::{StubResponse, WebServer};

use crate::support::{World, assert_starts_with};

/// Returns a world and its mock model, which recognises each prompt by a field that only that
/// prompt has.
async fn world() -> (World, WebServer) {
    let model = WebServer::start(None, |received| {
        let request: Value = serde_json::from_slice(&received.body).unwrap();
        let facts: Value = request["messages"][0]["content"]
            .as_str()
            .unwrap()
            .parse()
            .unwrap();
        let has = |name: &str| facts.get(name).is_some();
        let answer = match () {
            () if has("description") => json!({ "max_pages": 7 }),
            () if has("document") => {
                json!({
                    "include": ["shop.test", "bank.test"],
                    "exclude": ["/admin"],
                    "max_rate": 5,
                    "other_rules": []
                })
            }
            () if has("signature") => json!({ "format": "none", "reachable": true }),
            () if has("header_names") => json!(90),
            () if has("among") => json!([facts["among"].as_array().unwrap().len() - 1]),
            () if has("body") => json!("parked"),
            () => json!([".sql"]),
        };
        StubResponse::html(
            json!({ "content": [{ "type": "tool_use", "input": { "answer": answer } }] })
                .to_string(),
        )
    });
    let model = model.await.unwrap();
    (
        World::with_config(
            &format!(
                "start_interval = 0\n[model]\nurl = 'http://127.0.0.1:{}'",
                model.port
            ),
            &[],
        )
        .await,
        model,
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn hooks_run_only_when_enabled_and_a_doubted_finding_stays_open() {
    let (world, model) = world().await;
    let front = StubResponse::html("<a href=/first>1</a><a href=/docs/last>2</a>")
        .header("set-cookie", "cart=rO0ABXNyABFqYXZhLnV0aWwuSGFzaE1hcA");
    world.estate.set_page("acme.test/", Some(front));
    for page in ["first", "docs/last", "admin.sql", "docs/admin"] {
        world.estate.set_page(
            &format!("acme.test/{page}"),
            Some(StubResponse::html(format!("<title>{page}</title>"))),
        );
    }
    let site = world.estate.site("acme.test");
    assert_starts_with(
        world
            .refusal(
                "update_settings",
                json!({ "settings": { "use_model": true } }),
            )
            .await,
        "forbidden",
    );
    world
        .set(json!({ "max_pages": 1, "max_path_words": 1, "stages_off": ["crawl"] }))
        .await;
    world.scan().await;
    assert!(model.requests().is_empty());
    assert_eq!(world.asset(&site).await["attributes"]["page_type"], "app");

    world
        .set(json!({ "use_model": true, "stages_off": [] }))
        .await;
    world.scan().await;
    let attributes = world.asset(&site).await["attributes"].take();
    assert_eq!(
        json!([attributes["page_type"], attributes["waf_suspected"]]),
        json!(["parked", true])
    );
    assert_eq!(
        world.values("path").await,
        ["/", "/admin.sql", "/docs/admin", "/docs/last"].map(|path| format!("{site}{path}"))
    );
    let finding = world
        .call("list_findings", json!({ "check": "serialized_object" }))
        .await["items"][0]
        .take();
    assert_eq!(
        json!([finding["doubted"], finding["status"]]),
        json!([true, "new"])
    );
    let log = std::fs::read_to_string(world.home.path().join("decisions.jsonl")).unwrap();
    assert_eq!(log.lines().count(), model.requests().len());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_model_drafts_a_preset_and_a_scope_that_waits_for_approval() {
    let (world, _model) = world().await;
    let described = json!({ "name": "light", "description": "A light crawl" });
    assert!(
        world
            .refusal("save_preset", described.clone())
            .await
            .contains("use_model")
    );
    world.set(json!({ "use_model": true })).await;
    assert_eq!(
        world.call("save_preset", described).await["settings"],
        json!({ "max_pages": 7 })
    );

    let path = world.home.path().join("terms.txt");
    std::fs::write(
        &path,
        "Test shop.test, at 5 requests a second, and keep out of /admin.",
    )
    .unwrap();
    let printed = world
        .home
        .cli(&["scope", "import", "acme", path.to_str().unwrap(), "--draft"])
        .await;
    assert_eq!(printed, "add shop.test\nexclude /admin\nmax_rate 5\n");
    let project = world.call("get_project", json!({})).await;
    assert_eq!(
        json!([project["items"][0]["entry"], project["items"][0]["state"]]),
        json!(["shop.test", "pending"])
    );
}
