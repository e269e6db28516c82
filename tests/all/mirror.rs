//! The graph mirror, on a real Neo4j. Neo4j is slow to start, so one test runs all the steps.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use vedette::model::{AssetType, Direction, Permission, Relation};
use vedette::service::{Caller, Code, Service};
use vedette::settings::{Config, Neo4jUrl, Overrides};
use vedette::store::{NodeFilter, Project, VersionView};

use crate::support::{BackingService, Home, World, eventually};

struct MirrorTest {
    world: World,
    neo4j: BackingService,
}

impl MirrorTest {
    /// Queries Neo4j directly, bypassing Vedette, and returns the string column `row`.
    async fn query_directly(&self, text: &str) -> Vec<String> {
        let url: Neo4jUrl = self.neo4j.url.parse().unwrap();
        let graph = neo4rs::Graph::new(url.address, url.user, url.password).unwrap();
        let (mut stream, mut rows) = (
            graph.execute(neo4rs::query(text)).await.unwrap(),
            Vec::new(),
        );
        while let Some(row) = stream.next().await.unwrap() {
            rows.push(row.get("row").unwrap());
        }
        rows.sort();
        rows
    }

    async fn cypher(&self, text: &str) -> Value {
        self.world
            .call("query_graph", json!({ "cypher": text }))
            .await
    }

    /// Waits until the outbox is empty, and compares Neo4j's nodes and relations with those in SQL.
    async fn assert_equal(&self) {
        let mirror = self.world.service.orchestrator.mirror.as_ref().unwrap();
        eventually("the mirror has caught up", async || {
            !mirror.is_behind().await.unwrap()
        })
        .await;
        let mut tx = self.world.service.store().begin_read().await.unwrap();
        let (mut nodes, mut relations) = (Vec::new(), Vec::new());
        for project in tx.mirrored_projects().await.unwrap() {
            let (view, mut all) = (VersionView::current(&project), Vec::new());
            for kind in [None, Some(AssetType::Finding)] {
                all.extend(
                    tx.nodes(&view, &NodeFilter { kind, host: None }, None, 10_000)
                        .await
                        .unwrap(),
                );
            }
            let ids: Vec<i64> = all.iter().map(|node| node.id).collect();
            let value = |id: i64| {
                all.iter()
                    .find(|node| node.id == id)
                    .map(|node| &node.asset.key.value)
            };
            for (from, relation, to) in tx
                .links(&view, &ids, Direction::Out, Relation::ALL, 100_000)
                .await
                .unwrap()
            {
                let ends = value(from).zip(value(to));
                relations.extend(
                    ends.map(|(from, to)| format!("{} {from} {relation} {to}", project.id)),
                );
            }
            for asset in all.iter().map(|node| &node.asset) {
                let (org, id, key) = (&project.org_id, &project.id, &asset.key);
                nodes.push(format!(
                    "{org} {id} {} {} {:.3}",
                    key.kind, key.value, asset.last_seen
                ));
            }
        }
        nodes.sort();
        relations.sort();
        assert!(relations.len() > 5);
        let text = "MATCH (a:Asset) RETURN a.org_id + ' ' + a.project_id + ' ' + a.type + ' ' + \
            a.value + ' ' + a.last_seen AS row";
        assert_eq!(self.query_directly(text).await, nodes);
        let text = "MATCH (a:Asset)-[r]->(b:Asset) RETURN b.project_id + ' ' + a.value + ' ' + \
            toLower(type(r)) + ' ' + b.value AS row";
        assert_eq!(self.query_directly(text).await, relations);
    }

    async fn cli(&self, home: &Home, action: &str) {
        let output = home
            .command(&["mirror", action])
            .env("VEDETTE_NEO4J_URL", &self.neo4j.url)
            .output()
            .await
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }

    async fn follows_scans_and_triage(&self) {
        let world = &self.world;
        world.scan().await;
        self.assert_equal().await;
        let text = "MATCH (:Subdomain {project_id: $project, value: \
            'www.acme.test'})-[:RESOLVES_TO]->(:Ip)-[:EXPOSES]->(:Service)
            -[:SERVES]->(u:Url {host: 'www.acme.test'})-[:HAS_VULNERABILITY]->(f:Finding {check: \
            'exposed_git'})
            RETURN u.title AS title, f.value AS id, f.status AS status, f.tags AS tags";
        let page = self.cypher(text).await;
        assert_eq!(
            (&page["total"], &page["truncated"], &page["behind"]),
            (&json!(1), &json!(false), &json!(false))
        );
        let row = &page["items"][0]["row"];
        assert_eq!(
            (&row["title"], &row["status"]),
            (&json!("www.acme.test"), &json!("new"))
        );

        world
            .call(
                "update_assets",
                json!({ "assets": ["www.acme.test"], "note": "it's `ours` }) //" }),
            )
            .await;
        for (mute, remaining) in [(true, 0), (false, 1)] {
            world
                .call(
                    "update_findings",
                    json!({ "findings": [row["id"]], "mute": mute, "reason": "known" }),
                )
                .await;
            self.assert_equal().await;
            assert_eq!(self.cypher(text).await["total"], remaining);
        }
        assert_eq!(
            self.query_directly("MATCH (a:Asset) WHERE a.note IS NOT NULL RETURN a.note AS row")
                .await,
            ["it's `ours` }) //"]
        );
    }

    async fn cypher_only_reads_and_is_capped(&self) {
        let refusals = [
            ("MATCH (n) DETACH DELETE n", "only read"),
            ("WITH 1 AS one CREATE (:Planted)", "only read"),
            (
                "CALL { MATCH (n:Asset) SET n.value = 'x' } RETURN 1",
                "only read",
            ),
            ("CALL db.labels()", "procedures"),
            (
                "WITH 1 AS one LOAD CSV FROM 'file:///none.csv' AS line RETURN line",
                "LOAD CSV",
            ),
            ("MATCH (n RETURN n", "Neo4j says"),
            ("RETURN range(1, 20000) AS all", "bytes"),
            (
                "RETURN reduce(nest = [], n IN range(1, 300) | [nest]) AS deep",
                "nested",
            ),
            ("RETURN datetime() AS now", "toString"),
            (
                "UNWIND range(1, 9000000) AS a UNWIND range(1, 9000000) AS b WITH a + b AS c \
                 WHERE c < 0 RETURN c",
                "seconds",
            ),
        ];
        for (text, advice) in refusals {
            let refusal = self
                .world
                .refusal("query_graph", json!({ "cypher": text }))
                .await;
            assert!(
                refusal.starts_with("invalid_arguments: cypher: ") && refusal.contains(advice),
                "{text}: {refusal}"
            );
        }
        self.assert_equal().await;
        let page = self.cypher("UNWIND range(1, 5000) AS n RETURN n").await;
        assert_eq!(
            (&page["total"], &page["truncated"]),
            (&json!(1000), &json!(true))
        );
        let page = self
            .cypher(
                "MATCH path = (d:Domain)-[r:CONTAINS]->() RETURN d, r, path, 1.5 AS n, \
                null AS none",
            )
            .await;
        let row = &page["items"][0]["row"];
        assert_eq!(
            (&row["d"]["properties"]["value"], &row["r"]["type"]),
            (&json!("acme.test"), &json!("CONTAINS"))
        );
        assert_eq!(
            (&row["path"]["nodes"][0], &row["n"], &row["none"]),
            (&row["d"], &json!(1.5), &Value::Null)
        );
    }

    async fn catches_up_after_an_outage_during_a_scan(&mut self) {
        let world = &self.world;
        world.estate.set_names(&["www", "mail"], "");
        world.estate.expose_git("www.acme.test", false);
        world.estate.expose_git("mail.acme.test", true);
        world.set(json!({ "max_rate": 2 })).await;
        let started = world.call("start_recon", json!({})).await;
        self.neo4j.stop();
        assert_eq!(
            world.call("get_recon_status", json!({})).await["state"],
            "running"
        );
        world.set(json!({ "max_rate": null })).await;
        assert_eq!(world.wait(&started).await["state"], "completed");
        assert!(
            world
                .refusal("query_graph", json!({ "cypher": "RETURN 1" }))
                .await
                .starts_with("unavailable: ")
        );
        assert!(
            world
                .service
                .orchestrator
                .mirror
                .as_ref()
                .unwrap()
                .is_behind()
                .await
                .unwrap()
        );

        self.neo4j.start().await;
        self.assert_equal().await;
        assert_eq!(
            self.query_directly("MATCH (s:Subdomain) RETURN s.value AS row")
                .await,
            ["mail.acme.test", "www.acme.test"]
        );
        assert_eq!(
            self.query_directly("MATCH (f:Finding {check: 'exposed_git'}) RETURN f.host AS row")
                .await,
            ["mail.acme.test"]
        );
        self.world
            .call(
                "manage_version",
                json!({ "version": 1, "action": "restore" }),
            )
            .await;
        self.assert_equal().await;
    }

    async fn tenants_share_only_the_public_records(&self) {
        let world = &self.world;
        let token = Caller {
            token: Some("tok".into()),
            ..Caller::operator()
        };
        let query_as = async |caller: &Caller| {
            world
                .call_as(caller, "query_graph", json!({ "cypher": "RETURN 1" }))
                .await
                .map(drop)
                .map_err(|error| error.code)
        };
        assert_eq!(query_as(&token).await, Ok(()));
        assert_eq!(
            query_as(&Caller {
                scopes: BTreeSet::from([Permission::Read]),
                ..token.clone()
            })
            .await,
            Err(Code::Forbidden)
        );
        assert_eq!(
            query_as(&Caller {
                projects: vec![world.project.id.clone()],
                ..token.clone()
            })
            .await,
            Err(Code::Forbidden)
        );

        let (mut tx, _) = world
            .service
            .store()
            .lock_project(world.project.id())
            .await
            .unwrap();
        let mut projects = [
            tx.project(world.project.id()).await.unwrap(),
            Project::new("globex", "acme"),
        ];
        tx.create_project(&projects[1]).await.unwrap();
        for project in &mut projects {
            let (run, mut seen) = (
                vedette::store::Run::new(project, "test"),
                vedette::model::Observations::default(),
            );
            seen.finding(&serde_json::from_value(cve_finding()).unwrap());
            tx.add_to_draft(project, run.id(), seen).await.unwrap();
            let mut edit = vedette::graph::Edit {
                tx: &mut tx,
                project,
                run: Some(&run.id),
                routable: &[],
            };
            vedette::graph::publish(&mut edit, &run, vedette::graph::Ending::Partial)
                .await
                .unwrap();
        }
        tx.commit().await.unwrap();
        self.assert_equal().await;
        let text = "MATCH (c:CVE)<-[:HAS_CVE]-(f:Finding)-[:HAS_CWE]->(w:CWE)-[:HAS_CAPEC]->\
            (p:CAPEC)
            WITH c, w, p, count(DISTINCT f.org_id) AS tenants RETURN c.id + ' ' + w.name + ' ' + \
            p.id + ' ' + tenants AS row";
        assert_eq!(
            self.query_directly(text).await,
            ["CVE-2031-0001 Markup CAPEC-63 2"]
        );
        assert_eq!(
            (query_as(&token).await, query_as(&Caller::operator()).await),
            (Err(Code::Forbidden), Ok(()))
        );
    }

    async fn can_be_rebuilt(&self) {
        let other_home = Home::new("").await;
        let service = Service::open(other_home.config()).await.unwrap();
        service
            .create_project("stranger", Overrides::new())
            .await
            .unwrap();
        service.close().await;
        self.cli(&other_home, "sync").await;
        assert!(
            self.world
                .refusal("query_graph", json!({ "cypher": "RETURN 1" }))
                .await
                .contains("mirror rebuild")
        );
        self.query_directly("MATCH (u:Url) DETACH DELETE u").await;
        self.cli(&self.world.home, "rebuild").await;
        self.assert_equal().await;
        assert_eq!(
            self.cypher("MATCH (p:Project) RETURN p.name").await["total"],
            2
        );

        self.query_directly("MATCH (n) DETACH DELETE n").await;
        self.cli(&self.world.home, "sync").await;
        self.assert_equal().await;
        let text = "SHOW CONSTRAINTS YIELD name, properties WHERE name = 'asset_key' RETURN \
            properties[0] + ' ' + properties[3] AS row";
        assert_eq!(self.query_directly(text).await, ["org_id value"]);
    }
}

fn cve_finding() -> Value {
    json!({
        "check": "known_vulnerability",
        "host": "acme.test",
        "asset": { "type": "domain", "value": "acme.test" },
        "instance": "CVE-2031-0001",
        "title": "A known fault",
        "severity": "high",
        "evidence": {},
        "advisory": { "cves": ["CVE-2031-0001"], "cwes": [79] },
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn neo4j_matches_sql_through_scans_triage_an_outage_and_a_rebuild() {
    let Some(neo4j) = BackingService::new("neo4j").await else {
        return;
    };
    let mut world = World::new(&["www", "api"]).await;
    world.estate.expose_git("www.acme.test", true);
    for feed in [CWE, CAPEC] {
        let file = world.home.path().join("feed.xml");
        std::fs::write(&file, feed).unwrap();
        vedette::feeds::import(world.home.path(), &file).unwrap();
    }
    world.service.close().await;
    world.service = Service::open(Config {
        neo4j: neo4j.url.parse().ok(),
        ..world.home.config()
    })
    .await
    .unwrap();
    world.service.orchestrator.supervise();

    let mut test = MirrorTest { world, neo4j };
    test.follows_scans_and_triage().await;
    test.cypher_only_reads_and_is_capped().await;
    test.catches_up_after_an_outage_during_a_scan().await;
    test.tenants_share_only_the_public_records().await;
    test.can_be_rebuilt().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn without_neo4j_cypher_says_what_to_use_instead() {
    let world = World::new(&[]).await;
    let cases = [
        (
            json!({ "cypher": "RETURN 1" }),
            "invalid_arguments: this server has no Neo4j",
        ),
        (
            json!({ "cypher": "RETURN 1", "version": 0 }),
            "invalid_arguments: `cypher` reads the current version",
        ),
        (json!({}), "invalid_arguments: `start` is missing"),
    ];
    for (arguments, start) in cases {
        assert!(
            world
                .refusal("query_graph", arguments)
                .await
                .starts_with(start),
            "{start}"
        );
    }
    assert_eq!(
        world.home.try_cli(&["mirror", "sync"]).await.status.code(),
        Some(2)
    );
}

/// Invented catalogues in MITRE's formats.
const CWE: &str = r#"<?xml version="1.0"?><Weakness_Catalog Name="CWE" Date="2031-02-03"><Weaknesses>
<Weakness ID="79" Name="Markup"></Weakness></Weaknesses></Weakness_Catalog>"#;
const CAPEC: &str = r#"<?xml version="1.0"?><Attack_Pattern_Catalog Name="CAPEC" Date="2031-02-03"><Attack_Patterns>
<Attack_Pattern ID="63" Name="Planting a script" Status="Stable"><Related_Weakness CWE_ID="79"/></Attack_Pattern>
</Attack_Patterns></Attack_Pattern_Catalog>"#;
