//! Change detection: no asset is invented, an unchanged estate shows no change, and a real change
//! is reported.

use serde_json::json;
use vedette::loopback::StubResponse;

use crate::support::{World, column};

#[tokio::test(flavor = "multi_thread")]
async fn a_zone_that_answers_every_short_name_gives_only_its_real_hosts() {
    let world = World::new(&[]).await;
    let pairs =
        ('a'..='z').flat_map(|first| ('a'..='z').map(move |second| format!("{first}{second}")));
    let records: String = pairs
        .map(|label| format!("{label}.acme.test A 127.0.0.1\n"))
        .collect();
    world.estate.set_names(&["www", "admin"], &records);
    world.set(json!({ "max_words": 300 })).await;
    world.scan().await;
    assert!(
        world
            .estate
            .dns
            .queried_names()
            .iter()
            .any(|name| name.contains("db.acme.test"))
    );
    assert_eq!(
        world.values("subdomain").await,
        ["admin.acme.test", "www.acme.test"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn names_with_different_servers_on_one_port_show_no_change() {
    let labels = ["www", "api", "dev", "mail", "admin", "test"];
    let world = World::new(&labels).await;
    for (label, server) in labels
        .into_iter()
        .zip(["nginx/1.24.0", "MinIO", "Caddy"].into_iter().cycle())
    {
        let page = StubResponse::html(format!("<title>{label}</title>")).header("server", server);
        world
            .estate
            .set_page(&format!("{label}.acme.test/"), Some(page));
    }
    world.scan().await;
    for _ in 0..4 {
        world.scan().await;
        assert_eq!(
            world.call("compare_versions", json!({})).await["items"],
            json!([])
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_model_number_is_a_change_and_a_request_id_is_only_shown() {
    let world = World::new(&["www", "api", "mail"]).await;
    let titles = [
        ("www", ["FortiGate100F", "FortiGate200F"]),
        ("mail", ["Exchange2016", "Exchange2019"]),
        (
            "api",
            ["Request 9f86d081884c7d65", "Request 60303ae22b998861"],
        ),
    ];
    for day in 0..2 {
        for (label, title) in titles {
            let page = StubResponse::html(format!("<title>{}</title>", title[day]));
            world
                .estate
                .set_page(&format!("{label}.acme.test/"), Some(page));
        }
        world.scan().await;
    }
    let changes = world
        .call("compare_versions", json!({ "type": "url" }))
        .await;
    assert_eq!(
        column(&changes, "host"),
        ["mail.acme.test", "www.acme.test"]
    );
    for (label, [_, latest]) in titles {
        assert_eq!(
            world
                .asset(&world.estate.site(&format!("{label}.acme.test")))
                .await["attributes"]["title"],
            latest
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_site_with_a_new_front_page_is_recognised_by_its_other_files() {
    let world = World::new(&["www", "dev"]).await;
    let listing = "<title>Index of /</title><h1>Index of /</h1><a href='../'>../</a><a \
        href='notes.txt'>notes.txt</a>";
    for host in ["www.acme.test", "dev.acme.test"] {
        world
            .estate
            .set_page(&format!("{host}/"), Some(StubResponse::html(listing)));
        world.estate.set_page(
            &format!("{host}/notes.txt"),
            Some(StubResponse::new(200, "text/plain", "Buy milk.")),
        );
    }
    world.scan().await;
    let listed = async || {
        column(
            &world
                .call("list_findings", json!({ "check": "directory_listing" }))
                .await,
            "host",
        )
    };
    assert_eq!(listed().await, ["dev.acme.test", "www.acme.test"]);

    // `www` gets an index page. `dev` is replaced by a server that has none of its files.
    world.estate.set_page(
        "www.acme.test/",
        Some(StubResponse::html("<title>Welcome</title>")),
    );
    world.estate.set_page(
        "dev.acme.test/",
        Some(StubResponse::html("<title>Back soon</title>")),
    );
    world.estate.set_page("dev.acme.test/notes.txt", None);
    world.scan().await;
    assert_eq!(listed().await, ["dev.acme.test"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_custom_word_list_is_trusted_even_when_every_word_resolves() {
    let labels: Vec<String> = (0..45)
        .map(|number| format!("{}-office", "x".repeat(number + 1)))
        .collect();
    let world = World::new(&labels.iter().map(String::as_str).collect::<Vec<_>>()).await;
    let file = world.home.path().join("offices.txt");
    std::fs::write(&file, labels.join("\n")).unwrap();
    world
        .home
        .cli(&["wordlist", "add", "offices", file.to_str().unwrap()])
        .await;
    world
        .set(json!({ "word_list": "offices", "stages_off": ["ports", "sites"] }))
        .await;
    world.scan().await;
    assert_eq!(world.values("subdomain").await.len(), labels.len());
}
