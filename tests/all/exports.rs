//! Exports in other programs' formats, and the round trip of a full project export.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use vedette::loopback::StubResponse;
use vedette::model::NewFile;
use vedette::service::Caller;
use vedette::store::Run;

use crate::support::{World, assert_same, assert_starts_with, column, contents};

/// Returns a world with two versions, and findings that are fixed, triaged and muted.
async fn world() -> World {
    let world = World::new(&["www", "api", "dev"]).await;
    world.estate.set_page(
        "www.acme.test/",
        Some(StubResponse::html(
            "<title>=HYPERLINK(\"x\"),&lt;b&gt;é</title>",
        )),
    );
    ["www", "api", "dev"]
        .iter()
        .for_each(|label| world.estate.expose_git(&format!("{label}.acme.test"), true));
    world.set(json!({ "max_rate": 5000, "max_depth": 3 })).await;
    world.scan().await;
    world.estate.expose_git("dev.acme.test", false);
    world.scan().await;
    let (www, api) = (
        world.git_finding("www.acme.test").await,
        world.git_finding("api.acme.test").await,
    );
    world
        .call(
            "update_findings",
            json!({ "findings": [www], "status": "false_positive", "reason": "known" }),
        )
        .await;
    world
        .call(
            "update_findings",
            json!({ "findings": [api], "mute": true, "reason": "noise" }),
        )
        .await;
    world
        .call(
            "update_assets",
            json!({ "assets": ["www.acme.test"], "note": "@front", "criticality": "high" }),
        )
        .await;
    world
}

async fn export(world: &World, mut arguments: Value) -> String {
    let mut text = String::new();
    loop {
        let mut chunk = world.call("export_project", arguments.clone()).await;
        assert!(chunk.to_string().len() < 10_000);
        text += chunk["content"].as_str().unwrap();
        arguments["cursor"] = chunk["next_cursor"].take();
        if arguments["cursor"].is_null() {
            return text;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_format_escapes_its_text_and_omits_muted_findings() {
    let world = world().await;
    assert_eq!(
        export(&world, json!({ "format": "list" })).await,
        "acme.test\napi.acme.test\ndev.acme.test\nwww.acme.test\n"
    );

    let table = export(&world, json!({ "format": "csv" })).await;
    let rows: Vec<_> = csv::Reader::from_reader(table.as_bytes())
        .into_records()
        .map(Result::unwrap)
        .collect();
    let cells: BTreeSet<&str> = rows.iter().flatten().collect();
    assert!(
        cells.contains("'=HYPERLINK(\"x\"),<b>é") && cells.contains("'@front"),
        "{cells:?}"
    );
    assert_eq!(
        rows.len() as u64,
        world.call("list_assets", json!({})).await["total"]
    );
    assert_eq!(
        world.home.cli(&["export", "acme", "--format", "CSV"]).await,
        table
    );

    let lines = export(&world, json!({ "format": "jsonl", "type": "finding" })).await;
    let git: Vec<Value> = lines
        .lines()
        .map(|line| line.parse().unwrap())
        .filter(|item: &Value| item["check"] == "exposed_git")
        .collect();
    assert_eq!(column(&json!({ "items": git }), "host"), ["www.acme.test"]);

    let sarif: Value = export(&world, json!({ "format": "sarif" }))
        .await
        .parse()
        .unwrap();
    let (results, rules) = (
        sarif["runs"][0]["results"].as_array().unwrap(),
        &sarif["runs"][0]["tool"]["driver"]["rules"],
    );
    assert_eq!(
        (&sarif["version"], results.len()),
        (&json!("2.1.0"), lines.lines().count())
    );
    for result in results {
        let rule = rules
            .as_array()
            .unwrap()
            .iter()
            .find(|rule| rule["id"] == result["ruleId"])
            .unwrap();
        let severity: vedette::model::Severity = result["properties"]["severity"]
            .as_str()
            .unwrap()
            .parse()
            .unwrap();
        assert_eq!(
            rule["properties"]["security-severity"],
            severity.base_score().to_string()
        );
        let uri = result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
            .as_str()
            .unwrap();
        assert!(!uri.contains(':') && !uri.starts_with('/'), "{uri}");
    }
    assert_eq!(
        results
            .iter()
            .filter(|result| result["suppressions"] != json!([]))
            .count(),
        1
    );

    let graph = export(&world, json!({ "format": "graphml" })).await;
    let (mut reader, mut nodes, mut ends) = (
        quick_xml::Reader::from_str(&graph),
        BTreeSet::new(),
        BTreeSet::new(),
    );
    while let event = reader.read_event().unwrap()
        && event != quick_xml::events::Event::Eof
    {
        let quick_xml::events::Event::Start(tag) = event else {
            continue;
        };
        let field =
            |name: &str| format!("{:?}", tag.try_get_attribute(name).unwrap().unwrap().value);
        match tag.local_name().as_ref() {
            "node" => assert!(nodes.insert(field("id"))),
            "edge" => ends.extend([field("source"), field("target")]),
            other => assert!(["graphml", "graph", "data"].contains(&other)),
        }
    }
    assert!(nodes.len() == rows.len() + results.len() && ends.is_subset(&nodes) && ends.len() > 10);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_project_export_reimports_with_history_and_grants_no_scope_over_mcp() {
    let world = world().await;
    let raw = NewFile {
        file_type: "raw".into(),
        name: "scan.xml".into(),
        source: "nmap".into(),
        asset: None,
        has_findings: true,
    };
    assert!(
        world
            .service
            .orchestrator
            .artifact_sink(&Run::new(&world.project, "test"))
            .keep(raw, b"<nmaprun/>".to_vec())
            .await
    );
    let path = world.home.path().join("acme.vedette");
    world
        .home
        .cli(&["export", "acme", path.to_str().unwrap()])
        .await;
    world.home.cli(&["project", "create", "copy"]).await;
    world
        .home
        .cli(&["import", "copy", path.to_str().unwrap()])
        .await;

    let copy = world
        .service
        .find_project(&Caller::operator(), "copy")
        .await
        .unwrap();
    let store = world.service.store();
    assert_same(
        &contents(store, copy.id()).await,
        &contents(store, world.project.id()).await,
    );
    let reads = [
        ("list_assets", json!({ "limit": 200 })),
        (
            "list_findings",
            json!({ "include_muted": true, "status": ["fixed", "false_positive"] }),
        ),
        ("list_findings", json!({ "check": "exposed_git" })),
        ("compare_versions", json!({})),
    ];
    for (tool, mut arguments) in reads {
        let own = world.call(tool, arguments.clone()).await;
        arguments["project"] = "copy".into();
        assert_eq!(world.call(tool, arguments).await, own, "{tool}");
    }
    let settings = async |project: &str| {
        world
            .call("get_settings", json!({ "project": project }))
            .await["settings"]
            .take()
    };
    assert_eq!(settings("copy").await, settings("acme").await);
    for (tool, arguments) in [
        ("list_runs", json!({})),
        ("list_changes", json!({ "type": "finding" })),
    ] {
        let mut of_copy = arguments.clone();
        of_copy["project"] = "copy".into();
        assert_eq!(
            world.call(tool, of_copy).await["total"],
            world.call(tool, arguments).await["total"],
            "{tool}"
        );
    }
    let file =
        world.call("list_files", json!({ "project": "copy" })).await["items"][0]["id"].take();
    assert_eq!(
        world
            .home
            .cli(&["files", "copy", file.as_str().unwrap()])
            .await,
        "<nmaprun/>"
    );

    let full_export = std::fs::read_to_string(path).unwrap();
    world
        .call("create_project", json!({ "name": "theirs" }))
        .await;
    let into = |project: &str, content: &str| json!({ "project": project, "content": content });
    assert_starts_with(
        world
            .refusal("import_results", into("copy", &full_export))
            .await,
        "conflict",
    );
    let truncated = full_export.trim_end().rsplit_once('\n').unwrap().0;
    assert!(
        world
            .refusal("import_results", into("theirs", truncated))
            .await
            .contains("cut short")
    );
    let imported = world
        .call("import_results", into("theirs", &full_export))
        .await;
    assert!(
        imported["notes"].to_string().contains("max_rate") && imported["added"]["url"] == 4,
        "{imported:#}"
    );
    let theirs = world
        .call("get_project", json!({ "project": "theirs", "limit": 200 }))
        .await;
    assert!(
        theirs["items"]
            .as_array()
            .unwrap()
            .iter()
            .all(|item| item["state"] == "pending" || item["type"] == "exclusion")
    );
    assert_eq!(theirs["rules"]["max_rate"], Value::Null);
    assert_starts_with(
        world
            .refusal("start_recon", json!({ "project": "theirs" }))
            .await,
        "out_of_scope",
    );
}
