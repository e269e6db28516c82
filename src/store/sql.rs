//! The two kinds of transaction, and the helpers with which the other files of the store run SQL.

use std::borrow::Cow;
use std::fmt::Write;
use std::fs::File;
use std::ops::{ControlFlow, Deref, DerefMut};
use std::str::FromStr;

use futures_util::TryStreamExt;
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::query::Query;
use sqlx::{Any, AssertSqlSafe, Row as _, Transaction};

use super::{Result, StoreError};
use crate::model::{AssetKey, OrgId, ProjectId, RunId, VersionId};

/// A consistent snapshot of the store. It has only the methods that read.
pub struct ReadTx {
    transaction: Transaction<'static, Any>,
    pub(super) visibility: Visibility,
}

/// A transaction that writes. It dereferences to a [`ReadTx`] that sees its own changes, and it
/// changes nothing if it is dropped without [`WriteTx::commit`].
pub struct WriteTx {
    reader: ReadTx,
    /// The lock is stored here only so that it lasts as long as the transaction.
    _pending_change: Option<PendingChangeLock>,
}

/// Tells the gates that a write which narrows their rules is waiting or under way. It is released
/// when it is dropped.
pub(super) enum PendingChangeLock {
    /// With SQLite, a shared lock on a file in the home.
    File { _file: File },
    /// With PostgreSQL, a transaction that holds a shared advisory lock.
    Advisory { _transaction: Box<ReadTx> },
}

/// Which findings a transaction can see.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Visibility {
    All,
    Vetted,
}

/// The value of a bound parameter.
#[derive(Clone, Debug)]
pub(super) enum Arg {
    Int(Option<i64>),
    Text(String),
}

/// A result row, with typed accessors for its columns.
pub(super) struct Row(AnyRow);

/// The text of a query. It must be built only from literals and numbers: every other value is a
/// bound parameter.
pub(super) trait Sql: Into<Cow<'static, str>> + Send {}
impl<T: Into<Cow<'static, str>> + Send> Sql for T {}

macro_rules! args {
    ($($value:expr),* $(,)?) => { vec![$($crate::store::sql::Arg::from($value)),*] };
}
pub(super) use args;

impl ReadTx {
    pub(super) fn new(transaction: Transaction<'static, Any>) -> Self {
        Self {
            transaction,
            visibility: Visibility::All,
        }
    }

    pub(super) fn is_sqlite(&self) -> bool {
        self.transaction.backend_name() == <sqlx::Sqlite as sqlx::Database>::NAME
    }

    pub(super) async fn fetch_all<T>(
        &mut self,
        sql: impl Sql,
        args: Vec<Arg>,
        read: fn(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let rows = query(sql.into(), args)
            .fetch_all(&mut *self.transaction)
            .await?;
        rows.into_iter().map(|row| read(&Row(row))).collect()
    }

    pub(super) async fn fetch_first<T>(
        &mut self,
        sql: impl Sql,
        args: Vec<Arg>,
        read: fn(&Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.fetch_all(sql, args, read).await?.into_iter().next())
    }

    /// Returns the column `n` of the first row, or 0 if there is no row or the column is NULL.
    pub(super) async fn fetch_int(&mut self, sql: impl Sql, args: Vec<Arg>) -> Result<i64> {
        Ok(self
            .fetch_first(sql, args, |row| row.maybe_int("n"))
            .await?
            .flatten()
            .unwrap_or(0))
    }

    /// Streams the rows to `visit`, without keeping them all in memory.
    pub(super) async fn for_each_row(
        &mut self,
        sql: impl Sql,
        args: Vec<Arg>,
        mut visit: impl FnMut(&Row) -> Result<ControlFlow<()>> + Send,
    ) -> Result<()> {
        let mut rows = query(sql.into(), args).fetch(&mut *self.transaction);
        while let Some(row) = rows.try_next().await? {
            if visit(&Row(row))?.is_break() {
                break;
            }
        }
        Ok(())
    }
}

impl WriteTx {
    pub(super) fn new(reader: ReadTx) -> Self {
        Self {
            reader,
            _pending_change: None,
        }
    }

    pub(super) fn with_pending_change(self, pending_change: Option<PendingChangeLock>) -> Self {
        Self {
            reader: self.reader,
            _pending_change: pending_change,
        }
    }

    pub(super) fn into_reader(self) -> ReadTx {
        self.reader
    }

    /// Commits without the audit row of the change under way, which is left to a later transaction.
    pub(crate) async fn commit_without_audit(self) -> Result<()> {
        Ok(self.reader.transaction.commit().await?)
    }

    /// Runs a statement, and returns the number of rows that it affected.
    pub(super) async fn execute(&mut self, sql: impl Sql, args: Vec<Arg>) -> Result<u64> {
        Ok(query(sql.into(), args)
            .execute(&mut *self.transaction)
            .await?
            .rows_affected())
    }

    /// Runs `INSERT INTO {into} VALUES … {tail}` in batches. Each row begins with the `shared`
    /// values.
    pub(super) async fn insert(
        &mut self,
        into: &str,
        shared: Vec<Arg>,
        rows: Vec<Vec<Arg>>,
        tail: &str,
    ) -> Result<()> {
        let width = rows.first().map_or(0, Vec::len);
        let mut rows = rows.into_iter();
        // Only a few batch sizes are used, so that the prepared statements stay in the cache.
        for size in [128, 32, 8, 1] {
            if rows.len() < size {
                continue;
            }
            let sql = self.insert_sql(into, shared.len(), width, size) + tail;
            while rows.len() >= size {
                let mut args = shared.clone();
                args.extend(rows.by_ref().take(size).flatten());
                self.execute(sql.clone(), args).await?;
            }
        }
        Ok(())
    }

    fn insert_sql(&self, into: &str, shared: usize, width: usize, rows: usize) -> String {
        if self.is_sqlite() {
            // The parameters are anonymous, because SQLite searches all the others for each named
            // one. `OR FAIL` spares SQLite from copying the pages that a statement changes, and is
            // safe because any error rolls back the whole transaction.
            let values = vec![format!("({})", vec!["?"; width].join(",")); rows].join(",");
            return format!(
                "INSERT OR FAIL INTO {into} SELECT {}* FROM (VALUES {values}) WHERE 1 ",
                "?,".repeat(shared)
            );
        }
        let values = (0..rows).map(|row| {
            let own = (1..=width).map(|column| shared + row * width + column);
            format!(
                "({})",
                (1..=shared)
                    .chain(own)
                    .map(|position| format!("${position}"))
                    .collect::<Vec<_>>()
                    .join(",")
            )
        });
        format!(
            "INSERT INTO {into} VALUES {} ",
            values.collect::<Vec<_>>().join(",")
        )
    }
}

impl Deref for WriteTx {
    type Target = ReadTx;

    fn deref(&self) -> &ReadTx {
        &self.reader
    }
}

impl DerefMut for WriteTx {
    fn deref_mut(&mut self) -> &mut ReadTx {
        &mut self.reader
    }
}

impl Row {
    pub(super) fn int(&self, column: &str) -> Result<i64> {
        Ok(self.0.try_get(column)?)
    }

    pub(super) fn maybe_int(&self, column: &str) -> Result<Option<i64>> {
        Ok(self.0.try_get(column)?)
    }

    pub(super) fn text(&self, column: &str) -> Result<String> {
        Ok(self.maybe_text(column)?.unwrap_or_default())
    }

    /// Returns `None` for both NULL and the empty string.
    pub(super) fn maybe_text(&self, column: &str) -> Result<Option<String>> {
        Ok(self
            .0
            .try_get::<Option<String>, _>(column)?
            .filter(|text| !text.is_empty()))
    }

    pub(super) fn parsed<T: FromStr>(&self, column: &str) -> Result<T> {
        self.text(column)?
            .parse()
            .map_err(|_| StoreError::Unreadable(format!("a value of `{column}`")))
    }

    /// Reads a column of space-separated words.
    pub(super) fn words<T: FromIterator<String>>(&self, column: &str) -> Result<T> {
        Ok(self
            .text(column)?
            .split_whitespace()
            .map(str::to_owned)
            .collect())
    }

    pub(super) fn json<T: DeserializeOwned>(&self, column: &str) -> Result<T> {
        Ok(serde_json::from_str(&self.text(column)?)?)
    }

    pub(super) fn maybe_json<T: DeserializeOwned>(&self, column: &str) -> Result<Option<T>> {
        Ok(self
            .maybe_text(column)?
            .map(|text| serde_json::from_str(&text))
            .transpose()?)
    }

    /// Reads an asset's key from the columns `kind` and `value`.
    pub(super) fn key(&self) -> Result<AssetKey> {
        Ok(AssetKey {
            kind: self.parsed("kind")?,
            value: self.text("value")?,
        })
    }

    pub(super) fn time(&self, column: &str) -> Result<Timestamp> {
        Timestamp::from_millisecond(self.int(column)?)
            .map_err(|error| StoreError::Unreadable(error.to_string()))
    }
}

pub(super) fn json(value: &impl Serialize) -> Arg {
    Arg::Text(serde_json::to_string(value).unwrap_or_default())
}

/// Encodes a value as JSON, or as the empty string if it is the default, as most values are.
pub(super) fn json_unless_default<T: Serialize + Default + PartialEq>(value: &T) -> Arg {
    if *value == T::default() {
        Arg::Text(String::new())
    } else {
        json(value)
    }
}

/// Joins words with spaces, as [`Row::words`] reads them.
pub(super) fn words<'a>(words: impl IntoIterator<Item = &'a String>) -> Arg {
    Arg::Text(
        words
            .into_iter()
            .map(String::as_str)
            .collect::<Vec<_>>()
            .join(" "),
    )
}

/// Formats ids as `(NULL,1,2,3)` for `IN`. The `NULL` keeps an empty list valid.
pub(super) fn id_list(ids: &[i64]) -> String {
    let mut text = "(NULL".to_owned();
    for id in ids {
        // Writing to a string cannot fail.
        let _ = write!(text, ",{id}");
    }
    text + ")"
}

/// Formats words as `('a','b')` for `IN`. They are not escaped, so they must be the program's own
/// constants.
pub(super) fn word_list(words: impl IntoIterator<Item = &'static str>) -> String {
    format!("('{}')", words.into_iter().collect::<Vec<_>>().join("','"))
}

/// Adds an argument, and returns its placeholder.
pub(super) fn bind(args: &mut Vec<Arg>, value: impl Into<Arg>) -> String {
    args.push(value.into());
    format!("${}", args.len())
}

/// Appends ` AND {comparison} $n` to `sql` for each condition that has a value.
pub(super) fn add_conditions(
    sql: &mut String,
    args: &mut Vec<Arg>,
    conditions: impl IntoIterator<Item = (&'static str, Option<Arg>)>,
) {
    for (comparison, value) in conditions {
        if let Some(value) = value {
            sql.push_str(&format!(" AND {comparison} {}", bind(args, value)));
        }
    }
}

fn query(sql: Cow<'static, str>, args: Vec<Arg>) -> Query<'static, Any, AnyArguments> {
    // A statement with a list of ids is not cached, because its text never repeats.
    let reusable = !sql.contains("(NULL");
    let query = sqlx::query(AssertSqlSafe(sql)).persistent(reusable);
    args.into_iter().fold(query, |query, arg| match arg {
        Arg::Int(number) => query.bind(number),
        Arg::Text(text) => query.bind(text),
    })
}

impl From<i64> for Arg {
    fn from(number: i64) -> Self {
        Self::Int(Some(number))
    }
}

impl From<Option<i64>> for Arg {
    fn from(number: Option<i64>) -> Self {
        Self::Int(number)
    }
}

impl From<bool> for Arg {
    fn from(flag: bool) -> Self {
        i64::from(flag).into()
    }
}

impl From<Timestamp> for Arg {
    fn from(time: Timestamp) -> Self {
        time.as_millisecond().into()
    }
}

impl From<String> for Arg {
    /// Replaces NUL characters, which PostgreSQL does not accept in text.
    fn from(text: String) -> Self {
        Self::Text(if text.contains('\0') {
            text.replace('\0', "\u{fffd}")
        } else {
            text
        })
    }
}

impl From<&String> for Arg {
    fn from(text: &String) -> Self {
        text.clone().into()
    }
}

impl From<&str> for Arg {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<VersionId> for Arg {
    fn from(version: VersionId) -> Self {
        version.0.into()
    }
}

macro_rules! bind_as_text {
    ($($id:ty),*) => {$(
        impl From<&$id> for Arg {
            fn from(id: &$id) -> Self {
                id.as_str().into()
            }
        }

        /// The schema stores a missing id as empty text, not as NULL.
        impl From<Option<&$id>> for Arg {
            fn from(id: Option<&$id>) -> Self {
                id.map_or("", <$id>::as_str).into()
            }
        }
    )*};
}
bind_as_text!(OrgId, ProjectId, RunId);
