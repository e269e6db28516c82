//! Alert delivery to a webhook on loopback: signatures, filters, retries and secrecy of the URL.

use std::process::{Output, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use openssl::base64::{decode_block, encode_block};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use vedette::loopback::{RecordedRequest, StubResponse, WebServer};
use vedette::service::Service;

use crate::support::{Home, Mcp, World, eventually};

struct Receiver {
    server: WebServer,
    status: Arc<AtomicU16>,
}

impl Receiver {
    async fn new(status: u16) -> Self {
        let status = Arc::new(AtomicU16::new(status));
        let shared_status = status.clone();
        let respond = move |request: &RecordedRequest| {
            StubResponse::new(
                shared_status.load(Ordering::Relaxed),
                "text/plain",
                request.path.clone(),
            )
            .header("location", "/elsewhere")
        };
        Self {
            server: WebServer::start(None, respond).await.unwrap(),
            status,
        }
    }

    /// Adds a channel whose URL ends in its name, and returns its signing secret.
    async fn subscribe(&self, home: &Home, name: &str, flags: &[&str]) -> String {
        let address = format!(
            "http://127.0.0.1:{}/{SECRET_PATH}/{name}\n",
            self.server.port
        );
        let output = add_channel(home, &[&[name], flags].concat(), &address).await;
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    fn requests(&self, name: &str) -> Vec<RecordedRequest> {
        self.server
            .requests()
            .into_iter()
            .filter(|request| request.path.ends_with(name))
            .collect()
    }

    fn bodies(&self, name: &str) -> Vec<Value> {
        self.requests(name)
            .iter()
            .map(|request| serde_json::from_slice(&request.body).unwrap())
            .collect()
    }
}

async fn add_channel(home: &Home, arguments: &[&str], address: &str) -> Output {
    let mut command = home.command(&[&["alert", "add"], arguments].concat());
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // A command that refuses its arguments reads nothing.
    let _ = child
        .stdin
        .take()
        .unwrap()
        .write_all(address.as_bytes())
        .await;
    child.wait_with_output().await.unwrap()
}

async fn channel(home: &Home) -> Value {
    home.cli(&["alert", "list", "--json"])
        .await
        .parse()
        .unwrap()
}

/// Returns a world with an exposed Git repository that has not been scanned yet.
async fn world_with_exposed_git() -> World {
    let world = World::new(&["www", "dev"]).await;
    world.estate.expose_git("www.acme.test", true);
    world
}

const SECRET_PATH: &str = "T0-hidden-path";
const SCAN: [&str; 5] = ["scan", "acme.test", "--project", "acme", "--yes"];

#[tokio::test(flavor = "multi_thread")]
async fn a_scan_sends_one_signed_alert_for_new_findings() {
    let (world, receiver) = (world_with_exposed_git().await, Receiver::new(204).await);
    let secret = receiver.subscribe(&world.home, "hook", &[]).await;
    assert_eq!(
        receiver
            .subscribe(
                &world.home,
                "chat",
                &["--format", "slack", "--project", "acme"]
            )
            .await,
        ""
    );
    world.home.cli(&SCAN).await;

    let [request] = &receiver.requests("hook")[..] else {
        panic!("{:?}", receiver.server.requests())
    };
    let [id, time] = ["webhook-id", "webhook-timestamp"].map(|name| request.header(name).unwrap());
    let key =
        openssl::pkey::PKey::hmac(&decode_block(secret.strip_prefix("whsec_").unwrap()).unwrap())
            .unwrap();
    let mut signer =
        openssl::sign::Signer::new(openssl::hash::MessageDigest::sha256(), &key).unwrap();
    let signature = signer
        .sign_oneshot_to_vec(&[format!("{id}.{time}.").as_bytes(), &request.body].concat())
        .unwrap();
    assert_eq!(
        request.header("webhook-signature").unwrap(),
        format!("v1,{}", encode_block(&signature))
    );
    let data = &receiver.bodies("hook")[0]["data"];
    assert_eq!(
        (&data["finding_counts"], &data["assets"]),
        (&json!({ "high": 1 }), &json!([]))
    );
    assert_eq!(
        data["findings"][0]["id"],
        world.git_finding("www.acme.test").await
    );
    assert_eq!(
        (&data["project"]["name"], &data["version"]),
        (&json!("acme"), &json!(1))
    );
    assert_eq!(
        receiver.bodies("chat")[0]["text"],
        "New in acme: 1 finding (1 high)"
    );

    world.home.cli(&SCAN).await;
    assert_eq!(receiver.server.requests().len(), 2, "nothing was new");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_channel_receives_only_alerts_that_match_its_filters() {
    let (world, receiver) = (world_with_exposed_git().await, Receiver::new(200).await);
    world.scan().await;
    world.estate.expose_git("www.acme.test", false);
    world.scan().await;
    world.home.cli(&["project", "create", "other"]).await;
    world.home.cli(&["org", "create", "rival"]).await;
    for (name, flags) in [
        ("high", &[][..]),
        ("grave", &["--severity", "critical"]),
        ("inventory", &["--severity", "critical", "--assets"]),
        ("neighbour", &["--project", "other"]),
        ("stranger", &["--org", "rival"]),
    ] {
        receiver.subscribe(&world.home, name, flags).await;
    }
    let condition = json!({ "field": "host", "op": "glob", "value": "dev.acme.test" });
    let rules = json!({
        "kinds": { "exposed_git": { "rules": [{ "id": "devgit", "all": [condition] }] } }
    });
    world
        .call("set_mute_rules", json!({ "rules": rules }))
        .await;
    world.estate.set_names(&["www", "dev", "api"], "");
    world.estate.expose_git("www.acme.test", true);
    world.estate.expose_git("dev.acme.test", true);
    world.scan().await;
    world.service.send_due_alerts().await.unwrap();

    assert_eq!(
        receiver.server.requests().len(),
        2,
        "{:?}",
        receiver.server.requests()
    );
    let findings = &receiver.bodies("high")[0]["data"]["findings"];
    let reported: Vec<_> = findings
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| (&finding["host"], &finding["status"]))
        .collect();
    assert_eq!(reported, [(&json!("www.acme.test"), &json!("reopened"))]);
    let data = &receiver.bodies("inventory")[0]["data"];
    assert_eq!(
        (&data["asset_counts"], &data["findings"]),
        (&json!({ "subdomain": 1, "url": 1 }), &json!([]))
    );
    assert_eq!(
        data["assets"][0],
        json!({ "type": "subdomain", "value": "api.acme.test" })
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_alert_is_retried_after_an_outage_and_its_url_is_never_revealed() {
    let (world, receiver) = (world_with_exposed_git().await, Receiver::new(307).await);
    let secret = receiver.subscribe(&world.home, "hook", &[]).await;
    let scan = world
        .home
        .command(&SCAN)
        .env("VEDETTE_LOG", "trace")
        .output()
        .await
        .unwrap();
    let log = String::from_utf8_lossy(&scan.stderr);
    assert!(
        scan.status.success()
            && log.contains("HTTP status 307")
            && log.contains("vedette alert send")
    );
    assert_eq!(
        (
            receiver.server.requests().len(),
            &channel(&world.home).await["waiting"]
        ),
        (1, &json!(1))
    );

    let mut reported = vec![log.to_string()];
    for command in [
        &["alert", "list", "--json"][..],
        &["audit", "--json"],
        &["export", "acme"],
    ] {
        reported.push(world.home.cli(command).await);
    }
    for tool in ["get_project", "get_settings"] {
        reported.push(world.call(tool, json!({})).await.to_string());
    }
    for sensitive in [
        SECRET_PATH,
        &secret["whsec_".len()..],
        &format!("127.0.0.1:{}", receiver.server.port),
    ] {
        let line = reported
            .iter()
            .flat_map(|text| text.lines())
            .find(|line| line.contains(sensitive));
        assert_eq!(line, None);
        let stored = format!("SELECT count(*) FROM documents WHERE detail LIKE '%{sensitive}%'");
        assert_eq!(world.home.sql(&stored).await, Some(0));
    }

    // This simulates a process that died during the next attempt, and whose lease has expired.
    receiver.status.store(200, Ordering::Relaxed);
    world
        .home
        .sql("UPDATE alerts SET attempts = 2, due_at = 0, held_until = 1")
        .await;
    let _server = Mcp::start(&world.home, &[]).await;
    eventually("the alert is sent", async || {
        world.service.channels().await.unwrap()[0].tally.sent == 1
    })
    .await;
    let [first, second] = &receiver.requests("hook")[..] else {
        panic!("{:?}", receiver.server.requests())
    };
    assert_eq!(
        (first.header("webhook-id"), &first.body),
        (second.header("webhook-id"), &second.body)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_processes_make_each_attempt_once_and_stop_after_twelve() {
    let (world, receiver) = (world_with_exposed_git().await, Receiver::new(500).await);
    receiver.subscribe(&world.home, "hook", &[]).await;
    world.scan().await;
    let mut services = vec![world.service.clone()];
    for _ in 0..3 {
        services.push(Service::open(world.home.config()).await.unwrap());
    }
    for round in 1..=13 {
        let sends = services.iter().map(|service| service.send_due_alerts());
        futures_util::future::try_join_all(sends).await.unwrap();
        assert_eq!(receiver.server.requests().len(), round.min(12));
        world.home.sql("UPDATE alerts SET due_at = 0").await;
    }
    let given_up = channel(&world.home).await;
    assert_eq!(
        (&given_up["failed"], &given_up["fault"]),
        (
            &json!(1),
            &json!("the receiver answered with HTTP status 500")
        )
    );
    assert_eq!(
        world.home.try_cli(&["alert", "send"]).await.status.code(),
        Some(1)
    );
    receiver.status.store(200, Ordering::Relaxed);
    assert_eq!(world.home.cli(&["alert", "send"]).await, "Sent: 1.\n");
    assert_eq!(world.home.cli(&["alert", "send"]).await, "Sent: 0.\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_channel_can_be_tested_and_removed_and_an_invalid_url_is_not_echoed() {
    let (home, receiver) = (Home::new("").await, Receiver::new(200).await);
    let two = format!("https://a.test/{SECRET_PATH}\nhttps://b.test/");
    for address in [
        "",
        SECRET_PATH,
        &format!("http://hooks.test/{SECRET_PATH}"),
        &format!("file:///{SECRET_PATH}"),
        &two,
    ] {
        let refusal = add_channel(&home, &["hook"], address).await;
        let message = String::from_utf8_lossy(&refusal.stderr);
        assert!(
            refusal.status.code() == Some(2)
                && message.contains("https://")
                && !message.contains(SECRET_PATH),
            "{message}"
        );
    }
    receiver.subscribe(&home, "hook", &[]).await;
    assert_eq!(
        add_channel(&home, &["hook"], "https://hooks.test/")
            .await
            .status
            .code(),
        Some(1)
    );
    home.cli(&["alert", "test", "hook"]).await;
    assert_eq!(receiver.bodies("hook")[0]["type"], "channel.test");
    let other_key = home
        .command(&["alert", "test", "hook"])
        .env("VEDETTE_SECRET_KEY", "0".repeat(64))
        .output()
        .await;
    assert!(String::from_utf8_lossy(&other_key.unwrap().stderr).contains("cannot be decrypted"));
    home.cli(&["alert", "remove", "hook"]).await;
    assert_eq!(
        (
            home.cli(&["alert", "list"]).await.as_str(),
            receiver.server.requests().len()
        ),
        ("", 1)
    );
}
