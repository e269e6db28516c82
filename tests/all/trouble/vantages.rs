//! Only the backend or resolver that showed an asset or a finding can clear it.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;
use vedette::loopback::{DnsServer, StubResponse, WebServer};

use crate::support::{World, column};

/// Serves `server` on the estate's web port of a second loopback address.
async fn second_address(world: &World, server: &WebServer) -> AbortOnDropHandle<()> {
    let (listener, port) = (
        TcpListener::bind(("127.0.0.2", world.estate.web.port))
            .await
            .unwrap(),
        server.port,
    );
    world
        .set(json!({ "reachable_nets": ["127.0.0.0/30"] }))
        .await;
    AbortOnDropHandle::new(tokio::spawn(async move {
        while let Ok((mut outer, _)) = listener.accept().await {
            #[expect(
                clippy::disallowed_methods,
                reason = "it leads to the test's own server"
            )]
            let mut inner = TcpStream::connect((Ipv4Addr::LOCALHOST, port))
                .await
                .unwrap();
            tokio::spawn(
                async move { tokio::io::copy_bidirectional(&mut outer, &mut inner).await },
            );
        }
    }))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_leak_on_one_of_two_backends_is_fixed_only_by_that_backend() {
    let world = World::new(&[]).await;
    let [is_down, is_fixed] = [(); 2].map(|()| Arc::new(AtomicBool::new(false)));
    let switches = [is_down.clone(), is_fixed.clone()];
    let backend = WebServer::start(None, move |request| {
        let [is_down, is_fixed] = switches
            .each_ref()
            .map(|switch| switch.load(Ordering::Relaxed));
        match request.path.as_str() {
            _ if is_down => StubResponse::new(503, "text/html", "<title>Draining</title>"),
            "/" => StubResponse::html(format!("<title>{}</title>", request.host)),
            "/.git/HEAD" if !is_fixed => {
                StubResponse::new(200, "text/plain", "ref: refs/heads/main\n")
            }
            "/.git/config" if !is_fixed => {
                StubResponse::new(200, "text/plain", "[core]\n\trepositoryformatversion = 0\n")
            }
            _ => StubResponse::not_found(),
        }
    });
    let backend = backend.await.unwrap();
    let _forwarding = second_address(&world, &backend).await;
    world
        .estate
        .set_names(&["www"], "www.acme.test A 127.0.0.2");
    world.scan().await;
    let finding = world.git_finding("www.acme.test").await;
    let verdict = async || {
        world.partial_scan(json!({ "findings": [finding] })).await["retests"][0]["verdict"].take()
    };
    assert_eq!(verdict().await, "still_there");

    is_down.store(true, Ordering::Relaxed);
    assert_eq!(verdict().await, "could_not_tell");
    world.scan().await;
    assert_eq!(world.finding(&finding).await["status"], "new");

    is_down.store(false, Ordering::Relaxed);
    is_fixed.store(true, Ordering::Relaxed);
    assert_eq!(verdict().await, "fixed");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_finding_is_fixed_when_its_name_moves_to_a_clean_address() {
    let world = World::new(&["www"]).await;
    let clean = WebServer::start(None, |request| match request.path.as_str() {
        "/" => StubResponse::html("<title>The new site</title>"),
        _ => StubResponse::not_found(),
    });
    let clean = clean.await.unwrap();
    let _forwarding = second_address(&world, &clean).await;
    world.estate.expose_git("www.acme.test", true);
    world.scan().await;
    let finding = world.git_finding("www.acme.test").await;
    world.estate.set_names(&[], "www.acme.test A 127.0.0.2");
    world.scan().await;
    assert_eq!(world.finding(&finding).await["status"], "fixed");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fallback_resolver_cannot_remove_a_name_that_only_the_first_one_knew() {
    let world = World::new(&["www", "api", "mail", "dev"]).await;
    let public_names = ["", "www.", "api.", "mail."]
        .map(|label| format!("{label}acme.test A 127.0.0.1\n"))
        .concat();
    let public = DnsServer::start(&public_names).await.unwrap();
    world
        .set(json!({ "resolvers": [world.estate.dns.address, public.address] }))
        .await;
    world
        .home
        .cli(&["scope", "add", "acme", "dev.acme.test"])
        .await;
    world.estate.expose_git("dev.acme.test", true);
    world.scan().await;
    let finding = world.git_finding("dev.acme.test").await;

    world
        .estate
        .set_names(&["www", "api", "mail"], "dev.acme.test SERVFAIL");
    world.scan().await;
    assert_eq!(world.asset("dev.acme.test").await["status"], "unconfirmed");
    assert_eq!(world.finding(&finding).await["status"], "new");

    world.estate.set_names(&["www", "api", "mail"], "");
    world.scan().await;
    assert_eq!(world.finding(&finding).await["status"], "fixed");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_name_behind_a_wildcard_outlives_an_outage_and_a_narrower_scan() {
    let world = World::new(&["www", "dev"]).await;
    world.estate.set_page(
        "dev.acme.test/",
        Some(StubResponse::html(
            "<title>Builds</title>Nightly builds of all products",
        )),
    );
    world.estate.expose_git("dev.acme.test", true);
    world.scan().await;
    let finding = world.git_finding("dev.acme.test").await;
    world.estate.set_names(&["www"], "*.acme.test A 127.0.0.1");
    world.scan().await;
    assert_eq!(world.asset("dev.acme.test").await["status"], "confirmed");

    world.estate.set_page(
        "dev.acme.test/",
        Some(StubResponse::new(
            503,
            "text/html",
            "<title>No endpoints</title>",
        )),
    );
    world.estate.expose_git("dev.acme.test", false);
    for settings in [json!({}), json!({ "stages_off": ["sites"] })] {
        world.set(settings).await;
        world.scan().await;
        let removed = world
            .call("compare_versions", json!({ "change": "removed" }))
            .await;
        assert_eq!(column(&removed, "value"), [""; 0]);
        assert_eq!(world.finding(&finding).await["status"], "new");
    }
}
