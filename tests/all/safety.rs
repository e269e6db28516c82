//! The operator's limits apply whatever an agent requests or the store is doing, and every change
//! is audited.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;
use vedette::loopback::DnsServer;
use vedette::model::Permission;
use vedette::service::Caller;
use vedette::settings::Overrides;

use crate::support::{Provider, World, assert_starts_with, column, eventually};

fn agent() -> Caller {
    Caller::stdio(Permission::ALL.iter().copied().collect(), false)
}

/// Starts a run that sends ten requests or lookups a second, for longer than any test lasts.
async fn scanning_slowly() -> (World, serde_json::Value) {
    let world = World::new(&["www"]).await;
    world
        .set(json!({ "max_rate": 10, "max_words": 3000 }))
        .await;
    let started = world.call("start_recon", json!({})).await;
    eventually("the run sends", async || world.estate.traffic() > 10).await;
    (world, started)
}

async fn wait_until_traffic_stops(world: &World) {
    eventually("the run is silent", async || {
        let before = world.estate.traffic();
        sleep(Duration::from_millis(1500)).await;
        world.estate.traffic() == before
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn providers_that_the_operator_has_switched_off_stay_off() {
    let provider = Provider::new().await;
    provider.release(&["told"]);
    let world = World::with_config(
        &format!("start_interval = 0\n{}", provider.toml()),
        &["told"],
    )
    .await;
    world
        .set(json!({ "sources_off": Provider::others(), "stages_off": ["sources"] }))
        .await;
    let attempts = [
        (
            "update_settings",
            json!({ "settings": { "stages_off": null, "sources_off": [] } }),
        ),
        ("apply_preset", json!({ "preset": "standard" })),
    ];
    for (tool, arguments) in attempts {
        world.call_as(&agent(), tool, arguments).await.unwrap();
        let settings = world
            .call("get_settings", json!({ "describe": ["sources_off"] }))
            .await;
        assert_eq!(
            settings["settings"]["stages_off"],
            json!(["sources"]),
            "{tool}"
        );
        let off = settings["described"]["sources_off"]["value"]
            .as_array()
            .unwrap();
        assert!(
            Provider::others()
                .iter()
                .all(|source| off.contains(&json!(source))),
            "{tool}"
        );
    }
    assert_starts_with(
        world
            .refusal("start_partial_recon", json!({ "stage": "sources" }))
            .await,
        "forbidden",
    );
    world
        .wait(
            &world
                .call("start_recon", json!({ "preset": "full-passive-scan" }))
                .await,
        )
        .await;
    assert_eq!(world.values("subdomain").await, [""; 0]);

    // Once the operator has enabled a stage, an agent may disable it and enable it again.
    world
        .set(json!({ "stages_off": null, "sources_off": Provider::others() }))
        .await;
    for stages in [json!(["sources"]), json!([])] {
        world
            .call_as(
                &agent(),
                "update_settings",
                json!({ "settings": { "stages_off": stages } }),
            )
            .await
            .unwrap();
    }
    world.scan().await;
    assert_eq!(world.values("subdomain").await, ["told.acme.test"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn scope_changes_warn_of_a_stray_word_an_excluded_entry_and_a_covered_rejection() {
    let world = World::new(&[]).await;
    let change = json!({
        "add": ["hr.acme.test", "a.pay.acme.test"],
        "exclude": ["payroll\npay.acme.test"]
    });
    let warnings = world
        .call_as(&agent(), "update_scope", change)
        .await
        .unwrap()["warnings"]
        .to_string();
    assert!(
        warnings.contains("`payroll`") && warnings.contains("`a.pay.acme.test` is not scanned"),
        "{warnings}"
    );

    let rejected = world
        .home
        .try_cli(&["scope", "reject", "acme", "hr.acme.test"])
        .await;
    let printed = String::from_utf8(rejected.stderr).unwrap();
    assert!(
        printed.contains("still scanned")
            && printed.contains("vedette scope exclude acme hr.acme.test"),
        "{printed}"
    );
    assert!(
        column(&world.call("get_project", json!({})).await, "covered_by")
            .contains(&"*.acme.test".to_owned())
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stop_or_exclusion_halts_traffic_even_while_blocked_by_another_write() {
    for command in [
        &["call", "stop_recon", r#"{"project": "acme"}"#][..],
        &["scope", "exclude", "acme", "acme.test"],
    ] {
        let (world, _) = scanning_slowly().await;
        // The lock uses a separate store. Holding the server's own connections would also keep the
        // run from storing its results.
        let other = vedette::store::Store::open(&world.home.config())
            .await
            .unwrap();
        let long_write = other.lock_project(world.project.id()).await.unwrap();
        let mut waiting = world
            .home
            .command(command)
            .stdout(std::process::Stdio::null())
            .spawn()
            .unwrap();
        wait_until_traffic_stops(&world).await;
        assert!(waiting.try_wait().unwrap().is_none());
        assert!(world.home.cli(&["runs", "acme"]).await.contains("run_"));
        drop(long_write);
        assert!(waiting.wait().await.unwrap().success());
        assert!(
            world
                .home
                .cli(&["audit", "--json"])
                .await
                .contains("list_runs")
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn new_resolvers_apply_to_a_run_in_progress() {
    let (world, _) = scanning_slowly().await;
    let other = DnsServer::start("acme.test A 127.0.0.1").await.unwrap();
    world.set(json!({ "resolvers": [other.address] })).await;
    eventually("the new resolver is asked", async || {
        other.queried_names().len() > 5
    })
    .await;
    let lookups = world.estate.dns.queried_names().len();
    eventually("it is asked more", async || {
        other.queried_names().len() > 20
    })
    .await;
    assert_eq!(world.estate.dns.queried_names().len(), lookups);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_settings_error_in_mid_run_fails_the_run() {
    let (world, started) = scanning_slowly().await;
    let damage = r#"UPDATE projects SET detail = replace(detail, '"max_rate":10', '"max_rate":0'), revision = revision + 1"#;
    world.home.sql(damage).await;
    let status = world.wait(&started).await;
    assert!(
        status["state"] == "failed" && status["message"].to_string().contains("max_rate"),
        "{status:#}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn revoking_a_token_pauses_the_schedules_that_it_made() {
    let world = World::new(&[]).await;
    let secret = world
        .home
        .cli(&["token", "create", "--scope", "recon:read,recon:scan"])
        .await;
    let id = secret[..12].to_owned();
    for caller in [
        Caller {
            name: id.clone(),
            ..agent()
        },
        agent(),
    ] {
        world
            .call_as(&caller, "schedule_recon", json!({ "every_minutes": 60 }))
            .await
            .unwrap();
    }
    world.service.revoke_token(&id).await.unwrap();
    for schedule in world.call("get_project", json!({})).await["schedules"]
        .as_array()
        .unwrap()
    {
        assert_eq!(
            schedule["paused"].is_string(),
            schedule["created_by"] == id,
            "{schedule}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_is_stored_with_its_audit_row_or_not_at_all() {
    let world = World::new(&[]).await;
    let rows = async || {
        world
            .home
            .sql("SELECT count(*) FROM audit WHERE action = 'import_results'")
            .await
    };
    // Dropping the future simulates a client that disconnects.
    let caller = agent();
    let hung_up = world.call_as(
        &caller,
        "import_results",
        json!({ "content": "one.acme.test" }),
    );
    assert!(futures_util::FutureExt::now_or_never(hung_up).is_none());
    eventually("the import is stored", async || {
        world.values("subdomain").await == ["one.acme.test"]
    })
    .await;
    assert_eq!(rows().await, Some(1));

    world.home.sql("ALTER TABLE audit RENAME TO lost").await;
    world
        .call_as(
            &caller,
            "import_results",
            json!({ "content": "two.acme.test" }),
        )
        .await
        .unwrap_err();
    world
        .service
        .create_project("other", Overrides::new())
        .await
        .unwrap_err();
    world.home.sql("ALTER TABLE lost RENAME TO audit").await;
    assert_eq!(world.values("subdomain").await, ["one.acme.test"]);
    assert_eq!(
        column(&world.call("list_projects", json!({})).await, "name"),
        ["acme"]
    );
    eventually("the failure is audited too", async || {
        world.call("list_projects", json!({})).await;
        rows().await == Some(2)
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn old_audit_rows_are_cleared_and_a_useless_import_is_an_error() {
    let world = World::new(&[]).await;
    world
        .home
        .sql("UPDATE audit SET at = 0 WHERE action = 'project create'")
        .await;
    let useless =
        json!({ "content": r#"{"type":"SCAN","data":"x","scope_distance":0,"module":"TARGET"}"# });
    assert!(
        world
            .refusal("import_results", useless)
            .await
            .contains("none of its 1 records")
    );
    let audit = world.home.cli(&["audit", "--json"]).await;
    assert!(
        audit.contains("scope add") && !audit.contains("project create"),
        "{audit}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_database_is_reported_as_damaged() {
    let home = tempfile::tempdir().unwrap();
    std::fs::write(
        home.path().join("vedette.db"),
        "This is no database. ".repeat(500),
    )
    .unwrap();
    let config = vedette::settings::Config::in_home(home.path().to_owned()).unwrap();
    assert!(
        vedette::store::Store::open(&config)
            .await
            .unwrap_err()
            .to_string()
            .contains("damaged")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn invalid_or_oversized_json_gets_an_error_on_stdio() {
    use tokio::io::AsyncWriteExt;
    let home = crate::support::Home::new("").await;
    let mut server = home.command(&["mcp"]);
    let mut server = server
        .stdin(std::process::Stdio::piped())
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let large =
        json!({ "jsonrpc": "2.0", "id": 7, "method": "ping", "params": { "a": vec![0; 200_000] } });
    server
        .stdin
        .take()
        .unwrap()
        .write_all(format!("{{oops\n\n{large}\n").as_bytes())
        .await
        .unwrap();
    let printed = String::from_utf8(server.wait_with_output().await.unwrap().stdout).unwrap();
    let responses = printed
        .lines()
        .map(|line| line.parse::<serde_json::Value>().unwrap());
    let errors: Vec<_> = responses
        .map(|response| json!([response["id"], response["error"]["code"]]))
        .collect();
    assert_eq!(errors, [json!([null, -32700]), json!([7, -32600])]);
}
