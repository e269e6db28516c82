//! Known vulnerabilities, from feed files that the operator has loaded. Every record here is
//! invented.

use serde_json::{Value, json};
use vedette::loopback::StubResponse;

use crate::support::{World, column};

fn cve(id: &str, product: &str, fixed_in: &str, tags: &[&str]) -> Value {
    let criteria = format!("cpe:2.3:a:{product}:*:*:*:*:*:*:*:*");
    json!({ "cve": {
        "id": id, "lastModified": "2031-01-02T03:04:05.678", "vulnStatus": "Analyzed",
        "cveTags": [{ "tags": tags }],
        "descriptions": [{ "lang": "en", "value": "A fault" }],
        "metrics": { "cvssMetricV31": [{ "type": "Primary", "cvssData": { "baseScore": 9.8 } }] },
        "weaknesses": [{ "description": [{ "lang": "en", "value": "CWE-22" }] }],
        "configurations": [{ "nodes": [{ "operator": "OR", "cpeMatch": [
            { "vulnerable": true, "criteria": criteria, "versionEndExcluding": fixed_in },
        ] }] }],
    } })
}

async fn load_feeds(world: &World) {
    let cves = [
        cve("CVE-2031-0001", "apache:http_server", "2.4.50", &[]),
        cve(
            "CVE-2031-0002",
            "apache:http_server",
            "2.4.50",
            &["disputed"],
        ),
        cve("CVE-2031-0003", "jquery:jquery", "3.5.0", &[]),
        cve("CVE-2031-0004", "php:php", "8.1.9", &[]),
    ];
    load_feeds_with(world, cves).await;
}

async fn load_feeds_with(world: &World, cves: [Value; 4]) {
    let range =
        json!({ "type": "SEMVER", "events": [{ "introduced": "0" }, { "fixed": "3.5.0" }] });
    let files = [
        json!({
            "startIndex": 0,
            "totalResults": 4,
            "format": "NVD_CVE",
            "timestamp": "2031-02-03T00:00:00.000",
            "vulnerabilities": cves
        }),
        json!({
            "catalogVersion": "2031.02.03",
            "dateReleased": "2031-02-03T15:00:00.1Z",
            "vulnerabilities": [{ "cveID": "CVE-2031-0001" }]
        }),
        json!({
            "id": "GHSA-aaaa", "modified": "2031-01-02T03:04:05Z", "aliases": ["CVE-2031-0003"],
            "database_specific": { "cwe_ids": ["CWE-22"] },
            "affected": [{
                "package": { "ecosystem": "npm", "name": "jquery" },
                "ranges": [range]
            }],
        }),
    ];
    let tables = [
        "CWE-ID,Name,Status\n22,Leaving a folder,Stable,\n",
        "'ID,Name,Status,Related Weaknesses\n126,Climbing a path,Stable,::22::,\n",
        "#model_version:v2031.01.01,score_date:2031-02-03T00:00:00Z\ncve,epss,percentile\n\
         CVE-2031-0003,0.1,0.5\nCVE-2031-0004,0.7,0.9\n",
    ];
    for file in files
        .iter()
        .map(Value::to_string)
        .chain(tables.map(str::to_owned))
    {
        let path = world.home.path().join("feed");
        std::fs::write(&path, file).unwrap();
        world
            .home
            .cli(&["feeds", "update", "--from", path.to_str().unwrap()])
            .await;
    }
}

/// Makes both sites send this `Server` header. `www` also has PHP and jQuery.
fn serve(world: &World, server: &str, php: &str, jquery: &str) {
    let front = |body| StubResponse::html(body).header("server", server);
    let script = StubResponse::new(200, "text/javascript", format!("/*! jQuery v{jquery} */"));
    world
        .estate
        .set_page("acme.test/", Some(front("<title>Acme</title>")));
    world.estate.set_page(
        "www.acme.test/",
        Some(front("<script src=/app.js></script>").header("x-powered-by", php)),
    );
    world.estate.set_page("www.acme.test/app.js", Some(script));
}

/// Returns the open CVE findings, ordered by CVE id.
async fn open(world: &World) -> Vec<Value> {
    let listed = world
        .call(
            "list_findings",
            json!({ "limit": 200, "include_muted": true }),
        )
        .await;
    let mut items = listed["items"].as_array().unwrap().clone();
    items.retain(|item| item["check"].as_str().unwrap().starts_with("vulnerable_"));
    items.sort_by_key(|item| {
        item["title"]
            .as_str()
            .unwrap()
            .split("CVE")
            .nth(1)
            .map(str::to_owned)
    });
    items
}

#[tokio::test(flavor = "multi_thread")]
async fn each_cve_is_one_finding_with_what_the_catalogues_say() {
    let world = World::new(&["www"]).await;
    serve(&world, "Apache/2.4.49", "PHP/8.1.2", "3.4.1");
    let status = world.scan().await;
    let gaps = status["coverage"]["gaps"].as_array().unwrap();
    assert_eq!(
        gaps.iter()
            .filter(|gap| gap["kind"] == "feed_missing")
            .count(),
        1,
        "{status:#}"
    );
    assert!(!status.to_string().contains("vulnerable_") && open(&world).await.is_empty());

    load_feeds(&world).await;
    world.scan().await;
    let mut found = Vec::new();
    for item in open(&world).await {
        let finding = world
            .call("get_finding", json!({ "finding": item["id"] }))
            .await;
        assert_eq!(
            finding["cwe"],
            json!([{ "id": "CWE-22", "name": "Leaving a folder" }])
        );
        assert_eq!(
            finding["capec"],
            json!([{ "id": "CAPEC-126", "name": "Climbing a path" }])
        );
        let advisory = &finding["advisory"];
        found.push(json!([
            item["host"],
            advisory["cves"],
            advisory["kev"],
            advisory["unproven"],
            finding["evidence"]["fixed_in"]
        ]));
    }
    let expected = [
        json!(["127.0.0.1", ["CVE-2031-0001"], true, true, "2.4.50"]),
        json!(["www.acme.test", ["CVE-2031-0003"], false, false, "3.5.0"]),
        json!(["www.acme.test", ["CVE-2031-0004"], false, true, "8.1.9"]),
    ];
    assert_eq!(found, expected);
    let critical = world
        .call("list_findings", json!({ "severity": "critical" }))
        .await;
    assert_eq!(
        column(&critical, "check"),
        ["vulnerable_component", "vulnerable_service"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_version_outside_the_range_fixes_a_cve() {
    let world = World::new(&["www"]).await;
    let seen = async || {
        open(&world)
            .await
            .iter()
            .map(|item| item["seen"].clone())
            .collect::<Vec<_>>()
    };
    load_feeds(&world).await;
    serve(&world, "Apache/2.4.49", "PHP/8.1.2", "3.4.1");
    world.scan().await;
    let php = open(&world).await.remove(2)["id"].take();
    world
        .call(
            "update_findings",
            json!({ "findings": [php], "mute": true, "reason": "Known" }),
        )
        .await;

    serve(&world, "Apache/2.4", "PHP", "");
    world.scan().await;
    assert_eq!(seen().await, ["unconfirmed"; 3]);

    serve(&world, "Apache/2.4.58", "PHP", "3.7.1");
    std::fs::write(world.home.path().join("feeds/nvd.feed"), "damaged").unwrap();
    std::fs::remove_file(world.home.path().join("feeds/osv.feed")).unwrap();
    world.scan().await;
    assert_eq!(seen().await.len(), 3);

    load_feeds(&world).await;
    world.scan().await;
    assert_eq!(
        open(&world)
            .await
            .iter()
            .map(|item| &item["id"])
            .collect::<Vec<_>>(),
        [&php]
    );
    let fixed = world
        .call("list_findings", json!({ "status": ["fixed"] }))
        .await;
    assert_eq!(
        column(&fixed, "check"),
        ["vulnerable_component", "vulnerable_service"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn equal_risks_are_ordered_by_known_exploitation_and_then_epss() {
    let world = World::new(&[]).await;
    let ids = [
        "CVE-2031-0001",
        "CVE-2031-0004",
        "CVE-2031-0003",
        "CVE-2031-0002",
    ];
    load_feeds_with(
        &world,
        ids.map(|id| cve(id, "apache:http_server", "2.4.50", &[])),
    )
    .await;
    serve(&world, "Apache/2.4.49", "PHP", "3.7.1");
    world.scan().await;
    let listed = world
        .call("list_findings", json!({ "severity": "critical" }))
        .await;
    let titles: Vec<String> = listed["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item["title"].to_string())
        .collect();
    assert!(
        titles.len() == 4 && titles.iter().zip(ids).all(|(title, id)| title.contains(id)),
        "{listed:#}"
    );
}
