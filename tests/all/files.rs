//! The files that runs produce, stored in the home folder and in a real S3 server.

#![allow(
    clippy::disallowed_methods,
    reason = "the client asks only the servers that the test has started"
)]

use std::io::{Read, Write};
use std::net::SocketAddr;
use std::path::Path;

use jiff::SignedDuration;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use vedette::model::NewFile;
use vedette::model::{AssetKey, AssetType, Role, RunState, now, sha256};
use vedette::service::{Caller, Code, Service};
use vedette::settings::{BucketUrl, Config};
use vedette::store::{FileRecord, Run};

use crate::support::{BackingService, World, column};
use vedette::model::VersionId;

/// Serves the world over HTTP, and returns the base URL.
async fn serve(world: &World) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let router = vedette::http::router(world.service.clone(), address, CancellationToken::new());
    tokio::spawn(
        axum::serve(
            listener,
            router.into_make_service_with_connect_info::<SocketAddr>(),
        )
        .into_future(),
    );
    format!("http://{address}")
}

async fn fetch(server: &str, link: &str) -> (u16, Vec<u8>) {
    let url = url::Url::parse(server).unwrap().join(link).unwrap();
    let response = reqwest::Client::builder()
        .no_proxy()
        .build()
        .unwrap()
        .get(url)
        .send()
        .await
        .unwrap();
    (
        response.status().as_u16(),
        response.bytes().await.unwrap().to_vec(),
    )
}

/// Returns the newest file with this name.
async fn newest_file(world: &World, name: &str) -> FileRecord {
    let page = world.call("list_files", json!({})).await;
    let item = page["items"]
        .as_array()
        .unwrap()
        .iter()
        .find(|item| item["name"] == name)
        .unwrap();
    world
        .service
        .store()
        .begin_read()
        .await
        .unwrap()
        .file(item["id"].as_str().unwrap())
        .await
        .unwrap()
        .unwrap()
}

async fn link(world: &World, file: &FileRecord) -> String {
    world.call("list_files", json!({ "file": file.id })).await["items"][0]["link"]["url"]
        .as_str()
        .unwrap()
        .to_owned()
}

fn lines(gzipped: &[u8]) -> Vec<Value> {
    let mut text = String::new();
    flate2::read::GzDecoder::new(gzipped)
        .read_to_string(&mut text)
        .unwrap();
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn count_objects(folder: &Path) -> usize {
    let paths = std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .map(|path| {
            if path.is_dir() {
                count_objects(&path)
            } else {
                1
            }
        })
        .sum()
}

async fn store(world: &World, run: &Run, name: &str, bytes: &[u8]) -> FileRecord {
    let mut content = tempfile::tempfile().unwrap();
    content.write_all(bytes).unwrap();
    let asset = Some(AssetKey::new(AssetType::Domain, "acme.test"));
    let about = NewFile {
        file_type: "output".into(),
        name: name.into(),
        source: "test".into(),
        asset,
        has_findings: false,
    };
    world
        .service
        .orchestrator
        .archive()
        .store_file(run, about, content)
        .await
        .unwrap()
}

async fn use_bucket(world: &mut World, url: &str) {
    world.service.close().await;
    let bucket = Some(BucketUrl::parse(url, None).unwrap());
    world.service = Service::open(Config {
        bucket,
        ..world.home.config()
    })
    .await
    .unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn result_files_are_served_by_signed_links_that_cannot_be_forged() {
    let world = World::new(&["www"]).await;
    world.estate.expose_git("www.acme.test", true);
    let (run, server) = (world.scan().await["run"].take(), serve(&world).await);
    let (assets, findings) = (
        newest_file(&world, "assets.jsonl.gz").await,
        newest_file(&world, "findings.jsonl.gz").await,
    );

    let uuid = "[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}";
    let layout = format!(
        "^organizations/default/scans/{}/result/{uuid}-assets.jsonl.gz$",
        run.as_str().unwrap()
    );
    assert!(
        regex::Regex::new(&layout)
            .unwrap()
            .is_match(&assets.object_key),
        "{}",
        assets.object_key
    );
    let (status, body) = fetch(&server, &link(&world, &assets).await).await;
    assert_eq!((status, sha256(&body)), (200, assets.sha256.clone()));
    assert_eq!(
        body,
        std::fs::read(world.home.path().join("artefacts").join(&assets.object_key)).unwrap()
    );
    assert_eq!(
        world.call("list_assets", json!({})).await["total"],
        lines(&body).len()
    );
    let www = lines(&body)
        .into_iter()
        .find(|line| line["value"] == "www.acme.test")
        .unwrap();
    assert!(
        www["relations"]
            .as_array()
            .unwrap()
            .iter()
            .any(|link| link["to"]["value"] == "127.0.0.1"),
        "{www}"
    );
    assert!(!json!(lines(&body)).to_string().contains("fnd_"));
    let printed = world
        .home
        .try_cli(&["files", "acme", &findings.id])
        .await
        .stdout;
    assert!(
        lines(&printed)
            .iter()
            .any(|line| line["check"] == "exposed_git")
    );

    let good = link(&world, &assets).await;
    let expired = world
        .service
        .link(&assets, SignedDuration::from_secs(-1))
        .await
        .unwrap()
        .url;
    let unknown = fetch(&server, &good.replace(&assets.id, "fil_unknown")).await;
    assert_eq!(unknown.0, 404);
    let bare = good.split('?').next().unwrap().to_owned();
    let forged = [
        good.replace(&assets.id, &findings.id),
        good.replace("expires=", "expires=1"),
        format!("{good}0"),
    ];
    for wrong in forged.into_iter().chain([expired, bare]) {
        assert_eq!(fetch(&server, &wrong).await, unknown, "{wrong}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn files_are_hidden_from_other_projects_and_findings_files_from_clients() {
    let world = World::new(&["www"]).await;
    world.scan().await;
    let (assets, findings) = (
        newest_file(&world, "assets.jsonl.gz").await,
        newest_file(&world, "findings.jsonl.gz").await,
    );
    let client = Caller {
        role: Role::Client,
        ..Caller::operator()
    };
    for (tool, arguments, field) in [
        ("list_files", json!({}), "name"),
        ("list_changes", json!({ "type": "file" }), "value"),
    ] {
        let page = world.call_as(&client, tool, arguments).await.unwrap();
        assert_eq!(
            (column(&page, field), &page["total"]),
            (vec![assets.name.clone()], &json!(1))
        );
    }
    let hidden = world
        .call_as(&client, "list_files", json!({ "file": findings.id }))
        .await;
    assert_eq!(hidden.unwrap_err().code, Code::NotFound);

    world
        .call("create_project", json!({ "name": "other" }))
        .await;
    assert!(
        world
            .refusal(
                "list_files",
                json!({ "project": "other", "file": assets.id })
            )
            .await
            .starts_with("not_found")
    );
    assert_eq!(
        world
            .home
            .try_cli(&["files", "other", &assets.id])
            .await
            .status
            .code(),
        Some(1)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn only_new_content_is_stored_and_shown_in_the_timeline() {
    let world = World::new(&["www"]).await;
    let folder = world.home.path().join("artefacts");
    let first = world.scan().await;
    let added = world
        .call(
            "list_changes",
            json!({ "type": "file", "run": first["run"] }),
        )
        .await;
    assert_eq!(
        column(&added, "file"),
        column(&world.call("list_files", json!({})).await, "id")
    );
    assert_eq!(
        column(&added, "value"),
        ["assets.jsonl.gz", "findings.jsonl.gz"]
    );

    let again = world.scan().await;
    assert_eq!(
        world
            .call("list_files", json!({ "run": again["run"] }))
            .await["total"],
        2
    );
    assert_eq!(
        world
            .call("list_changes", json!({ "run": again["run"] }))
            .await["total"],
        0
    );
    assert_eq!(count_objects(&folder), 2);

    world.estate.set_names(&["www", "ledger-7f3"], "");
    let arguments = json!({ "stage": "resolve", "targets": ["ledger-7f3.acme.test"] });
    world
        .wait(&world.call("start_partial_recon", arguments).await)
        .await;
    let changes =
        std::fs::read(folder.join(newest_file(&world, "changes.jsonl.gz").await.object_key))
            .unwrap();
    assert!(
        lines(&changes)
            .iter()
            .any(|line| line["change"] == "added" && line["value"] == "ledger-7f3.acme.test")
    );

    for tool in ["list_changes", "list_files"] {
        let (whole, mut paged, mut cursor) = (
            world.call(tool, json!({ "limit": 200 })).await,
            Vec::new(),
            Value::Null,
        );
        while paged.is_empty() || !cursor.is_null() {
            let mut page = world
                .call(tool, json!({ "limit": 3, "cursor": cursor }))
                .await;
            paged.append(page["items"].as_array_mut().unwrap());
            cursor = page["next_cursor"].take();
        }
        assert_eq!(
            (&whole["total"], &whole["items"]),
            (&json!(paged.len()), &json!(paged))
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn files_are_deleted_with_their_version_or_run_and_objects_with_their_last_file() {
    let world = World::new(&["www"]).await;
    let folder = world.home.path().join("artefacts");
    world.scan().await;
    world.scan().await;
    let failed = Run {
        state: RunState::Failed,
        ended_at: Some(now()),
        ..Run::new(&world.project, "test")
    };
    let odd = store(&world, &failed, "../../a \"b\"\r\n/é.txt", b"text").await;
    assert_eq!(odd.name, "_.._a__b_____.txt");
    assert_eq!(count_objects(&folder), 3);

    let (mut tx, project) = world
        .service
        .store()
        .lock_project(world.project.id())
        .await
        .unwrap();
    tx.create_run(&project, &failed).await.unwrap();
    tx.clear_old_runs(project.id(), now() + SignedDuration::from_secs(1), &[])
        .await
        .unwrap();
    tx.delete_versions(project.id(), &[VersionId(1)])
        .await
        .unwrap();
    tx.commit().await.unwrap();
    world
        .service
        .orchestrator
        .archive()
        .catch_up(now())
        .await
        .unwrap();
    assert_eq!(
        column(&world.call("list_files", json!({})).await, "version"),
        ["2", "2"]
    );
    assert_eq!(count_objects(&folder), 2);

    let (mut tx, _) = world
        .service
        .store()
        .lock_project(project.id())
        .await
        .unwrap();
    tx.delete_versions(project.id(), &[VersionId(2)])
        .await
        .unwrap();
    tx.commit().await.unwrap();
    world
        .service
        .orchestrator
        .archive()
        .catch_up(now())
        .await
        .unwrap();
    assert_eq!(count_objects(&folder), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn s3_presigns_links_and_an_outage_loses_no_run_or_file() {
    let Some(mut s3) = BackingService::new("s3").await else {
        return;
    };
    let mut world = World::new(&["www"]).await;
    use_bucket(&mut world, &format!("{}/team", s3.url)).await;
    s3.stop();
    world.scan().await;
    assert_eq!(world.call("list_files", json!({})).await["total"], 0);
    s3.start().await;
    world
        .service
        .orchestrator
        .archive()
        .catch_up(now())
        .await
        .unwrap();

    let assets = newest_file(&world, "assets.jsonl.gz").await;
    let direct = link(&world, &assets).await;
    assert!(
        direct.contains(&format!("/vedette/team/{}?", assets.object_key))
            && direct.contains("X-Amz-Expires=300")
    );
    let (status, body) = fetch(&direct, "").await;
    assert_eq!((status, sha256(&body)), (200, assets.sha256.clone()));
    let other = newest_file(&world, "findings.jsonl.gz").await.object_key;
    for wrong in [
        direct.replace(&assets.object_key, &other),
        direct.replace("Expires=300", "Expires=3000"),
    ] {
        assert_eq!(fetch(&wrong, "").await.0, 403);
    }
    assert!(!world.home.path().join("artefacts").exists());

    // This file is large enough for a multipart upload.
    use_bucket(&mut world, &format!("{}/team?links=server", s3.url)).await;
    let (bytes, server) = (b"0123456789ab".repeat(1 << 20), serve(&world).await);
    let large = link(
        &world,
        &store(&world, &Run::new(&world.project, "test"), "large", &bytes).await,
    )
    .await;
    assert!(large.starts_with("/api/v1/files/") && fetch(&server, &large).await == (200, bytes));

    let (mut tx, project) = world
        .service
        .store()
        .lock_project(world.project.id())
        .await
        .unwrap();
    tx.delete_versions(project.id(), &[VersionId(1)])
        .await
        .unwrap();
    tx.commit().await.unwrap();
    world
        .service
        .orchestrator
        .archive()
        .catch_up(now())
        .await
        .unwrap();
    assert_eq!(fetch(&direct, "").await.0, 404);
}
