//! Common queries read only a few database pages of a large graph.

use serde_json::{Value, json};
use vedette::graph::{self, Edit};
use vedette::store::LARGE_GRAPH;

use crate::support::{Mcp, World, column};
use vedette::model::VersionId;

/// Returns how many bytes the process has read so far. SQLite reads each page that it has not
/// cached yet.
fn bytes_read(mcp: &Mcp) -> Option<u64> {
    let io_stats = std::fs::read_to_string(format!("/proc/{}/io", mcp.child.id()?)).ok()?;
    io_stats
        .lines()
        .find_map(|line| line.strip_prefix("rchar: "))?
        .parse()
        .ok()
}

async fn import(world: &World, lines: impl Iterator<Item = String>) {
    let text = std::io::Cursor::new(lines.map(|line| line + "\n").collect::<String>());
    world
        .service
        .import(&world.project, text, false)
        .await
        .unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn common_queries_read_few_pages_of_a_large_graph() {
    let world = World::new(&[]).await;
    let url = |label: &str| world.estate.site(&format!("{label}.acme.test"));
    let site = |label: &str, title: &str| {
        json!({ "url": url(label), "status_code": 200, "title": title }).to_string()
    };
    let nuclei_result = |number: i64| {
        let info =
            json!({ "name": "A panel", "severity": if number == 7 { "critical" } else { "low" } });
        json!({ "template-id": "panel", "info": info, "matched-at": url(&format!("h{number}")) })
            .to_string()
    };
    import(&world, (0..2000).map(nuclei_result)).await;
    import(
        &world,
        (0..LARGE_GRAPH).map(|number| format!("h{number}.acme.test")),
    )
    .await;
    // A restore makes a second version with the same contents, without a full scan.
    let (mut tx, mut project) = world
        .service
        .store()
        .lock_project(world.project.id())
        .await
        .unwrap();
    let first = tx
        .version(project.id(), VersionId(0))
        .await
        .unwrap()
        .unwrap();
    let mut edit = Edit {
        tx: &mut tx,
        project: &mut project,
        run: None,
        routable: &[],
    };
    graph::restore(&mut edit, &first, "test").await.unwrap();
    tx.commit().await.unwrap();
    // These assets are added after the Bloom index is built.
    import(
        &world,
        [site("h77", "Payroll of Ünal"), site("zebra", "Zoo")].into_iter(),
    )
    .await;

    let titled = |op: &str, title: &str| {
        json!({
            "where": [{ "field": "title", "op": op, "value": title }]
        })
    };
    let queries = [
        (
            "graph_summary",
            json!({}),
            "/findings",
            json!({ "low": 1999, "critical": 1 }),
        ),
        (
            "list_assets",
            json!({ "type": "subdomain" }),
            "/total",
            json!(LARGE_GRAPH + 1),
        ),
        (
            "list_assets",
            json!({ "host": "zebra.acme.test" }),
            "/total",
            json!(2),
        ),
        (
            "list_assets",
            json!({ "search": "H19999." }),
            "/total",
            json!(1),
        ),
        (
            "list_assets",
            json!({ "search": "zebra" }),
            "/total",
            json!(2),
        ),
        (
            "list_assets",
            json!({ "search": "acme" }),
            "/total_is_lower_bound",
            json!(true),
        ),
        ("list_assets", titled("eq", "zoo"), "/total", json!(1)),
        (
            "list_assets",
            titled("contains", "of ÜNAL"),
            "/total",
            json!(1),
        ),
        (
            "list_assets",
            json!({ "status": "stale" }),
            "/total",
            json!(0),
        ),
        (
            "list_findings",
            json!({ "limit": 5 }),
            "/total",
            json!(2000),
        ),
        (
            "list_findings",
            json!({ "severity": "high" }),
            "/total",
            json!(1),
        ),
        (
            "list_findings",
            json!({ "status": ["fixed"] }),
            "/total",
            json!(0),
        ),
        (
            "list_findings",
            json!({ "host": "h7.acme.test" }),
            "/total",
            json!(1),
        ),
        (
            "get_asset",
            json!({ "asset": "h7.acme.test" }),
            "/finding_count",
            json!(1),
        ),
        (
            "compare_versions",
            json!({ "type": "url" }),
            "/total",
            json!(2),
        ),
    ];
    for (tool, arguments, pointer, expected) in queries {
        let mut mcp = Mcp::start(&world.home, &[]).await;
        mcp.call("get_project", json!({})).await;
        let before = bytes_read(&mcp);
        assert_eq!(
            mcp.call(tool, arguments.clone()).await.pointer(pointer),
            Some(&expected),
            "{tool} {arguments}"
        );
        if let Some((before, after)) = before
            .zip(bytes_read(&mcp))
            .filter(|_| world.home.config().database_url.is_none())
        {
            println!("{tool} {arguments}: {} pages", (after - before) / 4096);
            assert!(
                after - before < MAX_PAGES * 4096,
                "{tool} {arguments} read {} pages",
                (after - before) / 4096
            );
        }
    }

    // A list whose total is only a lower bound still pages to its end, and `query_graph` counts it
    // exactly.
    let (mut cursor, mut values) = (json!(""), Vec::new());
    while cursor != Value::Null {
        let mut page = world
            .call(
                "list_assets",
                json!({ "type": "subdomain", "search": "h199", "cursor": cursor }),
            )
            .await;
        values.extend(column(&page, "value"));
        assert!(page["total"].as_u64().unwrap() >= values.len() as u64);
        cursor = page["next_cursor"].take();
        assert!(
            page["total"] == 111 || (page["total_is_lower_bound"] == true && cursor != Value::Null),
            "{page}"
        );
    }
    assert!(values.len() == 111 && values.is_sorted());
    let start = json!({
        "type": "subdomain",
        "where": [{ "field": "value", "op": "glob", "value": "h199*" }]
    });
    assert_eq!(
        world
            .call("query_graph", json!({ "start": start, "count": true }))
            .await["total"],
        111
    );
}

/// The most pages that a query may read. The name index alone has more than twice as many.
const MAX_PAGES: u64 = 150;
