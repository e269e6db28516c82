//! Runs exposed as MCP tasks: polling, cancelling and surviving a server restart.

use serde_json::{Value, json};

use crate::support::{Mcp, World, assert_starts_with, eventually};

async fn client(world: &World, flags: &[&str]) -> Mcp {
    let capabilities = json!({ "extensions": { "io.modelcontextprotocol/tasks": {} } });
    Mcp::spawn(
        world.home.command(&[&["mcp"], flags].concat()),
        capabilities,
    )
    .await
}

async fn start(mcp: &mut Mcp) -> Value {
    mcp.request(
        "tools/call",
        json!({ "name": "start_recon", "arguments": { "project": "acme" } }),
    )
    .await["result"]
        .take()
}

async fn wait_for_task(mcp: &mut Mcp, id: &Value) -> Value {
    let mut task = Value::Null;
    eventually("the task ends", async || {
        task = mcp.request("tasks/get", id.clone()).await["result"].take();
        task["status"] != "working"
    })
    .await;
    task
}

#[tokio::test(flavor = "multi_thread")]
async fn a_task_outlives_the_server_that_began_it() {
    let (world, provider) = World::with_blocked_source(&["unguessable"]).await;
    let mut first = client(&world, &[]).await;
    let task = start(&mut first).await;
    assert_eq!(
        [&task["resultType"], &task["status"]],
        ["task", "working"],
        "{task}"
    );
    let id = json!({ "taskId": task["taskId"] });
    world
        .wait_until_blocked(&json!({ "run": task["taskId"] }))
        .await;
    assert_eq!(
        first.request("tasks/get", id.clone()).await["result"]["statusMessage"],
        "running: sources 0/1"
    );
    // A refused start returns an error and creates no task.
    assert_starts_with(
        start(&mut first).await["content"][0]["text"]
            .as_str()
            .unwrap()
            .to_owned(),
        "busy",
    );
    first.child.kill().await.unwrap();

    provider.release(&["unguessable"]);
    let mut second = client(&world, &[]).await;
    let done = wait_for_task(&mut second, &id).await;
    assert_eq!(
        [&done["status"], &done["createdAt"]],
        [&json!("completed"), &task["createdAt"]],
        "{done}"
    );
    assert_eq!(
        done["result"]["structuredContent"],
        world.call("get_recon_status", json!({})).await
    );
    assert_eq!(world.values("subdomain").await, ["unguessable.acme.test"]);
    assert!(second.request("tasks/cancel", id.clone()).await["error"].is_null());
    assert_eq!(second.request("tasks/get", id).await["result"], done);
    assert_eq!(
        second
            .request("tasks/get", json!({ "taskId": "run_none" }))
            .await["error"]["code"],
        -32602
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn cancelling_a_task_stops_its_run_and_needs_the_scan_scope() {
    let (world, _provider) = World::with_blocked_source(&[]).await;
    let mut mcp = client(&world, &[]).await;
    let id = json!({ "taskId": start(&mut mcp).await["taskId"] });
    let mut reader = client(&world, &["--read-only"]).await;
    assert_starts_with(
        reader.request("tasks/cancel", id.clone()).await["error"]["message"]
            .as_str()
            .unwrap()
            .to_owned(),
        "forbidden",
    );
    assert_eq!(
        reader.request("tasks/get", id.clone()).await["result"]["status"],
        "working"
    );
    assert!(mcp.request("tasks/cancel", id.clone()).await["error"].is_null());
    assert_eq!(wait_for_task(&mut mcp, &id).await["status"], "cancelled");
    assert_eq!(
        world.call("get_recon_status", json!({})).await["state"],
        "stopped"
    );

    // A caller without the read scope could not poll a task, so it gets an ordinary result.
    let mut without_read_scope = client(&world, &["--scopes", "recon:scan"]).await;
    assert_eq!(
        start(&mut without_read_scope).await["structuredContent"]["state"],
        "running"
    );
    assert_starts_with(
        without_read_scope.request("tasks/get", id).await["error"]["message"]
            .as_str()
            .unwrap()
            .to_owned(),
        "forbidden",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_that_fails_is_a_task_whose_result_is_an_error() {
    let (world, provider) = World::with_blocked_source(&[]).await;
    let others: Vec<_> = vedette::sources::ALL
        .iter()
        .map(|source| source.id)
        .filter(|id| *id != "certspotter")
        .collect();
    world.set(json!({ "sources_off": others })).await;
    provider.release(&["unreadable"]);
    let mut mcp = client(&world, &[]).await;
    let call = json!({
        "name": "start_partial_recon",
        "arguments": { "project": "acme", "stage": "sources" }
    });
    let id = json!({ "taskId": mcp.request("tools/call", call).await["result"]["taskId"] });
    let done = wait_for_task(&mut mcp, &id).await;
    assert_eq!(
        (&done["status"], &done["result"]["isError"]),
        (&json!("completed"), &json!(true)),
        "{done}"
    );
    assert_starts_with(
        done["statusMessage"].as_str().unwrap().to_owned(),
        "failed: ",
    );
}
