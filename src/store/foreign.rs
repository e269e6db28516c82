//! Reads the SQLite database that amass 4 writes.

use std::io::Write;
use std::path::Path;

use futures_util::TryStreamExt;
use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection};
use sqlx::{Connection, Row};

/// The first bytes of every SQLite database file.
pub const MAGIC: &[u8] = b"SQLite format 3\0";

/// Writes each name in the database as a line of amass's older JSON format.
pub async fn amass_names(path: &Path, out: &mut (impl Write + Send)) -> sqlx::Result<()> {
    let options = SqliteConnectOptions::new()
        .filename(path)
        .read_only(true)
        .pragma("trusted_schema", "OFF");
    let mut connection = SqliteConnection::connect_with(&options).await?;
    let sql = "SELECT json_object('name', json_extract(CAST(content AS TEXT), '$.name'), \
        'addresses', json_array()) FROM assets WHERE type = 'FQDN'";
    let mut rows = sqlx::query(sql).fetch(&mut connection);
    while let Some(row) = rows.try_next().await? {
        writeln!(out, "{}", row.try_get::<&str, _>(0)?)?;
    }
    Ok(())
}
