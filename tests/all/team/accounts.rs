//! Users, sign-ins, tokens and the audit log.

use serde_json::{Value, json};
use vedette::loopback::{StubResponse, WebServer};
use vedette::model::Role;

use super::server::{PASSWORD, Server};
use crate::support::column;

#[tokio::test(flavor = "multi_thread")]
async fn a_team_goes_from_a_first_admin_to_a_triaged_finding_over_rest() {
    let server = Server::new("", &["www"]).await;
    server.world.estate.expose_git("www.acme.test", true);
    let password = server
        .world
        .home
        .cli(&["user", "create", "Ada", "--admin"])
        .await;
    let signed_in = server.try_sign_in(" ADA", password.trim()).await.ok();
    assert_eq!(signed_in["expires_in"], 900);
    let ada = server.client(signed_in["access_token"].as_str().unwrap());
    ada.rest(
        "create_user",
        json!({ "user": "hana", "password": PASSWORD }),
    )
    .await
    .ok();
    assert_eq!(server.try_sign_in("hana", PASSWORD).await.status, 403);
    ada.rest("set_member", json!({ "user": "hana", "role": "hacker" }))
        .await
        .ok();

    let (hana, shop) = (server.sign_in("hana").await, json!({ "project": "shop" }));
    hana.rest(
        "create_project",
        json!({ "name": "shop", "scope": ["www.acme.test"] }),
    )
    .await
    .ok();
    assert_eq!(
        hana.rest("start_recon", shop.clone()).await.outcome().0,
        "out_of_scope"
    );
    ada.rest(
        "decide_scope",
        json!({ "project": "shop", "entries": ["www.acme.test"], "state": "approved" }),
    )
    .await
    .ok();
    ada.rest(
        "update_rules",
        json!({ "project": "shop", "settings": { "max_rate": 900 } }),
    )
    .await
    .ok();
    assert_eq!(
        ada.rest("update_limits", json!({ "max_rate": 800 }))
            .await
            .ok()["max_rate"],
        800
    );
    let project = hana.rest("get_project", shop.clone()).await.ok();
    assert_eq!(
        (
            &project["items"][0]["decided_by"],
            &project["rules"]["max_rate"]
        ),
        (&json!("user:ada"), &json!(800))
    );
    let run = json!({
        "project": "shop",
        "run": hana.rest("start_recon", shop).await.ok()["run"],
        "wait_seconds": 50
    });
    while hana.rest("get_recon_status", run.clone()).await.ok()["ended_at"].is_null() {}
    let scans = hana.get("/api/v1/organizations/default/scans").await.ok();
    assert_eq!(
        (column(&scans, "project"), column(&scans, "state")),
        (vec!["shop".into()], vec!["completed".into()])
    );
    let found = hana
        .get("/api/v1/organizations/default/projects/shop/findings?check=exposed_git")
        .await
        .ok();
    let verdict = json!({
        "project": "shop",
        "findings": column(&found, "id"),
        "status": "confirmed",
        "reason": "real"
    });
    assert_eq!(
        hana.rest("update_findings", verdict).await.ok()["updated"],
        1
    );

    let log = ada.rest("list_audit", json!({ "limit": 200 })).await.ok();
    let has = |row: [&str; 4]| {
        let is_match = |item: &Value| {
            ["actor", "action", "project", "outcome"].map(|key| item[key].as_str().unwrap_or(""))
                == row
        };
        assert!(
            log["items"].as_array().unwrap().iter().any(is_match),
            "{row:?} in {log:#}"
        );
    };
    has(["operator", "user create", "", "ok"]);
    has(["user:ada", "scope approved", "shop", "ok"]);
    has(["user:hana", "sign_in", "", "ok"]);
    has(["user:hana", "start_recon", "shop", "out_of_scope"]);
    has(["user:hana", "list_findings", "shop", "ok"]);
    let stored = server
        .world
        .service
        .store()
        .begin_read()
        .await
        .unwrap()
        .user_named("hana")
        .await
        .unwrap()
        .unwrap();
    assert!(
        stored
            .password_hash
            .unwrap()
            .starts_with("$argon2id$v=19$m=19456,t=2,p=1$")
    );
    assert!(!log.to_string().contains(PASSWORD));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_password_and_an_unknown_user_look_alike_and_guessing_is_slowed() {
    let server = Server::new("", &[]).await;
    server.user("ada", "default", Role::Admin).await;
    let (wrong, unknown) = (
        server.try_sign_in("ada", "wrong").await,
        server.try_sign_in("eve", "wrong").await,
    );
    assert_eq!((wrong.status, &wrong.text), (401, &unknown.text));
    for name in ["ada", "eve"] {
        let tries =
            futures_util::future::join_all((0..12).map(|_| server.try_sign_in(name, "wrong")))
                .await;
        let slowed = tries
            .iter()
            .find(|response| response.status == 429)
            .expect(name);
        assert!(slowed.header("retry-after").parse::<u32>().unwrap() > 0);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_password_change_invalidates_the_old_password_and_its_sign_ins() {
    let server = Server::new("", &[]).await;
    let (hana, new) = (
        server.user("hana", "default", Role::Hacker).await,
        "två nya lösenord 🔑",
    );
    let change = |current| json!({ "current_password": current, "password": new });
    assert_eq!(
        hana.rest("change_password", change("wrong")).await.status,
        400
    );
    hana.rest("change_password", change(PASSWORD)).await.ok();
    assert_eq!(hana.get("/api/v1/me").await.status, 401);
    assert_eq!(server.try_sign_in("hana", PASSWORD).await.status, 401);
    server.try_sign_in("hana", new).await.ok();
    let log = server.world.home.cli(&["audit"]).await;
    assert!(
        log.contains("change_password") && !log.contains(PASSWORD) && !log.contains("lösenord"),
        "{log}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_user_makes_tokens_within_their_role_and_sees_only_their_own() {
    let server = Server::new("", &[]).await;
    let (hana, hugo) = (
        server.user("hana", "default", Role::Hacker).await,
        server.user("hugo", "default", Role::Hacker).await,
    );
    for beyond in [
        json!({ "scopes": ["recon:overwrite"] }),
        json!({ "scopes": ["recon:read"], "admin": true }),
    ] {
        assert_eq!(hana.rest("create_token", beyond).await.status, 403);
    }
    let created = hana
        .rest(
            "create_token",
            json!({ "scopes": ["recon:read", "recon:scan"] }),
        )
        .await
        .ok();
    let (token, id) = (
        server.client(created["secret"].as_str().unwrap()),
        json!({ "token": created["id"] }),
    );
    let listed = hana.rest("list_tokens", json!({})).await;
    assert!(column(&listed.ok(), "user") == ["hana"] && !listed.text.contains(&token.secret));
    assert_eq!(hugo.rest("list_tokens", json!({})).await.ok()["total"], 0);
    assert_eq!(hugo.rest("revoke_token", id.clone()).await.status, 404);

    server
        .world
        .home
        .cli(&["org", "remove-member", "hana"])
        .await;
    assert_eq!(token.get("/api/v1/me").await.status, 401);
    server
        .world
        .home
        .cli(&["org", "add-member", "hana", "--role", "client"])
        .await;
    assert_eq!(
        token.get("/api/v1/me").await.ok()["scopes"],
        json!(["recon:read"])
    );
    hana.rest("revoke_token", id).await.ok();
    assert_eq!(token.get("/api/v1/me").await.status, 401);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_update_check_is_off_until_an_address_is_set_and_only_reports() {
    assert!(
        Server::new("", &[])
            .await
            .world
            .home
            .cli(&["check-update"])
            .await
            .contains("is off")
    );
    let release =
        json!({ "tag_name": "v99.1.0", "html_url": "https://releases.test/99.1.0" }).to_string();
    let web = WebServer::start(None, move |_| {
        StubResponse::new(200, "application/json", release.clone())
    })
    .await
    .unwrap();
    let server = Server::new(
        &format!("release_url = 'http://127.0.0.1:{}/latest'", web.port),
        &[],
    )
    .await;
    assert!(web.requests().is_empty());
    let check = server
        .token(None, |_| ())
        .await
        .get("/api/v1/updates")
        .await
        .ok();
    assert_eq!(
        (&check["latest"], &check["update_available"]),
        (&json!("99.1.0"), &json!(true))
    );
    assert_eq!(web.requests().len(), 1);
}
