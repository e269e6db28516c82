//! Copies a home's SQLite database into PostgreSQL, in one transaction. The lists of tables and
//! columns are read from the database itself.

use std::path::Path;

use futures_util::TryStreamExt;
use jiff::Timestamp;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row, SqliteConnection};

use super::{Store, StoreError};
use crate::settings::Config;

#[derive(Debug, thiserror::Error)]
pub enum TransferError {
    #[error("set VEDETTE_DATABASE_URL to the postgres:// URL of an empty database")]
    NoTarget,
    #[error("{0} does not exist; set VEDETTE_HOME to the home that is to be moved")]
    NoSource(String),
    #[error(
        "a run is under way in this home; let it end, or pause it and end the process that holds it"
    )]
    LiveRun,
    #[error("the PostgreSQL database already holds data, in `{0}`; create an empty one")]
    Occupied(String),
    #[error("nothing was moved, since the table `{0}` could not be: {1}")]
    Table(String, sqlx::Error),
    #[error("nothing was moved: {0}")]
    Database(#[from] sqlx::Error),
    #[error("nothing was moved: {0}")]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Copies the database, and returns the number of rows copied. The SQLite file keeps all of its
/// data.
pub async fn move_to_postgres(config: &Config) -> Result<u64, TransferError> {
    let is_postgres =
        |url: &&str| url.starts_with("postgres://") || url.starts_with("postgresql://");
    let url = config
        .database_url
        .as_deref()
        .filter(is_postgres)
        .ok_or(TransferError::NoTarget)?;
    let file = config.home.join(FILE);
    if !file.is_file() {
        return Err(TransferError::NoSource(file.display().to_string()));
    }
    // A new database shows which rows the migrations themselves put in.
    let scratch = tempfile::tempdir()?;
    let mut new = open_sqlite(scratch.path()).await?;
    let mut source = open_sqlite(&config.home).await?;
    // No process can write to the source, or start a run, until the copy is made.
    let mut source = source.begin_with("BEGIN IMMEDIATE").await?;
    let live_runs_sql = "SELECT (SELECT count(*) FROM runs \
        WHERE state = 'running') + (SELECT count(*) FROM leases WHERE expires_at >= $1)";
    if sqlx::query_scalar::<_, i64>(live_runs_sql)
        .bind(Timestamp::now().as_millisecond())
        .fetch_one(&mut *source)
        .await?
        > 0
    {
        return Err(TransferError::LiveRun);
    }

    Store::open(config).await?.close().await;
    let mut target = PgConnection::connect(url).await?;
    let mut target = target.begin().await?;
    let tables = tables(&mut source).await?;
    let table_list = tables
        .iter()
        .map(|table| quote(table))
        .collect::<Vec<_>>()
        .join(", ");
    sqlx::raw_sql(AssertSqlSafe(format!("LOCK TABLE {table_list}")))
        .execute(&mut *target)
        .await?;
    for table in &tables {
        if !has_only_initial_rows(table, &mut new, &mut target).await? {
            return Err(TransferError::Occupied(table.clone()));
        }
    }
    sqlx::raw_sql(AssertSqlSafe(format!("TRUNCATE {table_list}")))
        .execute(&mut *target)
        .await?;
    let mut rows = 0;
    for table in &tables {
        rows += copy(table, &mut source, &mut target)
            .await
            .map_err(|error| TransferError::Table(table.clone(), error))?;
    }
    sqlx::raw_sql(AssertSqlSafe(format!("ANALYZE {table_list}")))
        .execute(&mut *target)
        .await?;
    target.commit().await?;
    Ok(rows)
}

/// Opens a home's SQLite database and migrates it, so that source and target have the same schema.
async fn open_sqlite(home: &Path) -> Result<SqliteConnection, TransferError> {
    Store::open(&Config {
        home: home.to_owned(),
        ..Config::default()
    })
    .await?
    .close()
    .await;
    Ok(
        SqliteConnection::connect_with(&SqliteConnectOptions::new().filename(home.join(FILE)))
            .await?,
    )
}

/// Returns the tables in order of creation, so that each comes after those that it refers to.
async fn tables(source: &mut SqliteConnection) -> sqlx::Result<Vec<String>> {
    let sql = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*' \
        AND name <> '_sqlx_migrations' ORDER BY rowid";
    sqlx::query_scalar(sql).fetch_all(source).await
}

async fn columns(table: &str, source: &mut SqliteConnection) -> sqlx::Result<Vec<String>> {
    let names =
        sqlx::query_scalar::<_, String>("SELECT name FROM pragma_table_info($1) ORDER BY cid")
            .bind(table);
    Ok(names
        .fetch_all(source)
        .await?
        .iter()
        .map(|name| quote(name))
        .collect())
}

/// Returns whether a table of the target contains only the rows that a new database has.
async fn has_only_initial_rows(
    table: &str,
    new: &mut SqliteConnection,
    target: &mut PgConnection,
) -> sqlx::Result<bool> {
    let cells: Vec<String> = columns(table, new)
        .await?
        .iter()
        .map(|column| format!("coalesce(CAST({column} AS TEXT), '')"))
        .collect();
    if cells.is_empty() {
        // The table is not one of Vedette's. Copying it fails later, with an error that names it.
        return Ok(true);
    }
    let sql = format!("SELECT {} FROM {}", cells.join(" || ' ' || "), quote(table));
    let initial_rows: Vec<String> = sqlx::query_scalar(AssertSqlSafe(sql.clone()))
        .fetch_all(new)
        .await?;
    let target_rows = sqlx::query_scalar::<_, String>(AssertSqlSafe(format!(
        "{sql} LIMIT {}",
        initial_rows.len() + 1
    )));
    Ok(target_rows
        .fetch_all(target)
        .await?
        .iter()
        .all(|row| initial_rows.contains(row)))
}

/// Streams a table as CSV, in which a quoted cell is text and an empty one is NULL.
async fn copy(
    table: &str,
    source: &mut SqliteConnection,
    target: &mut PgConnection,
) -> sqlx::Result<u64> {
    let (columns, table) = (columns(table, source).await?, quote(table));
    let as_text = |column: &String| {
        format!(
            "CASE typeof({column}) WHEN 'blob' THEN '\\x' || hex({column}) WHEN 'real' THEN \
             quote({column}) ELSE CAST({column} AS TEXT) END"
        )
    };
    let select = format!(
        "SELECT {} FROM {table}",
        columns.iter().map(as_text).collect::<Vec<_>>().join(", ")
    );
    let mut sink = target
        .copy_in_raw(&format!(
            "COPY {table} ({}) FROM STDIN (FORMAT csv)",
            columns.join(", ")
        ))
        .await?;
    let mut rows = sqlx::query(AssertSqlSafe(select)).fetch(source);
    let mut buffer = String::new();
    while let Some(row) = rows.try_next().await? {
        for index in 0..columns.len() {
            if let Some(cell) = row.try_get::<Option<&str>, _>(index)? {
                buffer.push_str(&quote(cell));
            }
            buffer.push(if index + 1 < columns.len() { ',' } else { '\n' });
        }
        if buffer.len() >= BUFFER_BYTES {
            sink.send(std::mem::take(&mut buffer).into_bytes()).await?;
        }
    }
    sink.send(buffer.into_bytes()).await?;
    sink.finish().await
}

/// Puts text in double quotes, with the escaping that SQL and CSV share.
fn quote(text: &str) -> String {
    format!("\"{}\"", text.replace('"', "\"\""))
}

const FILE: &str = "vedette.db";
const BUFFER_BYTES: usize = 256 << 10;
