//! Data providers and external scanners in a run. The scanners here are `echo` and `curl`.

use serde_json::{Value, json};
use vedette::loopback::{StubResponse, WebServer};
use vedette::sources;

use crate::support::{Mcp, Provider, World, column};

fn gaps(status: &Value, kind: &str) -> String {
    status["coverage"]["gaps"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|gap| gap["kind"] == kind)
        .map(Value::to_string)
        .collect()
}

fn sources_except(ids: &[&str]) -> Vec<&'static str> {
    sources::ALL
        .iter()
        .map(|source| source.id)
        .filter(|id| !ids.contains(id))
        .collect()
}

fn add_manifest(
    world: &World,
    name: &str,
    program: &str,
    manifest_fields: &str,
    arguments: &[&str],
) {
    let folder = world.home.path().join("tools");
    std::fs::create_dir_all(&folder).unwrap();
    let common =
        "purpose = ''\nversion_arguments = ['--version']\nversion_pattern = '(\\S+)'\ntimeout = 60";
    std::fs::write(
        folder.join(format!("{name}.toml")),
        format!("{common}\nprogram = '{program}'\n{manifest_fields}\narguments = {arguments:?}"),
    )
    .unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn an_organisations_ranges_need_approval_and_provider_data_is_unconfirmed() {
    let provider = WebServer::start(None, |request| {
        let data = match request.path.as_str() {
            "/data/searchcomplete/data.json" => {
                json!({
                    "categories": [{
                        "category": "ASNs",
                        "suggestions": [{ "value": "AS64500", "description": "Acme" }]
                    }]
                })
            }
            "/data/announced-prefixes/data.json" => {
                json!({
                    "prefixes": [{ "prefix": "198.18.0.0/15" }, { "prefix": "2001:db8::/32" }]
                })
            }
            "/192.0.2.7" => {
                return StubResponse::html(
                    json!({
                        "ports": [22, 23],
                        "vulns": ["CVE-2031-0001"],
                        "hostnames": ["other.test"]
                    })
                    .to_string(),
                );
            }
            _ => return StubResponse::not_found(),
        };
        StubResponse::html(json!({ "data": data }).to_string())
    });
    let provider = provider.await.unwrap();
    let toml = format!(
        "start_interval = 0\nroutable_nets = ['192.0.2.0/24']\n{}",
        Provider::urls(provider.port)
    );
    let world = World::with_config(&toml, &[]).await;
    // No packet goes to that address: every stage that sends one is off.
    world.estate.set_names(&[], "www.acme.test A 192.0.2.7");
    world
        .call("apply_preset", json!({ "preset": "full-passive-scan" }))
        .await;
    world
        .set(json!({ "sources_off": sources_except(&["ripestat", "internetdb"]) }))
        .await;
    world
        .service
        .change_org_exclusions(
            &vedette::scope::list::parse("port:23").unwrap(),
            &[world.estate.other_port_exclusions()[0].parse().unwrap()],
        )
        .await
        .unwrap();
    world
        .home
        .cli(&["scope", "add", "acme", "org:Acme", "www.acme.test"])
        .await;
    world.scan().await;

    let project = world.call("get_project", json!({})).await;
    let pending: Vec<_> = project["items"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|item| item["state"] == "pending")
        .collect();
    assert_eq!(
        column(&json!({ "items": pending }), "entry"),
        ["198.18.0.0/16", "198.19.0.0/16"]
    );
    assert_eq!(
        world.values("cidr").await,
        ["198.18.0.0/15", "2001:db8::/32"]
    );
    assert_eq!(world.values("service").await, ["192.0.2.7:22/tcp"]);
    let service = world.asset("192.0.2.7:22").await;
    assert_eq!(
        json!([service["status"], service["attributes"]["second_hand"]]),
        json!(["unconfirmed", true])
    );
    assert_eq!(
        world.asset("192.0.2.7").await["attributes"]["reported_by_internetdb"]["cves"],
        json!(["CVE-2031-0001"])
    );
    assert!(
        provider
            .requests()
            .iter()
            .all(|request| !format!("{request:?}").contains("127%2E0")
                && request.path != "/127.0.0.1")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_scan_completes_and_reports_gaps_when_providers_and_the_model_are_down() {
    let down = WebServer::start(None, |_| StubResponse::new(503, "text/plain", ""))
        .await
        .unwrap();
    let keys: String = sources::ALL
        .iter()
        .map(|source| format!("{} = 'walnut-tree-key'\n", source.id))
        .collect();
    let model = format!(
        "[model]\nurl = 'http://127.0.0.1:{}'\nkey = 'walnut-tree-key'",
        down.port
    );
    let world = World::with_config(
        &format!("{model}\n[keys]\n{keys}{}", Provider::urls(down.port)),
        &["www"],
    )
    .await;
    world
        .set(json!({ "sources_off": [], "use_model": true }))
        .await;
    let status = world.scan().await;
    assert_eq!(world.values("url").await.len(), 2);
    assert_eq!(status["cause"], "sources_dead");
    assert!(
        gaps(&status, "source_cut_short").contains("503")
            && gaps(&status, "model_failed").contains("503"),
        "{status:#}"
    );
    let doctor = world.home.try_cli(&["doctor", "--online"]).await;
    let printed = String::from_utf8_lossy(&doctor.stdout);
    assert!(
        doctor.status.code() == Some(1)
            && printed.contains("broken  key      shodan")
            && printed.contains("broken  model"),
        "{printed}"
    );
    assert!(
        !format!(
            "{status}{printed}{}",
            String::from_utf8_lossy(&doctor.stderr)
        )
        .contains("walnut")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn scanner_output_is_filtered_by_scope_and_stored_and_a_missing_scanner_is_a_gap() {
    let world = World::new(&["ledger-7f3", "pay"]).await;
    world.estate.set_page(
        "acme.test/unlinked",
        Some(StubResponse::html("<title>Found</title>")),
    );
    let site = world.estate.site("acme.test");
    let nuclei_result = |id: &str, url: &str, response: &str| {
        json!({
            "template-id": id,
            "info": { "severity": "high" },
            "matched-at": url,
            "response": response
        })
    };
    let records = [
        json!({ "host": "ledger-7f3.acme.test" }),
        json!({ "host": "pay.acme.test" }),
        json!({ "host": "other.test" }),
        json!({ "url": format!("{site}/unlinked") }),
        json!({ "url": format!("{site}/invented") }),
        nuclei_result("real", &site, "walnut"),
        nuclei_result("limited", &site, "Rate limit"),
        nuclei_result("foreign", "http://other.test/", ""),
    ];
    world.estate.set_page(
        "acme.test/said",
        Some(StubResponse::html(
            records.map(|line| format!("{line}\n")).concat(),
        )),
    );
    let manifest_fields = "takes = 'site'\nreach = 'proxy'\nactive = true\noutput = 'json'";
    add_manifest(
        &world,
        "fetch",
        "curl",
        manifest_fields,
        &[
            "-sf",
            "-x",
            "{proxy}",
            &format!("{site}/said"),
            "-e",
            "{url}",
        ],
    );
    add_manifest(
        &world,
        "absent",
        "no-such-scanner",
        manifest_fields,
        &["{proxy}"],
    );
    world
        .call("update_scope", json!({ "exclude": ["pay.acme.test"] }))
        .await;
    assert!(
        world
            .refusal(
                "update_settings",
                json!({ "settings": { "scanners": ["fetch"] } })
            )
            .await
            .starts_with("forbidden")
    );
    // The sandbox is still used wherever one is available.
    world
        .set(json!({ "scanners": ["fetch", "absent"], "dangerous_run_scanners_unsandboxed": true }))
        .await;
    let status = world.scan().await;

    assert!(
        gaps(&status, "scanner_failed").contains("not installed"),
        "{status:#}"
    );
    assert_eq!(world.values("subdomain").await, ["ledger-7f3.acme.test"]);
    let paths = world.values("path").await;
    assert!(
        paths.contains(&format!("{site}/unlinked")) && !paths.contains(&format!("{site}/invented")),
        "{paths:?}"
    );
    assert_eq!(
        column(
            &world
                .call("list_findings", json!({ "check": "nuclei" }))
                .await,
            "title"
        ),
        ["nuclei reports real"]
    );
    let files = world.call("list_files", json!({})).await["items"].take();
    let raw = files
        .as_array()
        .unwrap()
        .iter()
        .find(|file| file["source"] == "fetch" && file["asset"] == site)
        .unwrap();
    let kept = world
        .home
        .cli(&["files", "acme", raw["id"].as_str().unwrap()])
        .await;
    assert!(kept.contains("other.test") && !kept.contains("walnut"));
    assert_eq!(world.estate.requests("pay.acme.test"), 0);
    let doctor = String::from_utf8(world.home.try_cli(&["doctor"]).await.stdout).unwrap();
    assert!(
        doctor.contains("broken  scanner  absent") && doctor.contains("ok      service  database"),
        "{doctor}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_screenshot_reaches_an_agent_as_an_image() {
    let world = World::new(&[]).await;
    world.estate.set_page(
        "acme.test/front.png",
        Some(StubResponse::new(200, "image/png", b"\x89PNG\r\n".to_vec())),
    );
    let manifest_fields = "takes = 'site'\nreach = 'proxy'\nactive = true\noutput = 'png'";
    add_manifest(
        &world,
        "camera",
        "curl",
        manifest_fields,
        &["-sf", "-x", "{proxy}", "-o", "{output}", "{url}front.png"],
    );
    let arguments = json!({ "project": "acme", "site": world.estate.site("acme.test") });
    assert!(
        world
            .refusal("get_screenshot", arguments.clone())
            .await
            .starts_with("not_found")
    );
    assert!(
        gaps(
            &world.partial_scan(json!({ "stage": "scanners" })).await,
            "stage_off"
        )
        .contains("none is switched on")
    );
    world.set(json!({ "scanners": ["camera"] })).await;
    world.scan().await;
    let response = Mcp::start(&world.home, &[])
        .await
        .request(
            "tools/call",
            json!({ "name": "get_screenshot", "arguments": arguments }),
        )
        .await;
    assert_eq!(
        response["result"]["content"][1],
        json!({ "type": "image", "data": "iVBORw0K", "mimeType": "image/png" })
    );
}
