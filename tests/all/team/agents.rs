//! MCP tasks and toolsets over HTTP.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use vedette::model::Role;
use vedette::settings::Overrides;

use super::server::{Client, Server};
use crate::support::{Mcp, World};

async fn task_request(client: &Client, method: &str, id: &Value) -> String {
    let capabilities = json!({ "extensions": { "io.modelcontextprotocol/tasks": {} } });
    let meta = json!({ "io.modelcontextprotocol/clientCapabilities": capabilities });
    let params = json!({ "taskId": id, "inputResponses": {}, "_meta": meta });
    match client.mcp(method, params, None).await {
        Ok(result) => result.to_string(),
        Err(refusal) => {
            let error = refusal
                .text
                .lines()
                .find_map(|line| line.split_once("\"error\":"))
                .unwrap()
                .1;
            error.replace(id.as_str().unwrap(), "ID")
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_task_does_not_exist_for_another_tenant() {
    let server = Server::new("", &[]).await;
    let (world, run) = (&server.world, server.world.scan().await["run"].take());
    let other = world
        .service
        .create_project("other", Overrides::new())
        .await
        .unwrap();
    world.home.cli(&["org", "create", "rival"]).await;
    let limited_token = server
        .token(None, |token| token.projects = vec![other.name.clone()])
        .await;
    for outsider in [
        limited_token,
        server.user("rex", "rival", Role::Hacker).await,
    ] {
        for method in ["tasks/get", "tasks/update", "tasks/cancel"] {
            let refusal = task_request(&outsider, method, &run).await;
            assert!(refusal.contains("not_found"), "{refusal}");
            assert_eq!(
                refusal,
                task_request(&outsider, method, &json!("run_none")).await
            );
        }
    }
    let seen = task_request(
        &server.user("hana", "default", Role::Hacker).await,
        "tasks/get",
        &run,
    )
    .await;
    assert!(
        seen.contains(r#""status":"completed""#) && seen.contains(r#""found":"#),
        "{seen}"
    );
    // A client is not told how much was found, because the count includes findings.
    let seen = task_request(
        &server.user("cleo", "default", Role::Client).await,
        "tasks/get",
        &run,
    )
    .await;
    assert!(
        seen.contains(r#""status":"completed""#) && !seen.contains(r#""found":"#),
        "{seen}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn toolsets_trim_what_is_listed_and_called_on_stdio_and_over_http() {
    let world = World::new(&[]).await;
    let names = |listed: &Value| -> Vec<String> {
        listed
            .as_array()
            .unwrap()
            .iter()
            .map(|item| item["name"].as_str().unwrap().to_owned())
            .collect()
    };
    let expected = [
        "list_projects",
        "graph_summary",
        "list_findings",
        "get_finding",
        "list_files",
        "export_project",
    ];
    let left_out = json!({ "name": "list_assets", "arguments": { "project": "acme" } });
    let refusal =
        "forbidden: this server does not offer list_assets; ask the operator to widen --toolsets";

    let mut mcp = Mcp::start(
        &world.home,
        &["--toolsets", "findings,files", "--read-only"],
    )
    .await;
    assert_eq!(
        names(&mcp.request("tools/list", json!({})).await["result"]["tools"]),
        expected
    );
    assert_eq!(
        mcp.request("tools/call", left_out.clone()).await["result"]["content"][0]["text"],
        refusal
    );
    assert_eq!(mcp.call("list_findings", json!({})).await["total"], 0);
    let mut mcp = Mcp::start(&world.home, &["--toolsets", "findings"]).await;
    assert_eq!(
        names(&mcp.request("prompts/list", json!({})).await["result"]["prompts"]),
        ["triage"]
    );
    let wrong = world.home.try_cli(&["mcp", "--toolsets", "all"]).await;
    assert!(
        wrong.status.code() == Some(2)
            && String::from_utf8_lossy(&wrong.stderr).contains("scope, scans, graph")
    );

    let secret = world
        .home
        .cli(&["token", "create", "--scope", "recon:read"])
        .await;
    let mut serve = world.home.command(&[
        "serve",
        "--listen",
        "127.0.0.1:0",
        "--toolsets",
        "findings,files",
    ]);
    let mut serve = serve.stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(serve.stderr.take().unwrap()).lines();
    let line = log.next_line().await.unwrap().unwrap();
    let url = line
        .split(' ')
        .find_map(|word| word.strip_suffix("/mcp"))
        .unwrap();
    let client = Client::at(url, secret.trim());
    assert_eq!(
        names(&client.mcp("tools/list", json!({}), None).await.unwrap()["tools"]),
        expected
    );
    assert_eq!(
        client.mcp("tools/call", left_out, None).await.unwrap()["content"][0]["text"],
        refusal
    );
}
