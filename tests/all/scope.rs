//! Scope approval: an agent requests an entry, the operator decides, and nothing is contacted
//! before that.

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::process::Command;
use vedette::loopback::StubResponse;

use crate::support::{Mcp, World, assert_starts_with, column, eventually};

async fn state_of(world: &World, entry: &str) -> Value {
    let project = world.call("get_project", json!({})).await;
    let item = project["items"]
        .as_array()
        .unwrap()
        .iter()
        .find(|item| item["entry"] == entry);
    item.map(|item| item["state"].clone()).unwrap_or_default()
}

async fn is_in_scope(world: &World, project: &str, target: &str) -> bool {
    world
        .call(
            "preflight",
            json!({ "project": project, "targets": [target] }),
        )
        .await["targets"][0]["in_scope"]
        == true
}

#[tokio::test(flavor = "multi_thread")]
async fn an_entry_has_a_seed_and_is_scanned_only_while_it_is_approved() {
    let world = World::new(&[]).await;
    world.estate.set_names(&[], "shop.test A 127.0.0.1");
    assert_eq!(
        world
            .call(
                "update_scope",
                json!({ "add": ["shop.test", "rival.test"] })
            )
            .await["pending"],
        2
    );
    assert_eq!(world.values("domain").await, ["acme.test"]);
    world.scan().await;
    assert!(
        !world
            .estate
            .dns
            .queried_names()
            .contains(&"shop.test".to_owned())
    );

    world
        .home
        .cli(&["scope", "approve", "acme", "shop.test", "rival.test"])
        .await;
    assert_eq!(
        world.values("domain").await,
        ["acme.test", "rival.test", "shop.test"]
    );
    assert_eq!(
        world.asset("shop.test").await["attributes"],
        json!({ "seed": true })
    );
    world
        .home
        .cli(&["scope", "reject", "acme", "rival.test"])
        .await;
    assert_eq!(world.values("domain").await, ["acme.test", "shop.test"]);
    world.scan().await;
    assert!(world.estate.requests("shop.test") > 0);
    assert!(
        !world
            .estate
            .dns
            .queried_names()
            .contains(&"rival.test".to_owned())
    );

    world
        .call("update_scope", json!({ "remove": ["rival.test"] }))
        .await;
    assert_eq!(
        world
            .call("update_scope", json!({ "add": ["rival.test"] }))
            .await["pending"],
        0
    );
    assert_eq!(state_of(&world, "rival.test").await, "rejected");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_entry_withdrawn_during_a_run_is_no_seed_of_its_version() {
    let (world, provider) = World::with_blocked_source(&[]).await;
    world.home.cli(&["scope", "add", "acme", "typo.test"]).await;
    let run = world.start_blocked_run().await;
    world
        .call("update_scope", json!({ "remove": ["typo.test"] }))
        .await;
    provider.release(&[]);
    world.wait(&run).await;
    let seeds = world
        .call(
            "list_assets",
            json!({ "where": [{ "field": "seed", "op": "exists" }] }),
        )
        .await;
    assert_eq!(column(&seeds, "value"), ["acme.test"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_agent_narrows_at_once_and_cannot_widen_lift_or_raise() {
    let world = World::new(&[]).await;
    let narrowed = world
        .call(
            "update_scope",
            json!({ "exclude": ["pay.acme.test"], "max_rate": 50 }),
        )
        .await;
    assert_eq!(
        (&narrowed["pending"], &narrowed["max_rate"]),
        (&json!(0), &json!(50))
    );
    let wider =
        json!({ "add": ["pay.acme.test", "shop.test"], "lift": ["pay.acme.test"], "max_rate": 51 });
    let requested = world.call("update_scope", wider).await;
    assert_eq!(
        (&requested["pending"], &requested["max_rate"]),
        (&json!(4), &json!(50))
    );
    for target in ["pay.acme.test", "eu.pay.acme.test", "shop.test"] {
        assert!(!is_in_scope(&world, "acme", target).await, "{target}");
    }
    assert_starts_with(
        world
            .refusal("update_scope", json!({ "remove": ["eu.pay.acme.test"] }))
            .await,
        "not_found",
    );
    for setting in vedette::settings::Settings::OPERATOR_ONLY {
        assert_starts_with(
            world
                .refusal("update_settings", json!({ "settings": { *setting: null } }))
                .await,
            "forbidden",
        );
        let preset = json!({ "name": "sly", "settings": { *setting: null } });
        assert_starts_with(world.refusal("save_preset", preset).await, "forbidden");
    }
    world
        .call("update_settings", json!({ "settings": { "pace": 5000 } }))
        .await;
    assert_eq!(
        world.call("preflight", json!({})).await["settings"]["max_rate"],
        50
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_approve_command_runs_verbatim_in_a_shell() {
    let world = World::new(&[]).await;
    let project = json!({ "name": "Acme EU", "exclude": ["pay.shop.test"], "max_rate": 5 });
    world.call("create_project", project).await;
    let add = [
        "*.shop.test",
        "https://docs.test/a'b$HOME/",
        "org:Acme & Sons",
        "2001:db8::/120",
    ];
    let wider =
        json!({ "project": "Acme EU", "add": add, "lift": ["pay.shop.test"], "max_rate": 9 });
    let requested = world.call("update_scope", wider).await;
    assert_eq!(requested["pending"], 6);

    let vedette = world.home.command(&[]);
    let environment = vedette
        .as_std()
        .get_envs()
        .filter_map(|(name, value)| Some((name, value?)));
    let mut shell = Command::new("/bin/sh");
    shell.env_clear().envs(environment).env(
        "PATH",
        Path::new(vedette.as_std().get_program()).parent().unwrap(),
    );
    let output = shell
        .args(["-c", requested["approve_command"].as_str().unwrap()])
        .output()
        .await
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );

    let now = world
        .call("update_scope", json!({ "project": "Acme EU" }))
        .await;
    assert_eq!(
        (&now["pending"], &now["approved"], &now["max_rate"]),
        (&json!(0), &json!(4), &json!(9))
    );
    assert!(is_in_scope(&world, "Acme EU", "pay.shop.test").await);
}

#[tokio::test(flavor = "multi_thread")]
async fn pasted_entries_are_normalised_and_protected_domains_are_refused() {
    let world = World::new(&[]).await;
    let pasted = [
        "HTTPS://Shop.test/",
        " Shop.test. ",
        "bücher.example",
        "# ours\n\nblog.test # the old one\r\nshop.test\n",
    ];
    let requested = world.call("update_scope", json!({ "add": pasted })).await;
    assert_eq!(requested["pending"], 4);
    for entry in ["shop.test", "xn--bcher-kva.example", "blog.test"] {
        assert_eq!(state_of(&world, entry).await, "pending", "{entry}");
    }

    for (entry, code) in [
        ("*.army.mil", "guardrail"),
        ("https://WWW.Example.GOV/", "guardrail"),
        ("ox.ac.uk", "guardrail"),
    ] {
        assert_starts_with(
            world
                .refusal("update_scope", json!({ "add": ["new.test", entry] }))
                .await,
            code,
        );
        assert_eq!(
            world
                .home
                .try_cli(&["scope", "add", "acme", entry])
                .await
                .status
                .code(),
            Some(3)
        );
    }
    assert!(
        world
            .refusal("update_scope", json!({ "add": ["*.co.uk"] }))
            .await
            .contains("co.uk")
    );
    assert_eq!(state_of(&world, "new.test").await, Value::Null);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_limits_of_the_organisation_bind_a_new_project() {
    let world = World::new(&["www", "api"]).await;
    world.home.cli(&["org", "exclude", "api.acme.test"]).await;
    world.home.cli(&["org", "max-rate", "900"]).await;
    let created = world
        .call(
            "create_project",
            json!({ "name": "fresh", "max_rate": 5000 }),
        )
        .await;
    assert_eq!(created["max_rate"], 900);
    world
        .home
        .cli(&["scope", "add", "fresh", "*.acme.test", "api.acme.test"])
        .await;
    assert_starts_with(
        world
            .refusal(
                "update_scope",
                json!({ "project": "fresh", "lift": ["api.acme.test"] }),
            )
            .await,
        "not_found",
    );

    let which = json!({ "project": "fresh" });
    world.call("start_recon", which.clone()).await;
    eventually("it ended", async || {
        world.call("get_recon_status", which.clone()).await["state"] == "completed"
    })
    .await;
    assert!(world.estate.requests("www.acme.test") > 0);
    assert_eq!(world.estate.requests("api.acme.test"), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_proof_approves_its_own_domain_and_only_where_the_operator_allows() {
    let world = World::new(&[]).await;
    world
        .call(
            "update_scope",
            json!({ "add": ["*.shop.test", "notshop.test", "192.0.2.1"] }),
        )
        .await;
    let verify = async || {
        world
            .call("verify_scope", json!({ "domain": "shop.test" }))
            .await
    };
    let requested = verify().await;
    let record = json!([{
        "domain": "shop.test",
        "record_name": "_vedette-verify.shop.test",
        "proof": "missing"
    }]);
    assert_eq!(requested["domains"], record);

    world.estate.set_names(
        &[],
        &format!(
            "_vedette-verify.shop.test TXT {}",
            requested["record_value"].as_str().unwrap()
        ),
    );
    let proven = verify().await;
    assert_eq!(
        (&proven["domains"][0]["proof"], &proven["approved"]),
        (&json!("found"), &json!(0))
    );

    world.set(json!({ "proof_approves": true })).await;
    assert_eq!(world.call("verify_scope", json!({})).await["approved"], 1);
    for (entry, state) in [
        ("*.shop.test", "approved"),
        ("notshop.test", "pending"),
        ("192.0.2.1", "pending"),
    ] {
        assert_eq!(state_of(&world, entry).await, state);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_required_proof_is_looked_up_before_every_run_and_fails_closed() {
    let (world, _provider) = World::with_blocked_source(&[]).await;
    world.set(json!({ "require_proof": true })).await;
    let value = world.call("verify_scope", json!({})).await["record_value"]
        .as_str()
        .unwrap()
        .to_owned();
    for (record, why) in [
        ("TXT vedette-verify=another", "is missing"),
        ("SERVFAIL", "failed"),
    ] {
        world
            .estate
            .set_names(&[], &format!("_vedette-verify.acme.test {record}"));
        for (tool, arguments) in [
            ("start_recon", json!({})),
            ("start_partial_recon", json!({ "stage": "sites" })),
        ] {
            let refusal = world.refusal(tool, arguments).await;
            assert!(
                refusal.starts_with("out_of_scope") && refusal.contains(why),
                "{refusal}"
            );
        }
    }
    assert_eq!(world.estate.web.connections(), 0);

    world
        .estate
        .set_names(&[], &format!("_vedette-verify.acme.test TXT {value}"));
    let run = world.start_blocked_run().await;
    world.call("pause_recon", json!({})).await;
    world.wait_for_status(&run, "state", "paused").await;
    world.estate.set_names(&[], "");
    world.call("resume_recon", json!({})).await;
    let ended = world.wait(&run).await;
    assert_eq!(
        (&ended["state"], &ended["cause"]),
        (&json!("failed"), &json!("refused"))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_exclusion_cuts_short_a_crawl_that_is_under_way() {
    let world = World::new(&["www"]).await;
    let links: String = ('a'..='z')
        .map(|page| format!("<a href='/page-{page}'>more</a>"))
        .collect();
    world
        .estate
        .set_page("www.acme.test/", Some(StubResponse::html(links)));
    world
        .set(json!({ "max_rate": 10, "stages_off": ["guess"] }))
        .await;
    world
        .home
        .cli(&["scope", "add", "acme", "www.acme.test"])
        .await;
    let run = world.call("start_recon", json!({})).await;
    eventually("the crawl began", async || {
        world.estate.requests("www.acme.test") > 1
    })
    .await;

    world
        .call("update_scope", json!({ "exclude": ["www.acme.test"] }))
        .await;
    let before = world.estate.requests("www.acme.test");
    world.set(json!({ "max_rate": null })).await;
    assert_eq!(world.wait(&run).await["state"], "completed");
    // Requests that had already passed the gate may still arrive.
    let after = world.estate.requests("www.acme.test");
    assert!(
        after <= before + 2 && after < 26,
        "{before} and then {after}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lower_rate_limit_applies_to_a_run_in_progress() {
    let (world, provider) = World::with_blocked_source(&["late-1"]).await;
    world.start_blocked_run().await;
    let (lowered, before) = (Instant::now(), world.estate.web.requests().len());
    world.call("update_scope", json!({ "max_rate": 5 })).await;
    provider.release(&["late-1"]);
    eventually("the late site was asked", async || {
        world.estate.web.requests().len() >= before + 10
    })
    .await;
    // A slow machine only takes longer, so this lower bound cannot flake.
    assert!(lowered.elapsed() >= Duration::from_millis(9 * 200));
}

#[tokio::test(flavor = "multi_thread")]
async fn elicitation_approves_only_on_an_explicit_yes() {
    let world = World::new(&[]).await;
    let mut client = Mcp::spawn(world.home.command(&["mcp"]), json!({ "elicitation": {} })).await;
    for (entry, reply, state) in [
        (
            "yes.test",
            json!({ "action": "accept", "content": { "approve": true } }),
            "approved",
        ),
        (
            "no.test",
            json!({ "action": "accept", "content": { "approve": false } }),
            "rejected",
        ),
        ("later.test", json!({ "action": "decline" }), "pending"),
        (
            "gone.test",
            json!({ "action": "cancel", "content": { "approve": true } }),
            "pending",
        ),
        (
            "vague.test",
            json!({ "action": "accept", "content": { "approve": "true" } }),
            "pending",
        ),
        (
            "last.test",
            json!({ "action": "accept", "content": { "approve": true } }),
            "approved",
        ),
    ] {
        let params =
            json!({ "name": "update_scope", "arguments": { "project": "acme", "add": [entry] } });
        client
            .send(
                json!({ "jsonrpc": "2.0", "id": entry, "method": "tools/call", "params": params }),
            )
            .await;
        let elicitation = client.receive().await;
        assert_eq!(elicitation["method"], "elicitation/create");
        assert!(
            elicitation["params"]["message"]
                .as_str()
                .unwrap()
                .contains(entry)
        );
        client
            .send(json!({ "jsonrpc": "2.0", "id": elicitation["id"], "result": reply }))
            .await;
        assert_eq!(client.receive().await["result"]["isError"], false);
        assert_eq!(state_of(&world, entry).await, state, "{entry}");
    }
    assert_eq!(
        state_of(&world, "later.test").await,
        "pending",
        "a yes covers only what was shown"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn without_elicitation_the_result_gives_the_approve_command() {
    for (toml, flags) in [
        ("", &["mcp", "--no-elicitation"][..]),
        ("[server]\nelicitation = false", &["mcp"]),
    ] {
        let world = World::with_config(toml, &[]).await;
        let mut client = Mcp::spawn(world.home.command(flags), json!({ "elicitation": {} })).await;
        let params = json!({
            "name": "update_scope",
            "arguments": { "project": "acme", "add": ["shop.test"] }
        });
        client
            .send(json!({ "jsonrpc": "2.0", "id": 9, "method": "tools/call", "params": params }))
            .await;
        let response = client.receive().await;
        let command = response["result"]["structuredContent"]["approve_command"]
            .as_str()
            .unwrap();
        assert!(
            command.starts_with("VEDETTE_HOME=")
                && command.ends_with(" vedette scope approve acme shop.test")
        );
    }
}
