//! API tokens: scopes, project limits, expiry, revocation and rate limits.

use serde_json::json;
use vedette::model::Permission;
use vedette::service::{Caller, Code, tools};

use crate::support::{World, column, eventually};

async fn token(world: &World, flags: &[&str]) -> String {
    world
        .home
        .cli(&[&["token", "create"], flags].concat())
        .await
        .trim()
        .to_owned()
}

async fn bearer(world: &World, token: &str) -> Option<Caller> {
    world.service.authenticate(token).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reader_can_change_nothing_and_is_told_the_scope_that_it_lacks() {
    let world = World::new(&[]).await;
    let reader = bearer(&world, &token(&world, &["--scope", "recon:read"]).await)
        .await
        .unwrap();
    world
        .call_as(&reader, "graph_summary", json!({}))
        .await
        .unwrap();
    for tool in tools::all()
        .iter()
        .filter(|tool| tool.permission != Permission::Read)
    {
        let refusal = world
            .call_as(&reader, tool.name, json!({}))
            .await
            .unwrap_err();
        assert!(
            refusal.code == Code::Forbidden
                && refusal.message.contains(&tool.permission.to_string()),
            "{refusal}"
        );
    }
    assert!(world.home.cli(&["audit"]).await.contains("forbidden"));
    assert_eq!(world.estate.traffic(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_for_one_project_cannot_see_other_projects() {
    let world = World::new(&[]).await;
    world.estate.expose_git("acme.test", true);
    let (run, finding) = (
        world.scan().await["run"].take(),
        world.git_finding("acme.test").await,
    );
    world.call("create_project", json!({ "name": "own" })).await;
    let flags = [
        "--scope",
        "recon:read,recon:scan,triage:write,project:create",
        "--project",
        "own",
    ];
    let caller = bearer(&world, &token(&world, &flags).await).await.unwrap();

    assert_eq!(
        column(
            &world
                .call_as(&caller, "list_projects", json!({}))
                .await
                .unwrap(),
            "name"
        ),
        ["own"]
    );
    for (tool, arguments) in [
        ("graph_summary", json!({ "project": "acme" })),
        ("start_recon", json!({ "project": world.project.id })),
        ("list_assets", json!({ "project": "own", "run": run })),
        ("stop_recon", json!({ "project": "own", "run": run })),
        (
            "get_asset",
            json!({ "project": "own", "asset": "acme.test" }),
        ),
        (
            "get_finding",
            json!({ "project": "own", "finding": finding }),
        ),
        (
            "update_findings",
            json!({ "project": "own", "findings": [finding], "mute": true, "reason": "noise" }),
        ),
    ] {
        assert_eq!(
            world
                .call_as(&caller, tool, arguments)
                .await
                .unwrap_err()
                .code,
            Code::NotFound,
            "{tool}"
        );
    }
    let created = world
        .call_as(&caller, "create_project", json!({ "name": "more" }))
        .await;
    assert_eq!(created.unwrap_err().code, Code::Forbidden);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_is_stored_as_a_digest_and_ends_when_revoked_or_expired() {
    let world = World::new(&[]).await;
    let (permanent, short_lived) = (
        token(&world, &["--scope", "recon:read"]).await,
        token(&world, &["--scope", "recon:read", "--expires", "1s"]).await,
    );
    let holding = format!(
        "SELECT count(*) FROM tokens WHERE digest || detail LIKE '%{}%'",
        &permanent[12..]
    );
    assert_eq!(world.home.sql(&holding).await, Some(0));
    assert!(
        bearer(&world, &permanent[..permanent.len() - 1])
            .await
            .is_none()
    );
    eventually("it expired", async || {
        bearer(&world, &short_lived).await.is_none()
    })
    .await;

    assert!(bearer(&world, &permanent).await.is_some());
    world.home.cli(&["token", "revoke", &permanent]).await;
    assert!(bearer(&world, &permanent).await.is_none());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rate_limited_token_does_not_affect_others() {
    let world = World::with_config("[server]\ncalls_per_minute = 4", &[]).await;
    let flooding = bearer(&world, &token(&world, &["--scope", "recon:read"]).await)
        .await
        .unwrap();
    let quiet = bearer(&world, &token(&world, &["--scope", "recon:read"]).await)
        .await
        .unwrap();
    let mut refusals = Vec::new();
    for _ in 0..20 {
        refusals.extend(world.call_as(&flooding, "list_runs", json!({})).await.err());
    }
    assert!((10..=18).contains(&refusals.len()));
    assert!(refusals.iter().all(|refusal| refusal.code == Code::RateLimited && refusal.message.contains("seconds")));
    world.call_as(&quiet, "list_runs", json!({})).await.unwrap();
}
