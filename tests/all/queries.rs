//! Filters, graph traversals and lists, and the hints that they give to an agent that knows only
//! the tool definitions.

use serde_json::{Value, json};
use vedette::model::Role;
use vedette::service::Caller;

use crate::support::{World, assert_starts_with, column};

/// Returns a world of imported assets. `www` and `old` share an address and a certificate, and
/// `www` hides its software version.
async fn world() -> World {
    let world = World::new(&[]).await;
    let site = |host: &str, address: &str, software: &str, digit: &str, end: &str| {
        let tls = json!({ "fingerprint_hash": { "sha256": digit.repeat(64) }, "not_after": end });
        let url = format!("https://{host}.acme.test");
        json!({
            "url": url,
            "input": url,
            "failed": false,
            "host_ip": address,
            "a": [address],
            "port": "443",
            "status_code": 200,
            "title": host,
            "tech": [software],
            "tls": tls,
        })
    };
    let ssh =
        json!({ "ip": "127.0.0.2", "ports": [{ "port": 22, "proto": "tcp", "status": "open" }] });
    let path = json!({ "url": "https://new.acme.test/admin", "failed": false, "status_code": 401 });
    let redis = json!({
        "template-id": "open-redis",
        "info": { "name": "Open", "severity": "high" },
        "type": "tcp",
        "host": "127.0.0.2",
        "matched-at": "127.0.0.2:22",
    });
    let lines = [
        site(
            "old",
            "127.0.0.1",
            "Nginx:1.9.15",
            "a",
            "2001-01-01T00:00:00Z",
        ),
        site("www", "127.0.0.1", "Nginx", "a", "2001-01-01T00:00:00Z"),
        site(
            "new",
            "127.0.0.2",
            "Nginx:1.24.0",
            "b",
            "2999-01-01T00:00:00Z",
        ),
        path,
        ssh,
        redis,
    ];
    world.home.cli(&["scope", "add", "acme", "127.0.0.2"]).await;
    let nmap = r#"<nmaprun scanner="nmap"><host><status state="up"/><address addr="127.0.0.2" addrtype="ipv4"/><ports>
        <port protocol="tcp" portid="22"><state state="open"/><service name="ssh" product="OpenSSH" version="9.2p1" method="probed"/></port>
        </ports></host></nmaprun>"#;
    let fence = vedette::scope::list::parse_all(&world.estate.other_port_exclusions()).unwrap();
    // The port exclusions can be lifted because these tests never scan.
    world
        .service
        .change_org_exclusions(&[], &fence)
        .await
        .unwrap();
    for content in lines.iter().map(Value::to_string).chain([nmap.to_owned()]) {
        world
            .call("import_results", json!({ "content": content }))
            .await;
    }
    world
}

fn condition(field: &str, op: &str, value: Value) -> Value {
    json!([{ "field": field, "op": op, "value": value }])
}

#[tokio::test(flavor = "multi_thread")]
async fn filters_accept_lists_relative_times_and_product_names() {
    let world = world().await;
    let found = async |conditions| {
        column(
            &world
                .call("list_assets", json!({ "where": conditions }))
                .await,
            "value",
        )
    };
    assert_eq!(
        found(condition("versions.nginx", "lt", json!("1.24"))).await,
        ["https://old.acme.test"]
    );
    assert_eq!(
        found(condition("versions.openssh", "lt", json!("9.10"))).await,
        ["127.0.0.2:22/tcp"]
    );
    assert_eq!(
        found(condition("technologies", "eq", json!("openssh"))).await,
        ["127.0.0.2:22/tcp"]
    );
    assert_eq!(
        found(condition("status_code", "eq", json!([401, 403]))).await,
        ["https://new.acme.test/admin"]
    );
    assert_eq!(
        found(condition("not_after", "lt", json!("now+30d"))).await,
        ["a".repeat(64)]
    );
    let unusual = json!({
        "type": "service",
        "where": condition("port", "ne", json!([80, 443])),
        "fields": ["version", "banner"]
    });
    let brief = json!([{
        "type": "service",
        "value": "127.0.0.2:22/tcp",
        "attributes": { "version": "9.2p1" }
    }]);
    assert_eq!(world.call("list_assets", unusual).await["items"], brief);

    let latest = json!({
        "start": { "type": "certificate" },
        "sort_by": "-not_after",
        "fields": [],
        "limit": 1
    });
    assert_eq!(
        world.call("query_graph", latest).await["items"],
        json!([{ "type": "certificate", "value": "b".repeat(64) }])
    );
    let oldest = world
        .call(
            "query_graph",
            json!({ "start": { "type": "url" }, "sort_by": "versions.nginx" }),
        )
        .await;
    let titles: Vec<_> = oldest["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|site| &site["attributes"]["title"])
        .collect();
    assert_eq!(titles, ["old", "new", "www"]);

    let versions = world
        .call(
            "query_graph",
            json!({ "start": { "type": "url" }, "group_by": "versions" }),
        )
        .await;
    assert_eq!(
        column(&versions, "group"),
        ["Nginx: 1.24.0", "Nginx: 1.9.15", "null"]
    );

    let changes = world
        .call("list_changes", json!({ "since": "Monday", "count": true }))
        .await;
    assert_eq!(
        (&changes["counts"]["subdomain"], &changes["items"]),
        (&json!({ "added": 3 }), &json!([])),
        "{changes}"
    );
    assert_eq!(
        changes["total"],
        column(
            &world.call("list_changes", json!({ "limit": 200 })).await,
            "value"
        )
        .len()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_host_filter_includes_assets_on_the_hosts_addresses() {
    let world = world().await;
    let assets_on = async |host: &str, kind: &str| {
        column(
            &world
                .call("list_assets", json!({ "host": host, "type": kind }))
                .await,
            "value",
        )
    };
    assert_eq!(assets_on("new.acme.test", "ip").await, ["127.0.0.2"]);
    assert_eq!(
        assets_on("new.acme.test", "service").await,
        ["127.0.0.2:22/tcp", "127.0.0.2:443/tcp"]
    );
    assert_eq!(
        assets_on("www.acme.test", "certificate").await,
        ["a".repeat(64)]
    );
    let mut paged = json!({ "host": "new.acme.test", "type": "service", "limit": 1 });
    paged["cursor"] = world.call("list_assets", paged.clone()).await["next_cursor"].take();
    let second = world.call("list_assets", paged).await;
    assert_eq!(
        json!([
            column(&second, "value"),
            second["total"],
            second["next_cursor"]
        ]),
        json!([["127.0.0.2:443/tcp"], 2, null])
    );

    let findings = world
        .call("list_findings", json!({ "host": "new.acme.test" }))
        .await;
    assert_eq!(
        (&findings["total"], &findings["on_addresses"][0]["host"]),
        (&json!(0), &json!("127.0.0.2"))
    );
    assert_eq!(
        world.asset("new.acme.test").await["on_addresses"],
        findings["on_addresses"]
    );
    assert!(world.asset("www.acme.test").await["on_addresses"].is_null());
    assert!(
        world
            .call(
                "list_findings",
                json!({ "host": "new.acme.test", "severity": "critical" })
            )
            .await["on_addresses"]
            .is_null()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_empty_result_has_a_hint_and_an_unknown_field_is_an_error() {
    let world = world().await;
    let hint = async |tool, arguments| {
        world.call(tool, arguments).await["next"]
            .as_str()
            .unwrap_or_default()
            .to_owned()
    };
    assert_starts_with(
        hint("list_findings", json!({ "host": "typo.acme.test" })).await,
        "The graph has no such host",
    );
    assert_starts_with(
        hint("list_assets", json!({ "host": "typo.acme.test" })).await,
        "The graph has no such host",
    );
    assert_eq!(
        hint("list_findings", json!({ "host": "www.acme.test" })).await,
        ""
    );
    let older = condition("versions.nginx", "lt", json!("1.0"));
    assert_starts_with(
        hint("list_assets", json!({ "where": older })).await,
        "Software that hides its version",
    );
    assert_starts_with(
        hint(
            "query_graph",
            json!({ "start": { "where": older }, "count": true }),
        )
        .await,
        "Software that hides",
    );
    let wrong_relation = json!({
        "start": { "value": "www.acme.test" },
        "steps": [{ "relation": "has_certificate" }]
    });
    assert!(
        hint("query_graph", wrong_relation)
            .await
            .ends_with("have: contains (in), resolves_to (out).")
    );

    let wrong = condition("expires", "lt", json!("2030"));
    for (tool, arguments) in [
        (
            "list_assets",
            json!({ "type": "certificate", "where": wrong }),
        ),
        (
            "list_assets",
            json!({ "type": "certificate", "fields": ["expires"] }),
        ),
        (
            "query_graph",
            json!({ "start": { "type": "certificate" }, "group_by": "expires" }),
        ),
        (
            "query_graph",
            json!({ "start": { "type": "certificate" }, "sort_by": "-expires" }),
        ),
        (
            "query_graph",
            json!({
                "start": { "type": "url" },
                "steps": [{ "type": "certificate", "where": wrong }]
            }),
        ),
    ] {
        let refusal = world.refusal(tool, arguments).await;
        assert!(
            refusal.contains("no certificate has the field `expires`")
                && refusal.contains("not_after"),
            "{refusal}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn hints_do_not_reveal_unvetted_findings_to_a_client() {
    let world = world().await;
    let client = Caller {
        role: Role::Client,
        ..Caller::operator()
    };
    let call_as_client =
        async |tool, arguments| world.call_as(&client, tool, arguments).await.unwrap();
    let vulnerable_asset = world.call("list_findings", json!({})).await["items"][0]["asset"].take();
    let walk = async |from: &Value, relation: &str| {
        call_as_client(
            "query_graph",
            json!({ "start": { "value": from }, "steps": [{ "relation": relation }] }),
        )
        .await
    };
    assert_eq!(
        walk(&vulnerable_asset, "has_vulnerability").await,
        walk(&json!("127.0.0.1:443"), "has_vulnerability").await
    );
    assert!(
        !walk(&vulnerable_asset, "has_path").await["next"]
            .as_str()
            .unwrap()
            .contains("has_vulnerability")
    );
    assert!(
        call_as_client("list_findings", json!({ "host": "new.acme.test" })).await["on_addresses"]
            .is_null()
    );
    assert!(
        call_as_client("list_changes", json!({ "count": true })).await["counts"]["finding"]
            .is_null()
    );
}
