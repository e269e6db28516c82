//! Settings and presets, which an agent may change within the operator's limits.

use serde_json::{Value, json};
use vedette::checks;
use vedette::settings::{Config, Settings, presets};
use vedette::stages::Context;

use crate::support::{World, column};

async fn effective_settings(world: &World) -> Value {
    world.call("get_settings", json!({})).await["settings"].take()
}

#[test]
fn every_preset_and_stealth_are_valid_and_leave_the_operators_settings_alone() {
    let home = tempfile::tempdir().unwrap();
    let config = Config::in_home(home.path().to_owned()).unwrap();
    let all = presets::built_in()
        .iter()
        .map(|(name, preset)| (name.as_str(), &preset.settings));
    for (name, overrides) in all.chain([("stealth", presets::stealth())]) {
        let settings =
            Settings::layered(&[overrides]).unwrap_or_else(|error| panic!("{name}: {error}"));
        Context::check(&settings, &config).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert!(Settings::split(overrides).0.is_empty(), "{name}");
        assert_eq!(overrides.is_empty(), name == presets::STANDARD);
    }
    let off = presets::stealth()["checks_off"].as_array().unwrap();
    for check in checks::all()
        .iter()
        .filter(|check| check.intrusive || check.id.ends_with("_no_auth"))
    {
        assert!(off.contains(&json!(check.id)), "{}", check.id);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn all_presets_fit_in_one_response() {
    let listed = World::new(&[]).await.call("list_presets", json!({})).await;
    assert_eq!(
        (column(&listed, "name").len(), &listed["total"]),
        (27, &json!(27))
    );
    assert!(listed.to_string().len() < 9000);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_preset_replaces_the_tuning_and_touches_nothing_else() {
    let world = World::new(&[]).await;
    world
        .set(json!({ "max_rate": 7, "header": "X-Scan: acme", "max_per_shape": 9 }))
        .await;
    let hosts = vec!["www.acme.test".parse().unwrap()];
    world
        .service
        .put_session(&world.project, "staff", "Cookie", "sid=walnut-tree", hosts)
        .await
        .unwrap();
    let (project, before) = (
        world.call("get_project", json!({})).await,
        effective_settings(&world).await,
    );

    let dry_run = world
        .call(
            "apply_preset",
            json!({ "preset": "bug-bounty-deep", "dry_run": true }),
        )
        .await;
    assert_eq!(
        dry_run["changes"]["max_per_shape"],
        json!({ "from": 9, "to": 5 })
    );
    assert_eq!(effective_settings(&world).await, before);
    for preset in presets::built_in().keys() {
        world
            .call("apply_preset", json!({ "preset": preset }))
            .await;
        let now = effective_settings(&world).await;
        for name in Settings::OPERATOR_ONLY
            .iter()
            .filter(|name| **name != "max_rate")
        {
            assert_eq!(now[name], before[name], "{preset}: {name}");
        }
        assert!(now["max_rate"].as_u64().unwrap() <= 7, "{preset}");
    }
    world
        .call("apply_preset", json!({ "preset": "standard" }))
        .await;
    let mut expected = before;
    expected["max_per_shape"] = 5.into();
    assert_eq!(effective_settings(&world).await, expected);
    assert!(!project["items"].is_null());
    assert_eq!(
        world.call("get_project", json!({})).await["items"],
        project["items"]
    );
    assert_eq!(
        world.home.cli(&["session", "list", "acme"]).await.trim(),
        "staff"
    );
    assert!(
        world
            .refusal("apply_preset", json!({ "preset": "fastest" }))
            .await
            .contains("list_presets")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_saved_preset_contains_no_operator_settings() {
    let world = World::new(&[]).await;
    world.set(json!({ "max_rate": 7, "max_pages": 3 })).await;
    assert_eq!(
        world.call("save_preset", json!({ "name": "ours" })).await["settings"],
        json!({ "max_pages": 3 })
    );
    assert!(
        column(&world.call("list_presets", json!({})).await, "name").contains(&"ours".to_owned())
    );
    world
        .call(
            "update_settings",
            json!({ "settings": { "max_pages": null, "max_depth": 1 } }),
        )
        .await;
    world
        .call("apply_preset", json!({ "preset": "ours" }))
        .await;
    let now = effective_settings(&world).await;
    assert_eq!(
        [&now["max_pages"], &now["max_depth"], &now["max_rate"]],
        [3, 6, 7]
    );

    let wider = json!({ "name": "wider", "settings": { "reachable_nets": ["10.0.0.0/8"] } });
    assert!(
        world
            .refusal("save_preset", wider)
            .await
            .starts_with("forbidden")
    );
    assert!(
        world
            .refusal("save_preset", json!({ "name": "standard" }))
            .await
            .starts_with("conflict")
    );
    world
        .call("save_preset", json!({ "name": "ours", "delete": true }))
        .await;
    assert_eq!(world.call("list_presets", json!({})).await["total"], 27);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_update_changes_nothing() {
    let world = World::new(&[]).await;
    let before = effective_settings(&world).await;
    for (name, value, code) in [
        ("intrusive_checks", json!(true), "forbidden"),
        ("max_rate", json!(9000), "forbidden"),
        ("max_depth", json!(51), "invalid_arguments"),
        ("checks_off", json!(["no_such_check"]), "invalid_arguments"),
        ("word_list", json!("../words"), "invalid_arguments"),
    ] {
        let refusal = world
            .refusal(
                "update_settings",
                json!({ "settings": { "max_pages": 1, name: value } }),
            )
            .await;
        assert!(
            refusal.starts_with(code) && refusal.contains(name),
            "{refusal}"
        );
    }
    assert_eq!(effective_settings(&world).await, before);
    let shown = world
        .call("get_settings", json!({ "describe": ["max_depth"] }))
        .await;
    assert_eq!(shown["described"]["max_depth"]["maximum"], 50);
}

#[tokio::test(flavor = "multi_thread")]
async fn preflight_shows_stealth_within_the_rate_limit_and_sends_nothing() {
    let world = World::new(&["www"]).await;
    world
        .call(
            "update_settings",
            json!({ "settings": { "stealth": true, "max_depth": 1 } }),
        )
        .await;
    let plan = world.call("preflight", json!({})).await;
    assert_eq!(
        ["max_rate", "max_pages", "max_depth"].map(|name| &plan["settings"][name]),
        [5, 10, 1]
    );
    assert!(
        plan["lowered"]
            .as_array()
            .unwrap()
            .iter()
            .any(|cut| cut["setting"] == "max_pages")
    );
    world.set(json!({ "max_rate": 2 })).await;
    for arguments in [
        json!({}),
        json!({ "preset": "stealth-recon" }),
        json!({ "preset": "internal-network" }),
    ] {
        assert_eq!(
            world.call("preflight", arguments).await["settings"]["max_rate"],
            2
        );
    }
    assert_eq!(
        (
            world.estate.web.connections(),
            world.estate.dns.queried_names().len()
        ),
        (0, 0)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_passive_preset_opens_no_connection_and_removes_nothing() {
    let world = World::new(&["www"]).await;
    world
        .estate
        .set_names(&["www"], "acme.test NS www.acme.test");
    world.estate.expose_git("www.acme.test", true);
    world.scan().await;
    let (connections, lookups) = (
        world.estate.web.connections(),
        world.estate.dns.queried_names().len(),
    );
    let findings = column(&world.call("list_findings", json!({})).await, "check");
    assert!(findings.contains(&"exposed_git".to_owned()));

    let status = world
        .wait(
            &world
                .call("start_recon", json!({ "preset": "full-passive-scan" }))
                .await,
        )
        .await;
    assert_eq!(status["state"], "completed");
    assert_eq!(world.estate.web.connections(), connections);
    assert!(world.estate.dns.queried_names().len() > lookups);
    assert_eq!(
        column(&world.call("list_findings", json!({})).await, "check"),
        findings
    );
    assert_eq!(world.call("compare_versions", json!({})).await["total"], 0);
}
