//! Runs as MCP tasks.

use serde_json::{Value, json};

use crate::support::{Mcp, World, begins, eventually};

async fn client(world: &World, flags: &[&str]) -> Mcp {
    let capabilities = json!({ "extensions": { "io.modelcontextprotocol/tasks": {} } });
    Mcp::spawn(
        world.home.command(&[&["mcp"], flags].concat()),
        capabilities,
    )
    .await
}

async fn start(mcp: &mut Mcp) -> Value {
    mcp.ask(
        "tools/call",
        json!({ "name": "start_recon", "arguments": { "project": "acme" } }),
    )
    .await["result"]
        .take()
}

async fn ended(mcp: &mut Mcp, id: &Value) -> Value {
    let mut task = Value::Null;
    eventually("the task ends", async || {
        task = mcp.ask("tasks/get", id.clone()).await["result"].take();
        task["status"] != "working"
    })
    .await;
    task
}

#[tokio::test(flavor = "multi_thread")]
async fn a_task_outlives_the_server_that_began_it() {
    let (world, provider) = World::held(&["unguessable"]).await;
    let mut first = client(&world, &[]).await;
    let task = start(&mut first).await;
    assert_eq!(
        [&task["resultType"], &task["status"]],
        ["task", "working"],
        "{task}"
    );
    let id = json!({ "taskId": task["taskId"] });
    world.until_held(&json!({ "run": task["taskId"] })).await;
    assert_eq!(
        first.ask("tasks/get", id.clone()).await["result"]["statusMessage"],
        "running: sources 0/1"
    );
    // A refusal is no task.
    begins(
        start(&mut first).await["content"][0]["text"]
            .as_str()
            .unwrap()
            .to_owned(),
        "busy",
    );
    first.child.kill().await.unwrap();

    provider.release(&["unguessable"]);
    let mut second = client(&world, &[]).await;
    let done = ended(&mut second, &id).await;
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
    assert!(second.ask("tasks/cancel", id.clone()).await["error"].is_null());
    assert_eq!(second.ask("tasks/get", id).await["result"], done);
    assert_eq!(
        second
            .ask("tasks/get", json!({ "taskId": "run_none" }))
            .await["error"]["code"],
        -32602
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn cancelling_a_task_stops_its_run_and_takes_the_scope_for_that() {
    let (world, _provider) = World::held(&[]).await;
    let mut mcp = client(&world, &[]).await;
    let id = json!({ "taskId": start(&mut mcp).await["taskId"] });
    let mut reader = client(&world, &["--read-only"]).await;
    begins(
        reader.ask("tasks/cancel", id.clone()).await["error"]["message"]
            .as_str()
            .unwrap()
            .to_owned(),
        "forbidden",
    );
    assert_eq!(
        reader.ask("tasks/get", id.clone()).await["result"]["status"],
        "working"
    );
    assert!(mcp.ask("tasks/cancel", id.clone()).await["error"].is_null());
    assert_eq!(ended(&mut mcp, &id).await["status"], "cancelled");
    assert_eq!(
        world.call("get_recon_status", json!({})).await["state"],
        "stopped"
    );

    // It could not follow a task, so it gets the plain answer.
    let mut blind = client(&world, &["--scopes", "recon:scan"]).await;
    assert_eq!(
        start(&mut blind).await["structuredContent"]["state"],
        "running"
    );
    begins(
        blind.ask("tasks/get", id).await["error"]["message"]
            .as_str()
            .unwrap()
            .to_owned(),
        "forbidden",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_that_fails_is_a_task_whose_result_is_an_error() {
    let (world, provider) = World::held(&[]).await;
    let others: Vec<_> = vedette::sources::ALL
        .iter()
        .map(|it| it.id)
        .filter(|id| *id != "certspotter")
        .collect();
    world.set(json!({ "sources_off": others })).await;
    provider.release(&["unreadable"]);
    let mut mcp = client(&world, &[]).await;
    let call = json!({ "name": "start_partial_recon", "arguments": { "project": "acme", "stage": "sources" } });
    let id = json!({ "taskId": mcp.ask("tools/call", call).await["result"]["taskId"] });
    let done = ended(&mut mcp, &id).await;
    assert_eq!(
        (&done["status"], &done["result"]["isError"]),
        (&json!("completed"), &json!(true)),
        "{done}"
    );
    begins(
        done["statusMessage"].as_str().unwrap().to_owned(),
        "failed: ",
    );
}
