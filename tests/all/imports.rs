//! Importing other tools' results and scope files.

use serde_json::{Value, json};
use sqlx::Connection;
use vedette::model::Permission;
use vedette::service::Caller;

use crate::support::{World, assert_same, assert_starts_with, column, contents};

async fn import(world: &World, content: impl ToString) -> Value {
    world
        .call("import_results", json!({ "content": content.to_string() }))
        .await
}

fn nuclei_result(url: &str) -> Value {
    json!({
        "template-id": "old-panel",
        "info": { "name": "Panel", "severity": "high" },
        "matched-at": format!("{url}/panel?token=walnut"),
        "extracted-results": ["walnut"],
        "request": "Cookie: walnut",
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn imported_assets_are_unconfirmed_until_scanned_and_grant_no_scope() {
    let world = World::new(&["ledger-7f3"]).await;
    world
        .call(
            "update_scope",
            json!({ "exclude": ["pay.acme.test", "192.0.2.99"] }),
        )
        .await;
    let names = ["ledger-7f3", "gone-9c1", "pay"].map(
        |label| json!({ "host": format!("{label}.acme.test"), "a": ["192.0.2.7", "192.0.2.99"] }),
    );
    let out_of_scope = [
        json!({ "host": "other.test" }),
        json!({ "ip": "192.0.2.8", "port": world.estate.web.port }),
    ];
    let imported = import(&world, json!([names.as_slice(), &out_of_scope].concat())).await;
    assert_eq!(imported["added"], json!({ "ip": 1, "subdomain": 2 }));
    assert_eq!(imported["out_of_scope"], 3, "{imported:#}");
    assert_eq!(imported["out_of_scope_examples"][0], "pay.acme.test");
    let asset = world.asset("ledger-7f3.acme.test").await;
    assert_eq!(
        json!([asset["status"], asset["attributes"], asset["sources"]]),
        json!(["unconfirmed", { "second_hand": true }, ["dnsx"]])
    );
    assert_eq!(import(&world, json!(names)).await["added"], json!({}));
    assert_eq!(world.estate.traffic(), 0);

    world.scan().await;
    assert_eq!(world.values("subdomain").await, ["ledger-7f3.acme.test"]);
    let asset = world.asset("ledger-7f3.acme.test").await;
    assert_eq!(
        json!([asset["status"], asset["attributes"]["second_hand"]]),
        json!(["confirmed", null])
    );
    let site = world.estate.site("ledger-7f3.acme.test");
    let before = world.asset(&site).await;
    import(
        &world,
        json!({ "url": site, "title": "Last year's", "status_code": 500 }),
    )
    .await;
    let after = world.asset(&site).await;
    assert_eq!(
        (&after["attributes"], &after["status"]),
        (&before["attributes"], &before["status"])
    );

    world.estate.set_names(&[], "");
    world.scan().await;
    import(&world, json!({ "url": site, "title": "Last year's" })).await;
    assert_eq!(
        world.asset(&site).await["attributes"],
        json!({ "second_hand": true, "title": "Last year's" })
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_imported_finding_stores_no_secret_and_stays_open_while_unreachable() {
    let world = World::new(&[]).await;
    world.estate.set_names(&[], "dark.acme.test SERVFAIL");
    let result = nuclei_result(&world.estate.site("dark.acme.test"));
    assert_eq!(import(&world, result).await["added"]["finding"], 1);
    world.scan().await;
    let listed = world
        .call("list_findings", json!({ "check": "nuclei" }))
        .await;
    let finding = world.finding(&listed["items"][0]["id"]).await;
    assert_eq!(
        json!([finding["status"], finding["severity"], finding["seen"]]),
        json!(["new", "high", "unconfirmed"])
    );
    assert_eq!(
        finding["history"].as_array().unwrap().last().unwrap()["detail"]["by"],
        "import",
        "{finding:#}"
    );
    let (export, audit) = (
        world.home.cli(&["export", "acme"]).await,
        world.home.cli(&["audit", "--json"]).await,
    );
    assert!(
        export.contains("old-panel") && !export.contains("walnut") && !audit.contains("walnut")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_import_or_a_dry_run_stores_nothing() {
    let world = World::new(&[]).await;
    world.scan().await;
    let before = contents(world.service.store(), world.project.id()).await;
    let many: String = (0..2500)
        .map(|n| format!("{{\"host\": \"h{n}.acme.test\"}}\n"))
        .collect();
    let refusal = world
        .refusal(
            "import_results",
            json!({ "content": format!("{many}{{\"host\": ") }),
        )
        .await;
    assert_starts_with(refusal, "invalid_arguments: line 2501: ");
    let dry_run = world
        .call(
            "import_results",
            json!({ "content": many, "dry_run": true }),
        )
        .await;
    assert_eq!(
        json!([dry_run["added"], dry_run["saved"]]),
        json!([{ "subdomain": 2500 }, false])
    );
    assert_starts_with(
        world
            .refusal("import_results", json!({ "content": "/etc/hosts" }))
            .await,
        "invalid_arguments: line 1: ",
    );
    assert_same(
        &contents(world.service.store(), world.project.id()).await,
        &before,
    );
    assert_eq!(
        world.home.sql("SELECT count(*) FROM draft_assets").await,
        Some(0)
    );
    assert_eq!(
        world.call("graph_summary", json!({})).await["state"],
        "stable"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_import_command_reads_an_amass_database() {
    let world = World::new(&[]).await;
    let path = world.home.path().join("amass.sqlite");
    let mut database =
        sqlx::SqliteConnection::connect(&format!("sqlite://{}?mode=rwc", path.display()))
            .await
            .unwrap();
    let rows = r#"CREATE TABLE assets (id INTEGER PRIMARY KEY, type TEXT, content TEXT);
        INSERT INTO assets (type, content) VALUES ('FQDN', '{"name":"a.acme.test"}'), ('FQDN', '{"name":"ns.other.test"}'), ('ASN', '{}')"#;
    sqlx::raw_sql(rows).execute(&mut database).await.unwrap();
    database.close().await.unwrap();
    let printed = world
        .home
        .cli(&["import", "acme", path.to_str().unwrap()])
        .await;
    assert!(
        printed.contains("Added: 1 subdomain.") && printed.contains("ns.other.test"),
        "{printed}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_scope_file_is_approved_only_by_the_operator_and_loses_no_exclusion() {
    let world = World::new(&[]).await;
    let csv = "identifier,asset_type,eligible_for_submission\n*.shop.test,WILDCARD,true\n\
        pay.shop.test,URL,false\n";
    let state = async |entry: &str| {
        let project = world.call("get_project", json!({ "limit": 200 })).await;
        let items = project["items"].as_array().unwrap();
        let matching: Vec<_> = items.iter().filter(|item| item["entry"] == entry).collect();
        column(&json!({ "items": matching }), "state")
    };
    let importer = Caller::stdio([Permission::Import].into(), false);
    assert_starts_with(
        world
            .call_as(&importer, "import_results", json!({ "content": csv }))
            .await
            .unwrap_err()
            .to_string(),
        "forbidden",
    );
    let path = world.home.path().join("scope.csv");
    let command = ["scope", "import", "acme", path.to_str().unwrap()];
    std::fs::write(&path, format!("{csv}The old shop,OTHER,false")).unwrap();
    let refused = world.home.try_cli(&command).await;
    assert!(
        refused.status.code() == Some(2)
            && String::from_utf8_lossy(&refused.stderr).contains("line 4: `The old shop`")
    );
    assert!(state("*.shop.test").await.is_empty());

    import(&world, csv).await;
    assert_eq!(
        [state("*.shop.test").await, state("pay.shop.test").await],
        [["pending"], ["approved"]]
    );
    assert_eq!(
        world
            .home
            .cli(&[command.as_slice(), &["--accept-unread"]].concat())
            .await,
        "add *.shop.test\nexclude pay.shop.test\n"
    );
    assert_eq!(state("*.shop.test").await, ["approved"]);
}
