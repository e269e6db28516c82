//! An asset is removed, and a finding is fixed, only on evidence. A missing response is not
//! evidence.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use vedette::loopback::{self, DnsServer, StubResponse, WebServer};
use vedette::scope::list;

use crate::support::{World, column};

/// Returns a world in which `www` and `dev` were scanned once, and the finding on `dev`.
async fn scanned() -> (World, Value) {
    let world = World::new(&["www", "dev"]).await;
    world.estate.set_page(
        "dev.acme.test/",
        Some(StubResponse::html("<a href='/about?lang=en'>About</a>")),
    );
    world.estate.set_page(
        "dev.acme.test/about",
        Some(StubResponse::html("<title>About</title>")),
    );
    world.estate.expose_git("dev.acme.test", true);
    world.scan().await;
    let finding = world.git_finding("dev.acme.test").await;
    (world, finding)
}

async fn assert_carried_forward(world: &World, finding: &Value) {
    assert_eq!(
        world
            .call("compare_versions", json!({ "change": "removed" }))
            .await["items"],
        json!([])
    );
    let finding = world.finding(finding).await;
    assert_eq!(
        (&finding["status"], &finding["seen"]),
        (&json!("new"), &json!("unconfirmed"))
    );
}

fn has_held_removals(status: &Value) -> bool {
    status["coverage"]["gaps"]
        .as_array()
        .unwrap()
        .iter()
        .any(|gap| gap["kind"] == "removals_held")
}

#[tokio::test(flavor = "multi_thread")]
async fn a_name_that_no_longer_exists_is_removed_with_its_assets() {
    let (world, finding) = scanned().await;
    world.estate.set_names(&["www"], "");
    world.scan().await;
    assert_eq!(
        world
            .call("list_assets", json!({ "host": "dev.acme.test" }))
            .await["items"],
        json!([])
    );
    assert_eq!(world.finding(&finding).await["status"], "fixed");
    let changes = world.call("compare_versions", json!({})).await;
    assert!(
        column(&changes, "change")
            .iter()
            .all(|change| change == "removed"),
        "{changes:#}"
    );
    assert!(
        column(&changes, "host")
            .iter()
            .all(|host| host == "dev.acme.test"),
        "{changes:#}"
    );
    assert!(
        world
            .home
            .cli(&["diff", "acme", "--type", "subdomain"])
            .await
            .starts_with("removed")
    );
    assert_eq!(
        world
            .call(
                "get_asset",
                json!({ "asset": "dev.acme.test", "version": 1 })
            )
            .await["status"],
        "confirmed"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_name_whose_lookups_fail_goes_stale_and_is_never_deleted() {
    let (world, finding) = scanned().await;
    world.estate.set_names(&["www"], "dev.acme.test SERVFAIL");
    world.scan().await;
    assert_carried_forward(&world, &finding).await;
    for status in ["unconfirmed", "stale", "stale"] {
        world.scan().await;
        assert_eq!(world.asset("dev.acme.test").await["status"], status);
    }
    assert_eq!(world.git_finding("dev.acme.test").await, finding);

    world.estate.set_names(&["www", "dev"], "");
    world.scan().await;
    assert_eq!(world.call("graph_summary", json!({})).await["stale"], 0);
    assert_eq!(
        world.call("compare_versions", json!({ "from": 1 })).await["items"],
        json!([])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failing_server_fixes_nothing_and_a_closed_port_does() {
    let world = World::new(&[]).await;
    let failing = Arc::new(AtomicBool::new(false));
    let is_failing = failing.clone();
    let second = WebServer::start(None, move |request| match request.path.as_str() {
        _ if is_failing.load(Ordering::Relaxed) => {
            StubResponse::new(502, "text/html", "<title>Bad Gateway</title>")
        }
        "/" => StubResponse::html("<title>Tools</title>"),
        "/.git/HEAD" => StubResponse::new(200, "text/plain", "ref: refs/heads/main\n"),
        "/.git/config" => {
            StubResponse::new(200, "text/plain", "[core]\n\trepositoryformatversion = 0\n")
        }
        _ => StubResponse::not_found(),
    });
    let second = second.await.unwrap();
    let ports = [world.estate.web.port, second.port];
    let (old, new) = (
        list::parse_all(&world.estate.other_port_exclusions()).unwrap(),
        list::parse_all(&loopback::exclude_other_ports(&ports)).unwrap(),
    );
    world
        .service
        .change_org_exclusions(&new, &old)
        .await
        .unwrap();
    world
        .set(json!({ "ports": format!("{},{}", ports[0], ports[1]) }))
        .await;
    world.scan().await;
    let finding = world.git_finding("acme.test").await;

    failing.store(true, Ordering::Relaxed);
    world.scan().await;
    let carried = world.finding(&finding).await;
    assert_eq!(
        (&carried["status"], &carried["seen"]),
        (&json!("new"), &json!("unconfirmed"))
    );

    // The port stays bound, so that no other program gets it, but nothing listens on it.
    drop(second);
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.set_reuseaddr(true).unwrap();
    crate::support::eventually("the port is free", async || {
        closed.bind(([127, 0, 0, 1], ports[1]).into()).is_ok()
    })
    .await;
    world.scan().await;
    assert_eq!(
        world.values("service").await,
        [format!("127.0.0.1:{}/tcp", ports[0])]
    );
    assert_eq!(world.values("url").await, [world.estate.site("acme.test")]);
    assert_eq!(world.finding(&finding).await["status"], "fixed");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_narrower_preset_removes_nothing_that_it_did_not_look_at() {
    let (world, finding) = scanned().await;
    world.estate.expose_git("dev.acme.test", false);
    let narrower = [
        json!({ "stages_off": ["guess", "ports", "sites", "crawl", "checks"] }),
        json!({ "checks_off": ["exposed_git"], "max_pages": 0, "max_words": 0 }),
    ];
    for settings in narrower {
        world
            .call(
                "save_preset",
                json!({ "name": "narrow", "settings": settings }),
            )
            .await;
        let run = world
            .call("start_recon", json!({ "preset": "narrow" }))
            .await;
        assert_eq!(world.wait(&run).await["state"], "completed");
        assert_carried_forward(&world, &finding).await;
    }
    world.scan().await;
    assert_eq!(world.finding(&finding).await["status"], "fixed");
}

#[tokio::test(flavor = "multi_thread")]
async fn excluding_an_asset_does_not_remove_it() {
    let (world, finding) = scanned().await;
    world
        .call("update_scope", json!({ "exclude": ["/.git", "/about"] }))
        .await;
    world.scan().await;
    assert_carried_forward(&world, &finding).await;
    world
        .call("update_scope", json!({ "exclude": ["dev.acme.test"] }))
        .await;
    world.scan().await;
    assert_carried_forward(&world, &finding).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn changing_resolvers_does_not_remove_names_that_they_do_not_know() {
    let (world, finding) = scanned().await;
    let other_resolver = DnsServer::start("acme.test A 127.0.0.1\nwww.acme.test A 127.0.0.1")
        .await
        .unwrap();
    world
        .set(json!({ "resolvers": [other_resolver.address] }))
        .await;
    assert!(has_held_removals(&world.scan().await));
    assert_carried_forward(&world, &finding).await;
    world.partial_scan(json!({ "findings": [finding] })).await;
    assert_carried_forward(&world, &finding).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_mass_removal_is_held_however_often_it_repeats() {
    let world = World::new(&["www", "dev", "api", "mail", "admin"]).await;
    world.estate.expose_git("dev.acme.test", true);
    world.scan().await;
    let (names, finding) = (
        world.values("subdomain").await,
        world.git_finding("dev.acme.test").await,
    );
    world.estate.set_names(&[], "");
    assert!(has_held_removals(&world.scan().await));
    assert_carried_forward(&world, &finding).await;
    for _ in 0..4 {
        assert!(has_held_removals(&world.scan().await));
    }
    assert_eq!(
        column(
            &world
                .call(
                    "list_assets",
                    json!({ "type": "subdomain", "status": "stale" })
                )
                .await,
            "value"
        ),
        names
    );
    assert_eq!(world.finding(&finding).await["status"], "new");

    // The held removals do not block fixes on hosts that are still reachable.
    world.estate.expose_git("acme.test", true);
    world.scan().await;
    let reachable_finding = world.git_finding("acme.test").await;
    world.estate.expose_git("acme.test", false);
    world.scan().await;
    assert_eq!(world.finding(&reachable_finding).await["status"], "fixed");
    assert_eq!(
        (
            world.values("subdomain").await,
            world.git_finding("dev.acme.test").await
        ),
        (names, finding)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_annotated_asset_goes_stale_and_keeps_its_notes() {
    let (world, finding) = scanned().await;
    world
        .call(
            "update_assets",
            json!({ "assets": ["dev.acme.test"], "note": "Ask Dana" }),
        )
        .await;
    world.estate.set_names(&["www"], "");
    world.scan().await;
    let asset = world.asset("dev.acme.test").await;
    assert_eq!(
        (&asset["status"], &asset["note"]),
        (&json!("stale"), &json!("Ask Dana"))
    );
    assert_eq!(
        column(
            &world
                .call("compare_versions", json!({ "type": "subdomain" }))
                .await,
            "change"
        ),
        ["removed"]
    );
    assert_eq!(world.finding(&finding).await["status"], "fixed");

    world.estate.set_names(&["www", "dev"], "");
    world.scan().await;
    assert_eq!(
        world.call("compare_versions", json!({ "from": 1 })).await["items"],
        json!([])
    );
}
