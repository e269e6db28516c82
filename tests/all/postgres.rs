//! Moving a home from SQLite to PostgreSQL, and behaviour that must match on both databases.

use std::collections::BTreeMap;
use std::process::Output;

use serde_json::{Value, json};
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Row};
use vedette::loopback::StubResponse;
use vedette::service::{Caller, Service};
use vedette::settings::{Config, Overrides};

use crate::support::{BackingService, Estate, Home, World, eventually};

/// A home on SQLite, whichever database the other tests use, and an empty PostgreSQL.
struct Migration {
    estate: Estate,
    home: Home,
    postgres: BackingService,
}

impl Migration {
    async fn new() -> Option<Self> {
        let postgres = BackingService::new("postgres").await?;
        let estate = Estate::new(&["www", "api"]).await;
        let home = Home::new(&format!("start_interval = 0\n{}", estate.toml())).await;
        let migration = Self {
            estate,
            home,
            postgres,
        };
        migration.on_sqlite(&["project", "create", "acme"]).await;
        migration
            .on_sqlite(&["scope", "add", "acme", "acme.test", "*.acme.test"])
            .await;
        migration
            .on_sqlite(&[
                "scope",
                "exclude",
                "acme",
                &migration.estate.other_port_exclusions().join(" "),
            ])
            .await;
        Some(migration)
    }

    async fn cli(&self, database_url: &str, arguments: &[&str]) -> Output {
        self.home
            .command(arguments)
            .env("VEDETTE_DATABASE_URL", database_url)
            .output()
            .await
            .unwrap()
    }

    async fn on_sqlite(&self, arguments: &[&str]) -> String {
        stdout_of(self.cli("", arguments).await)
    }

    async fn on_postgres(&self, arguments: &[&str]) -> String {
        stdout_of(self.cli(&self.postgres.url, arguments).await)
    }

    async fn refusal(&self) -> String {
        let output = self.cli(&self.postgres.url, &["move-to-postgres"]).await;
        assert_eq!(output.status.code(), Some(1));
        String::from_utf8(output.stderr).unwrap()
    }

    async fn databases(&self) -> (AnyConnection, AnyConnection) {
        sqlx::any::install_default_drivers();
        let file = format!("sqlite://{}", self.home.path().join("vedette.db").display());
        (
            AnyConnection::connect(&file).await.unwrap(),
            AnyConnection::connect(&self.postgres.url).await.unwrap(),
        )
    }
}

fn stdout_of(output: Output) -> String {
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

async fn run(database: &mut AnyConnection, sql: &str) {
    sqlx::raw_sql(AssertSqlSafe(sql))
        .execute(database)
        .await
        .unwrap();
}

/// Returns each table's columns and their types, from PostgreSQL's own catalogue.
async fn schema(postgres: &mut AnyConnection) -> BTreeMap<String, Vec<(String, String)>> {
    let sql = "SELECT table_name::text, column_name::text, data_type::text FROM \
        information_schema.columns
        WHERE table_schema = 'public' AND table_name <> '_sqlx_migrations' ORDER BY \
        ordinal_position";
    let mut tables = BTreeMap::<String, Vec<_>>::new();
    for row in sqlx::query(sql).fetch_all(postgres).await.unwrap() {
        tables
            .entry(row.get(0))
            .or_default()
            .push((row.get(1), row.get(2)));
    }
    tables
}

async fn rows(
    database: &mut AnyConnection,
    table: &str,
    columns: &[(String, String)],
) -> Vec<Vec<Option<String>>> {
    let cells: Vec<String> = columns
        .iter()
        .map(|(name, _)| format!("CAST(\"{name}\" AS TEXT)"))
        .collect();
    let sql = format!("SELECT {} FROM {table}", cells.join(", "));
    let rows = sqlx::query(AssertSqlSafe(sql))
        .fetch_all(database)
        .await
        .unwrap();
    let mut rows: Vec<Vec<_>> = rows
        .iter()
        .map(|row| (0..cells.len()).map(|cell| row.get(cell)).collect())
        .collect();
    rows.sort();
    rows
}

#[tokio::test(flavor = "multi_thread")]
async fn a_moved_home_gives_the_same_results_and_can_still_scan() {
    let Some(migration) = Migration::new().await else {
        return;
    };
    let scan = ["scan", "acme.test", "--project", "acme", "--yes"];
    migration.estate.expose_git("www.acme.test", true);
    migration.on_sqlite(&scan).await;
    let commands = [
        ["assets", "acme", "--json"],
        ["findings", "acme", "--json"],
        ["runs", "acme", "--json"],
    ];
    migration.on_postgres(&["move-to-postgres"]).await;
    for command in commands {
        assert_eq!(
            migration.on_postgres(&command).await,
            migration.on_sqlite(&command).await
        );
    }
    assert!(
        migration
            .on_postgres(&commands[1])
            .await
            .contains("exposed_git")
    );

    migration.estate.set_names(&["www"], "");
    migration.on_postgres(&scan).await;
    assert_eq!(
        migration
            .on_postgres(&["assets", "acme", "--type", "subdomain"])
            .await,
        "www.acme.test\n"
    );
    assert!(migration.refusal().await.contains("already holds data"));
    assert!(
        migration
            .on_postgres(&["diff", "acme"])
            .await
            .contains("api.acme.test")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_move_copies_every_cell_of_every_table_or_nothing() {
    let Some(migration) = Migration::new().await else {
        return;
    };
    let config = Config {
        database_url: Some(migration.postgres.url.clone()),
        ..migration.home.config()
    };
    vedette::store::Store::open(&config)
        .await
        .unwrap()
        .close()
        .await;
    let (mut sqlite, mut postgres) = migration.databases().await;
    let tables = schema(&mut postgres).await;
    assert!(tables.len() > 15);
    // Every table gets a row, so that a table which the move skips is noticed.
    for (table, columns) in &tables {
        let cell = |(name, kind): &(String, String)| match kind.as_str() {
            "text" => format!("'{name}, \"quoted\"\r\n\\.\n\\N \t''Zoë'' 🦀'"),
            _ => "-9007199254740993".to_owned(),
        };
        let cells: Vec<String> = columns.iter().map(cell).collect();
        run(
            &mut sqlite,
            &format!("INSERT INTO {table} VALUES ({})", cells.join(", ")),
        )
        .await;
    }

    run(&mut sqlite, "UPDATE leases SET expires_at = 9000000000000").await;
    assert!(migration.refusal().await.contains("a run is under way"));
    // SQLite accepts text in an integer column and PostgreSQL does not, so this move fails.
    run(
        &mut sqlite,
        "UPDATE leases SET expires_at = 0; UPDATE handouts SET task_key = 'word'",
    )
    .await;
    let refusal = migration.refusal().await;
    assert!(
        refusal.contains("nothing was moved") && refusal.contains("handouts"),
        "{refusal}"
    );
    for (table, columns) in &tables {
        assert_eq!(
            rows(&mut postgres, table, columns).await.len(),
            usize::from(table == "orgs"),
            "{table}"
        );
    }

    run(&mut sqlite, "UPDATE handouts SET task_key = 1, report = ''").await;
    migration.on_postgres(&["move-to-postgres"]).await;
    for (table, columns) in &tables {
        assert_eq!(
            rows(&mut postgres, table, columns).await,
            rows(&mut sqlite, table, columns).await,
            "{table}"
        );
    }
}

#[tokio::test]
async fn a_move_names_the_missing_setting() {
    let home = Home::new("").await;
    for (url, advice) in [
        ("", "set VEDETTE_DATABASE_URL"),
        ("postgres://db.invalid/vedette", "set VEDETTE_HOME"),
    ] {
        let output = home
            .command(&["move-to-postgres"])
            .env("VEDETTE_DATABASE_URL", url)
            .output()
            .await
            .unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(advice));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn both_databases_sort_by_bytes_and_survive_a_path_too_long_to_index() {
    let world = World::new(&["www"]).await;
    let words = (0..900).map(|n: u32| hex::encode(&openssl::sha::sha256(&n.to_be_bytes())[..3]));
    let letters = |word: String| {
        word.bytes()
            .map(|byte| char::from(b'g' + byte % 19))
            .collect::<String>()
    };
    let long = format!("/{}", words.map(letters).collect::<Vec<_>>().join("_"));
    let paths = ["/Zoo", "/_own", "/a-z", "/ab", long.as_str()];
    let links: String = paths
        .iter()
        .map(|path| format!("<a href='{path}'>link</a>"))
        .collect();
    world
        .estate
        .set_page("www.acme.test/", Some(StubResponse::html(links)));
    for path in paths {
        world.estate.set_page(
            &format!("www.acme.test{path}"),
            Some(StubResponse::html(format!("<title>{path}</title>"))),
        );
    }
    world.scan().await;

    let page = world
        .call("list_assets", json!({ "type": "path", "limit": 200 }))
        .await;
    let site = world.estate.site("www.acme.test");
    let listed = page["items"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|item| item["value"].as_str()?.strip_prefix(&site));
    assert_eq!(
        listed.filter(|path| *path != "/").collect::<Vec<_>>(),
        paths[..4]
    );
    world
        .service
        .create_project("Ärzte", Overrides::new())
        .await
        .unwrap();
    assert_eq!(
        world
            .call("graph_summary", json!({ "project": "ÄRZTE" }))
            .await["version"],
        0
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_starts_in_several_projects_respect_max_runs() {
    let world = World::with_config("max_runs = 1", &[]).await;
    let names = ["one", "two", "three", "four"];
    for name in names {
        world
            .service
            .create_project(name, Overrides::from_iter([("max_rate".into(), 1.into())]))
            .await
            .unwrap();
        world.home.cli(&["scope", "add", name, "*.acme.test"]).await;
    }
    let (other, operator) = (
        Service::open(world.home.config()).await.unwrap(),
        Caller::operator(),
    );
    let starts = names
        .iter()
        .zip([&world.service, &other].into_iter().cycle())
        .map(|(name, service)| {
            service.call(
                &operator,
                "start_recon",
                [("project".to_owned(), Value::from(*name))]
                    .into_iter()
                    .collect(),
                None,
            )
        });
    let outcomes = futures_util::future::join_all(starts).await;
    let refusals: Vec<String> = outcomes
        .into_iter()
        .filter_map(Result::err)
        .map(|error| error.to_string())
        .collect();
    assert!(
        refusals.len() == 3 && refusals.iter().all(|text| text.starts_with("busy: ")),
        "{refusals:?}"
    );
    eventually("the one run works", async || {
        !world.estate.dns.queried_names().is_empty()
    })
    .await;
}
