//! Prompts, resources and completion, over stdio.

use serde_json::{Value, json};

use crate::support::{Mcp, World};

#[tokio::test(flavor = "multi_thread")]
async fn a_client_gets_prompts_resources_and_names_as_far_as_its_scopes_go() {
    let world = World::new(&[]).await;
    let summary = json!({ "uri": "vedette://projects/acme/summary" });
    let typed =
        json!({ "ref": { "type": "ref/prompt", "name": "triage" }, "argument": { "name": "project", "value": "AC" } });
    let mut mcp = Mcp::start(&world.home, &[]).await;
    assert_eq!(mcp.ask("prompts/list", json!({})).await["result"]["prompts"].as_array().unwrap().len(), 5);
    let prompt = mcp.ask("prompts/get", json!({ "name": "triage", "arguments": { "project": "acme" } })).await;
    assert!(
        prompt["result"]["messages"][0]["content"]["text"].as_str().unwrap().contains("project `acme`"),
        "{prompt}"
    );
    for resource in mcp.ask("resources/list", json!({})).await["result"]["resources"].as_array().unwrap() {
        let read = mcp.ask("resources/read", json!({ "uri": resource["uri"] })).await;
        assert!(read["result"]["contents"][0]["text"].as_str().unwrap().contains("certificate"));
    }
    let text = mcp.ask("resources/read", summary.clone()).await["result"]["contents"][0]["text"].take();
    assert_eq!(text.as_str().unwrap().parse::<Value>().unwrap(), world.call("graph_summary", json!({})).await);
    assert_eq!(mcp.ask("completion/complete", typed.clone()).await["result"]["completion"]["values"], json!(["acme"]));

    let mut blind = Mcp::start(&world.home, &["--scopes", "recon:scan"]).await;
    assert!(blind.ask("resources/read", summary).await["error"]["message"].as_str().unwrap().starts_with("forbidden"));
    assert_eq!(blind.ask("completion/complete", typed).await["result"]["completion"]["values"], json!([]));
}
