//! The server under load, under bad input, and as monitoring sees it.

use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::future::join_all;
use http::Method;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use vedette::model::Stage;
use vedette::store::Job;

use super::server::{self, SESSION, Server, message, send};
use crate::support::{Home, Mcp, column, eventually};
use vedette::model::RunId;

#[tokio::test(flavor = "multi_thread")]
async fn fifty_clients_read_during_a_scan_and_each_sees_a_whole_version() {
    let server = Server::new("", &["www"]).await;
    let world = &server.world;
    world.scan().await;
    world.estate.set_names(&["www", "api", "dev"], "");
    let clients = join_all((0..50).map(|_| server.token(None, |_| ()))).await;
    // The rate limit keeps the run going until every client has read once. The clients then keep
    // reading until the run has published.
    world.set(json!({ "max_rate": 1 })).await;
    let run = world.call("start_recon", json!({})).await;
    let during = AtomicUsize::new(0);
    let readers = clients.iter().enumerate().map(async |(number, client)| {
        let read = async |name, arguments| {
            let (code, text) = match number % 2 {
                0 => client.rest(name, arguments).await.outcome(),
                _ => client.tool(name, arguments).await,
            };
            assert_eq!(code, "ok", "{name}: {text}");
            text.parse::<Value>().unwrap()
        };
        for round in 0.. {
            let names = read(
                "list_assets",
                json!({ "project": "acme", "type": "subdomain" }),
            )
            .await;
            assert!([1, 3].contains(&column(&names, "value").len()), "{names}");
            read(
                "list_findings",
                json!({ "project": "acme", "run": run["run"] }),
            )
            .await;
            let summary = read("graph_summary", json!({ "project": "acme" })).await;
            if summary["version"] == 2 {
                return assert!(
                    round > 0 && summary["counts"]["subdomain"] == 3,
                    "{summary}"
                );
            }
            assert_eq!(summary["counts"]["subdomain"], 1);
            during.fetch_add(usize::from(round == 0), Ordering::Relaxed);
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        }
    });
    let release = async {
        eventually("each has read", async || {
            during.load(Ordering::Relaxed) == 50
        })
        .await;
        world.set(json!({ "max_rate": null })).await;
    };
    tokio::join!(join_all(readers), release);
    assert_eq!(world.wait(&run).await["state"], "completed");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_oversized_body_is_refused_before_it_is_fully_received() {
    let server = Server::new("", &[]).await;
    let token = server.token(None, |_| ()).await;
    for path in [
        "/mcp",
        "/api/v1/organizations/default/projects",
        "/api/v1/auth/login",
    ] {
        // Neither body is ever finished, so a response shows that the server did not wait for it.
        let chunk = format!(
            "{:x}\r\n{}",
            1 << 30,
            " ".repeat(if path.ends_with("login") {
                9000
            } else {
                (4 << 20) + 1
            })
        );
        for (framing, body) in [
            ("Content-Length: 1000000000", ""),
            ("Transfer-Encoding: chunked", &chunk),
        ] {
            #[expect(
                clippy::disallowed_methods,
                reason = "it speaks to the test's own server"
            )]
            let mut stream =
                tokio::net::TcpStream::connect(server.url.trim_start_matches("http://"))
                    .await
                    .unwrap();
            let head = format!(
                "POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {}\r\n\
                 Content-Type: application/json\r\n\
                 Accept: application/json, text/event-stream\r\n{framing}\r\n\r\n",
                token.secret
            );
            stream.write_all((head + body).as_bytes()).await.unwrap();
            let mut status = [0; 12];
            let status_read = tokio::time::timeout(
                std::time::Duration::from_secs(60),
                stream.read_exact(&mut status),
            );
            status_read.await.expect(path).unwrap();
            assert_eq!(
                String::from_utf8_lossy(&status),
                "HTTP/1.1 413",
                "{path}, {framing}"
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deeply_nested_body_is_refused_and_the_server_keeps_serving() {
    let server = Server::new("", &[]).await;
    let token = server.token(None, |_| ()).await;
    for (open, close, depth) in [
        ("[", "]", 500_000),
        ("{\"a\":", "}", 500_000),
        ("[", "]", 120),
    ] {
        let arguments = format!(
            "{{\"start\":{}1{}}}",
            open.repeat(depth),
            close.repeat(depth)
        );
        let path = "/api/v1/organizations/default/projects/acme/graph/queries";
        assert_eq!(
            send(token.request(Method::POST, path).body(arguments.clone()))
                .await
                .status,
            400
        );
        let call = message(
            "tools/call",
            json!({ "name": "query_graph", "arguments": "X" }),
        )
        .replace("\"X\"", &arguments);
        let response = send(
            token
                .to_mcp(Method::POST)
                .header(SESSION, token.session().await.unwrap())
                .body(call),
        )
        .await;
        assert!(
            (400..500).contains(&response.status) || response.text.contains("invalid_arguments"),
            "{response:?}"
        );
    }
    assert_eq!(token.tool("list_projects", json!({})).await.0, "ok");
}

#[tokio::test(flavor = "multi_thread")]
async fn stdio_refuses_an_overlong_line_and_keeps_serving() {
    let home = Home::new("").await;
    let mut mcp = Mcp::start(&home, &[]).await;
    let call = |name: String| json!({ "name": "create_project", "arguments": { "name": name } });
    assert_eq!(
        mcp.request("tools/call", call("a".repeat(17 << 20))).await["error"]["code"],
        -32600
    );
    assert_eq!(
        mcp.request("tools/call", call("acme".into())).await["result"]["isError"],
        false
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_mcp_session_is_bound_to_its_caller_and_deleted_with_204() {
    let server = Server::new("", &[]).await;
    let (owner, other) = (
        server.token(None, |_| ()).await,
        server.token(None, |_| ()).await,
    );
    let session = owner.session().await.unwrap();
    for method in [Method::POST, Method::GET, Method::DELETE] {
        let borrowed = other
            .to_mcp(method)
            .header(SESSION, session)
            .body(message("ping", json!({})));
        assert_eq!(send(borrowed).await.status, 404);
    }
    owner.mcp("ping", json!({}), None).await.unwrap();
    assert_eq!(
        send(owner.to_mcp(Method::DELETE).header(SESSION, session))
            .await
            .status,
        204
    );
    assert_eq!(
        owner.mcp("ping", json!({}), None).await.unwrap_err().status,
        404
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn only_its_own_and_the_listed_hosts_and_origins_are_served() {
    let server = Server::new(
        "allowed_hosts = ['recon.acme.test']\nallowed_origins = ['https://app.acme.test']",
        &[],
    )
    .await;
    let token = server.token(None, |_| ()).await;
    for (name, value, status) in [
        ("host", "recon.acme.test:8443", 200),
        ("host", "elsewhere.test", 403),
        ("origin", server.url.as_str(), 200),
        ("origin", "https://app.acme.test", 200),
        ("origin", "https://app.acme.test.elsewhere.test", 403),
        ("origin", "null", 403),
    ] {
        assert_eq!(
            send(token.request(Method::GET, "/api/v1/me").header(name, value))
                .await
                .status,
            status,
            "{value}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rate_limited_token_gets_retry_after_and_does_not_affect_others() {
    let server = Server::new("calls_per_minute = 2", &[]).await;
    let (flooding, quiet) = (
        server.token(None, |_| ()).await,
        server.token(None, |_| ()).await,
    );
    let responses = join_all((0..6).map(|_| flooding.get("/api/v1/me"))).await;
    assert!(
        responses
            .iter()
            .any(|response| response.status == 429 && !response.header("retry-after").is_empty())
    );
    let metrics = quiet.get("/metrics").await.text;
    assert!(
        metrics.contains("vedette_calls_total{tool=\"get_me\",outcome=\"rate_limited\"} "),
        "{metrics}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_job_is_retried_alone_and_the_timeline_pages_over_all_projects() {
    let server = Server::new("", &["www"]).await;
    let (world, token) = (&server.world, server.token(None, |_| ()).await);
    let id = world.scan().await["run"].as_str().unwrap().to_owned();
    let job = json!({ "job": format!("{id}.ports") });
    assert_eq!(token.rest("retry_job", job.clone()).await.status, 409);
    let mut tx = world.service.store().begin_write().await.unwrap();
    let mut run = tx
        .find_run(world.project.id(), &RunId::new(&id))
        .await
        .unwrap()
        .unwrap();
    run.jobs.insert(
        Stage::Ports,
        Job {
            tasks: 1,
            failed: 1,
            ..Job::default()
        },
    );
    tx.save_run(&run).await.unwrap();
    tx.commit().await.unwrap();
    let again = world.wait(&token.rest("retry_job", job).await.ok()).await;
    assert_eq!(
        (&again["stage"], &again["state"]),
        (&json!("ports"), &json!("completed"))
    );

    for arguments in [
        ["project", "create", "shop"].as_slice(),
        &["scope", "add", "shop", "a.test", "b.test", "c.test"],
    ] {
        world.home.cli(arguments).await;
    }
    let all_changes = token
        .rest("list_exposure_changes", json!({ "limit": 200 }))
        .await
        .ok();
    assert!(
        ["acme", "shop"]
            .iter()
            .all(|name| column(&all_changes, "project").contains(&name.to_string())),
        "{all_changes}"
    );
    let (mut paged, mut cursor) = (Vec::new(), json!(""));
    while cursor.is_string() {
        let mut page = token
            .rest(
                "list_exposure_changes",
                json!({ "limit": 2, "cursor": cursor }),
            )
            .await
            .ok();
        paged.append(page["items"].as_array_mut().unwrap());
        cursor = page["next_cursor"].take();
    }
    assert_eq!(json!(paged), all_changes["items"]);
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn the_binary_logs_json_answers_probes_and_ends_cleanly() {
    let home = Home::new("").await;
    let mut command = home.command(&["serve", "--listen", "127.0.0.1:0"]);
    let mut child = command
        .env("VEDETTE_LOG_FORMAT", "json")
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    let mut logged = async || {
        lines
            .next_line()
            .await
            .unwrap()
            .unwrap()
            .parse::<Value>()
            .unwrap()
    };
    let address = logged().await["address"].as_str().unwrap().to_owned();
    for path in ["/healthz", "/readyz"] {
        assert_eq!(
            send(server::http().get(format!("http://{address}{path}?secret=1")))
                .await
                .status,
            200
        );
        let line = logged().await;
        assert_eq!(
            (&line["route"], &line["status"]),
            (&json!(path), &json!(200))
        );
    }
    let signal = format!("kill -TERM {}", child.id().unwrap());
    assert!(
        std::process::Command::new("sh")
            .args(["-c", &signal])
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(logged().await["message"], "shutting down");
    assert!(child.wait().await.unwrap().success());
}
