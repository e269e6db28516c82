//! MCP prompts, resources and argument completion, over stdio.

use serde_json::{Value, json};

use crate::support::{Mcp, World};

#[tokio::test(flavor = "multi_thread")]
async fn prompts_resources_and_completions_are_served_within_token_scopes() {
    let world = World::new(&[]).await;
    let summary = json!({ "uri": "vedette://projects/acme/summary" });
    let typed = json!({
        "ref": { "type": "ref/prompt", "name": "triage" },
        "argument": { "name": "project", "value": "AC" }
    });
    let mut mcp = Mcp::start(&world.home, &[]).await;
    assert_eq!(
        mcp.request("prompts/list", json!({})).await["result"]["prompts"]
            .as_array()
            .unwrap()
            .len(),
        6
    );
    let prompt = mcp
        .request(
            "prompts/get",
            json!({ "name": "triage", "arguments": { "project": "acme" } }),
        )
        .await;
    assert!(
        prompt["result"]["messages"][0]["content"]["text"]
            .as_str()
            .unwrap()
            .contains("project `acme`"),
        "{prompt}"
    );
    let listed = mcp.request("resources/list", json!({})).await["result"]["resources"].to_string();
    assert!(
        ["graph", "checks", "projects/acme/summary"]
            .iter()
            .all(|item| listed.contains(&format!("vedette://{item}\"")))
    );
    for (uri, part) in [
        ("vedette://graph", "| certificate | subject, issuer,"),
        ("vedette://checks", "- `exposed_git` (high): "),
        ("vedette://checks/exposed_git", "- Remedy: "),
    ] {
        let read = mcp.request("resources/read", json!({ "uri": uri })).await;
        let text = read["result"]["contents"][0]["text"].as_str().unwrap();
        assert!(text.contains(part) && text.len() < 10_000, "{text}");
    }
    for uri in [
        "vedette://checks/none",
        "vedette://projects/none/summary",
        "vedette://",
        "file:///etc/hosts",
    ] {
        assert!(
            mcp.request("resources/read", json!({ "uri": uri })).await["error"].is_object(),
            "{uri}"
        );
    }
    let text =
        mcp.request("resources/read", summary.clone()).await["result"]["contents"][0]["text"]
            .take();
    assert_eq!(
        text.as_str().unwrap().parse::<Value>().unwrap(),
        world.call("graph_summary", json!({})).await
    );
    assert_eq!(
        mcp.request("completion/complete", typed.clone()).await["result"]["completion"]["values"],
        json!(["acme"])
    );

    let mut without_read_scope = Mcp::start(&world.home, &["--scopes", "recon:scan"]).await;
    assert!(
        without_read_scope.request("resources/read", summary).await["error"]["message"]
            .as_str()
            .unwrap()
            .starts_with("forbidden")
    );
    assert_eq!(
        without_read_scope
            .request("completion/complete", typed)
            .await["result"]["completion"]["values"],
        json!([])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn prompt_arguments_are_completed() {
    let world = World::new(&["dev"]).await;
    world.estate.expose_git("dev.acme.test", true);
    world.scan().await;
    world
        .call("save_preset", json!({ "name": "staging" }))
        .await;
    let finding = world.git_finding("dev.acme.test").await;
    let mut mcp = Mcp::start(&world.home, &[]).await;
    let prompts = mcp.request("prompts/list", json!({})).await["result"]["prompts"].take();
    for (prompt, argument, typed, expected) in [
        (
            "map_surface",
            "preset",
            "ST",
            json!(["staging", "standard", "stealth-recon"]),
        ),
        (
            "run_stage",
            "stage",
            "re",
            json!(["registry", "resolve", "reverse"]),
        ),
        (
            "verify_fix",
            "finding",
            &finding.as_str().unwrap()[..14],
            json!([finding]),
        ),
    ] {
        let listed = prompts
            .as_array()
            .unwrap()
            .iter()
            .find(|item| item["name"] == prompt)
            .unwrap();
        assert!(
            listed["arguments"]
                .as_array()
                .unwrap()
                .iter()
                .any(|item| item["name"] == argument),
            "{listed}"
        );
        let request = json!({
            "ref": { "type": "ref/prompt", "name": prompt },
            "argument": { "name": argument, "value": typed },
            "context": { "arguments": { "project": "acme" } },
        });
        let mut values = mcp.request("completion/complete", request).await["result"]["completion"]
            ["values"]
            .take();
        values.as_array_mut().unwrap().sort_by_key(Value::to_string);
        assert_eq!(values, expected);
    }
}
