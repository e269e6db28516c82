//! What the server does for the dashboard and the MCP App. tests/browser shows that they work.

use http::Method;
use serde_json::{Value, json};

use super::rules::Fixture;
use super::server::{SESSION, Server, message, send};

#[tokio::test(flavor = "multi_thread")]
async fn the_page_and_its_assets_are_served_locally_under_a_strict_csp() {
    let server = Server::new("", &[]).await;
    let anyone = server.client("");
    let page = anyone.get("/").await;
    assert_eq!(
        (page.status, page.header("content-type")),
        (200, "text/html; charset=utf-8")
    );
    let policy = page.header("content-security-policy");
    for part in [
        "default-src 'none'",
        "frame-ancestors 'none'",
        "require-trusted-types-for 'script'",
    ] {
        assert!(policy.contains(part), "{policy}");
    }
    assert!(
        !policy.contains("unsafe") && !policy.contains('*') && !policy.contains("http"),
        "{policy}"
    );

    let reference = regex::Regex::new(r#"(?:href|src)="([^"]+)""#).unwrap();
    let named: Vec<String> = reference
        .captures_iter(&page.text)
        .map(|found| format!("/{}", &found[1]))
        .collect();
    assert!(named.iter().any(|path| path.ends_with(".js")));
    for path in named {
        assert_eq!(anyone.get(&path).await.status, 200, "{path}");
    }
    for path in [
        "/dashboard/",
        "/dashboard/jsconfig.json",
        "/dashboard/%2e%2e%2fCargo.toml",
    ] {
        assert_eq!(anyone.get(path).await.status, 404, "{path}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_screenshot_is_served_as_an_image_only_when_accept_asks_for_one() {
    let fixture = Fixture::new().await;
    let path = "/api/v1/organizations/default/projects/acme/screenshot?site=www.acme.test";
    let picture = send(
        fixture
            .admin
            .request(Method::GET, path)
            .header("accept", "image/png"),
    )
    .await;
    assert_eq!(
        (picture.header("content-type"), picture.text.as_str()),
        ("image/png", "\u{1}")
    );
    assert_eq!(fixture.admin.get(path).await.ok()["bytes"], 1);
    let anonymous = fixture
        .server
        .client("")
        .request(Method::GET, path)
        .header("accept", "image/png");
    assert_eq!(send(anonymous).await.status, 401);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_app_page_is_advertised_only_to_clients_that_render_apps() {
    let server = Server::new("", &[]).await;
    let client = server.token(None, |_| ()).await;
    let linked = async |media: Value| {
        let capabilities =
            json!({ "extensions": { "io.modelcontextprotocol/ui": { "mimeTypes": media } } });
        let about = json!({ "name": "test", "version": "1" });
        let hello = json!({
            "protocolVersion": "2025-06-18",
            "capabilities": capabilities,
            "clientInfo": about
        });
        let opened = send(
            client
                .to_mcp(Method::POST)
                .body(message("initialize", hello)),
        )
        .await;
        let post = |body| {
            send(
                client
                    .to_mcp(Method::POST)
                    .header(SESSION, opened.header(SESSION))
                    .body(body),
            )
        };
        post(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }).to_string()).await;
        let listed = post(message("tools/list", json!({}))).await.text;
        assert!(listed.contains("graph_summary"), "{listed}");
        listed
            .matches(r#""_meta":{"ui":{"resourceUri":"ui://vedette/estate"}}"#)
            .count()
    };
    assert_eq!(linked(json!(["text/html;profile=mcp-app"])).await, 2);
    assert_eq!(linked(json!(["text/uri-list"])).await, 0);
    assert_eq!(linked(json!(7)).await, 0);
    assert!(
        !client
            .mcp("tools/list", json!({}), None)
            .await
            .unwrap()
            .to_string()
            .contains("ui://")
    );

    let read = client
        .mcp(
            "resources/read",
            json!({ "uri": "ui://vedette/estate" }),
            None,
        )
        .await
        .unwrap();
    assert_eq!(read["contents"][0]["mimeType"], "text/html;profile=mcp-app");
    let page = read["contents"][0]["text"].as_str().unwrap();
    assert!(page.contains("ui/initialize") && !page.contains("\nimport "));
    assert_eq!(page.matches("</script").count(), 1);
}
