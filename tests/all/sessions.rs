//! Authenticated scans: a session is sent only to its own hosts, and is never stored or shown in
//! plain text.

use std::path::Path;
use std::process::{Output, Stdio};

use serde_json::json;
use tokio::io::AsyncWriteExt;
use vedette::loopback::StubResponse;

use crate::support::World;

const SECRET: &str = "walnut-tree-by-the-river";

fn contains_secret(bytes: &[u8]) -> bool {
    bytes
        .windows(SECRET.len())
        .any(|window| window == SECRET.as_bytes())
}

pub(super) fn assert_no_file_holds(folder: &Path, secret: &str) {
    for path in std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        if path.is_dir() {
            assert_no_file_holds(&path, secret);
        } else {
            assert!(
                !String::from_utf8_lossy(&std::fs::read(&path).unwrap()).contains(secret),
                "{}",
                path.display()
            );
        }
    }
}

/// Stores a session for the site of `app.acme.test`.
async fn add(world: &World, value: &str) -> Output {
    let site = world.estate.site("app.acme.test");
    let mut add = world
        .home
        .command(&["session", "add", "acme", "staff", "--host", &site]);
    add.env("VEDETTE_LOG", "trace")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut add = add.spawn().unwrap();
    add.stdin
        .take()
        .unwrap()
        .write_all(value.as_bytes())
        .await
        .unwrap();
    add.wait_with_output().await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_value_with_a_control_character_or_over_the_limit_is_refused_and_not_echoed() {
    let world = World::new(&[]).await;
    let of_length = |length: usize| format!("{:x<length$}", format!("sid={SECRET}"));
    for value in [
        format!("sid={SECRET}\r\nHost: other.test"),
        format!("sid={SECRET}\u{1b}"),
        of_length(8193),
    ] {
        let refused = add(&world, &value).await;
        assert!(!refused.status.success() && !contains_secret(&refused.stderr));
        assert!(String::from_utf8_lossy(&refused.stderr).contains("8,192"));
    }
    assert_eq!(
        world.home.cli(&["session", "list", "acme"]).await.trim(),
        ""
    );
    assert!(add(&world, &of_length(8192)).await.status.success());
    assert_no_file_holds(world.home.path(), SECRET);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_goes_only_to_its_host_and_is_never_shown() {
    let world = World::new(&["app", "www"]).await;
    let (estate, cookie) = (&world.estate, format!("sid={SECRET}"));
    let front = format!(
        "<title>Hello {SECRET}</title><a href='/away'>Blog</a><a href='/u/{SECRET}'>Me</a>"
    );
    estate.set_page(
        "app.acme.test/",
        Some(StubResponse::html(front).header("set-cookie", &cookie)),
    );
    estate.set_page(
        "app.acme.test/away",
        Some(StubResponse::redirect(&format!(
            "{}/",
            estate.site("www.acme.test")
        ))),
    );

    let added = add(&world, &format!("{cookie}\n")).await;
    let withheld = world.scan().await["coverage"].to_string();
    assert!(
        withheld.contains("the session was not sent")
            && !format!("{:?}", estate.web.requests()).contains("sid=")
    );
    world
        .set(json!({ "dangerous_send_sessions_unverified": true }))
        .await;
    let mut scan =
        world
            .home
            .command(&["scan", "acme.test", "--project", "acme", "--yes", "--json"]);
    let scanned = scan.env("VEDETTE_LOG", "trace").output().await.unwrap();
    for output in [added, scanned] {
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        assert!(!contains_secret(&output.stdout) && !contains_secret(&output.stderr));
    }

    let received = estate.web.requests();
    let sent_cookie = |host: &str, path: &str| {
        let mut requests = received
            .iter()
            .filter(|request| request.host == host && request.path == path)
            .peekable();
        requests
            .peek()
            .is_some()
            .then(|| requests.any(|request| request.header("cookie") == Some(&cookie)))
    };
    assert_eq!(sent_cookie("app.acme.test", "/away"), Some(true));
    assert_eq!(
        (
            sent_cookie("app.acme.test", "/.env"),
            sent_cookie("www.acme.test", "/")
        ),
        (Some(false), Some(false))
    );
    assert!(
        received
            .iter()
            .all(|request| request.host == "app.acme.test"
                || !format!("{request:?}").contains(SECRET))
    );

    let mut outputs = world.home.cli(&["session", "list", "acme", "--json"]).await;
    for tool in [
        "get_project",
        "get_settings",
        "preflight",
        "list_assets",
        "list_findings",
        "list_changes",
    ] {
        outputs += &world.call(tool, json!({})).await.to_string();
    }
    outputs += &world
        .call(
            "get_asset",
            json!({ "asset": estate.site("app.acme.test") }),
        )
        .await
        .to_string();
    assert!(outputs.contains("Hello masked-session") && !outputs.contains(SECRET));
    assert_no_file_holds(world.home.path(), SECRET);
}
