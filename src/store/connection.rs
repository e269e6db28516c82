//! Opens the database, brings its schema up to date, and begins transactions.

use std::fs::{DirBuilder, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{AnyPool, AssertSqlSafe, SqlSafeStr};

use super::sql::args;
use super::{Project, Result, StoreError, Tx};
use crate::settings::Config;

#[derive(Clone, Debug)]
pub struct Store {
    readers: AnyPool,
    /// For SQLite one connection, at which this process's writers queue in order.
    writers: AnyPool,
    /// For renewals, which must not queue behind writers that wait for a lock. For SQLite it is `writers`.
    brief: AnyPool,
    sqlite: bool,
    reserve: PathBuf,
    /// How large SQLite's file and the reserve may be together.
    max_bytes: Option<u64>,
}

/// What only one transaction may do at a time, over all projects.
#[derive(Clone, Copy, Debug)]
pub enum Turn {
    Write = 1,
    /// To count the runs under way, and add one. It is taken after the project's lock.
    Admit,
}

impl Store {
    pub async fn open(config: &Config) -> Result<Self> {
        let failed = |error: &dyn std::fmt::Display| StoreError::Open(error.to_string());
        let home = &config.home;
        // Several processes may meet a new home at once.
        let _alone = enter(home).map_err(|error| StoreError::Open(format!("{}: {error}", home.display())))?;
        sqlx::any::install_default_drivers();
        let file = home.join("vedette.db");
        let file = percent_encode(file.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
        let url = config.database_url.clone().unwrap_or_else(|| format!("sqlite://{file}?mode=rwc"));
        let sqlite = url.starts_with("sqlite:");
        let pool = |size| {
            let options = AnyPoolOptions::new().max_connections(size).acquire_timeout(PATIENCE);
            options.test_before_acquire(!sqlite).after_connect(move |connection, _| {
                Box::pin(async move {
                    sqlx::raw_sql(if sqlite { SQLITE_SETUP } else { POSTGRES_SETUP }).execute(connection).await?;
                    Ok(())
                })
            })
        };
        let connecting = tokio::time::timeout(FIRST_CONNECTION, pool(if sqlite { 1 } else { 8 }).connect(&url));
        let writers = connecting.await.map_err(|_| failed(&"the database does not answer"))?;
        let writers = writers.map_err(|error| failed(&error))?;
        let readers = pool(if sqlite { 4 } else { 8 }).connect_lazy(&url)?;
        let brief = if sqlite { writers.clone() } else { pool(4).connect_lazy(&url)? };
        let migrations = (1..).zip(MIGRATIONS).map(|(version, (name, sql))| {
            // Text is compared by its bytes, as SQLite and Rust compare it, whatever the server's locale.
            let sql = if sqlite { (*sql).to_owned() } else { sql.replace(" TEXT", " TEXT COLLATE \"C\"") };
            Migration::new(version, (*name).into(), MigrationType::Simple, AssertSqlSafe(sql).into_sql_str(), false)
        });
        Migrator::with_migrations(migrations.collect()).run(&writers).await.map_err(|error| match error {
            MigrateError::VersionMissing(_) => failed(&"a newer Vedette has written it; upgrade this one"),
            other => failed(&other),
        })?;
        let max_bytes = config.max_store_mb.map(|megabytes| u64::from(megabytes.get()) << 20);
        Ok(Self { readers, writers, brief, sqlite, reserve: home.join("reserve"), max_bytes })
    }

    /// A snapshot, which no write disturbs.
    pub async fn read(&self) -> Result<Tx> {
        let begin = if self.sqlite { "BEGIN" } else { "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" };
        Ok(Tx::new(self.readers.begin_with(begin).await?))
    }

    /// A write that concerns no one project. Such writes take turns. Never begin a second write while holding one.
    pub async fn write(&self) -> Result<Tx> {
        let mut tx = self.begin(&self.writers, "BEGIN").await?;
        tx.take_turn(Turn::Write).await?;
        Ok(tx)
    }

    /// A short write that waits for no turn. If its process freezes or is cut off, PostgreSQL ends it and frees its locks.
    pub async fn write_briefly(&self) -> Result<Tx> {
        self.begin(&self.brief, "BEGIN; SET LOCAL idle_in_transaction_session_timeout = 8000").await
    }

    /// A write that has the project to itself, with the project as it now stands.
    pub async fn lock(&self, project_id: &str) -> Result<(Tx, Project)> {
        let mut tx = self.begin(&self.writers, "BEGIN").await?;
        if !self.sqlite {
            tx.run("SELECT 1 FROM projects WHERE id = $1 FOR UPDATE", args![project_id]).await?;
        }
        let project = tx.project(project_id).await?;
        Ok((tx, project))
    }

    /// Sets a little disk space aside, so that a run which fills the disk can still say so.
    pub fn keep_reserve(&self) {
        if self.sqlite && !self.reserve.exists() && std::fs::write(&self.reserve, vec![1; RESERVE_BYTES]).is_err() {
            self.spend_reserve();
        }
    }

    pub fn spend_reserve(&self) {
        // Without one there is nothing to free.
        let _ = std::fs::remove_file(&self.reserve);
    }

    pub async fn close(&self) {
        self.readers.close().await;
        self.writers.close().await;
        self.brief.close().await;
    }

    async fn begin(&self, pool: &AnyPool, on_postgres: &'static str) -> Result<Tx> {
        let begin = match self.max_bytes {
            _ if !self.sqlite => on_postgres.to_owned(),
            None => "BEGIN IMMEDIATE".to_owned(),
            Some(most) => {
                let reserved = if self.reserve.exists() { RESERVE_BYTES as u64 } else { 0 };
                format!("PRAGMA max_page_count = {}; BEGIN IMMEDIATE", (most - reserved) / PAGE_BYTES)
            }
        };
        Ok(Tx::new(pool.begin_with(AssertSqlSafe(begin)).await?))
    }
}

impl Tx {
    /// Waits until no other transaction has this turn, and keeps it to the end. On SQLite every write has them all.
    pub async fn take_turn(&mut self, turn: Turn) -> Result<()> {
        if !self.is_sqlite() {
            self.run("SELECT 1 FROM pg_advisory_xact_lock($1)", args![turn as i64]).await?;
        }
        Ok(())
    }

    /// SQL for the time in milliseconds by the database's clock, on which all machines agree.
    pub(super) fn clock(&self) -> &'static str {
        if self.is_sqlite() {
            "CAST(unixepoch('subsec') * 1000 AS BIGINT)"
        } else {
            "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)"
        }
    }
}

/// Makes the home, for its owner alone, and locks it until the file is dropped.
fn enter(home: &Path) -> std::io::Result<File> {
    let mut folder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
    folder.recursive(true).create(home)?;
    let lock = File::create(home.join("vedette.lock"))?;
    lock.lock()?;
    Ok(lock)
}

/// A migration that has been released is never edited: add the next one.
const MIGRATIONS: &[(&str, &str)] = &[
    ("initial", include_str!("migrations/0001_initial.sql")),
    ("team", include_str!("migrations/0002_team.sql")),
    ("workers", include_str!("migrations/0003_workers.sql")),
    ("mirror", include_str!("migrations/0004_mirror.sql")),
    ("alerts", include_str!("migrations/0005_alerts.sql")),
    ("reads", include_str!("migrations/0006_reads.sql")),
    ("evidence", include_str!("migrations/0007_evidence.sql")),
];

/// Batch after batch changes the same pages of an index, so a longer log has fewer of them to write back.
const SQLITE_SETUP: &str = "PRAGMA busy_timeout = 120000; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
    PRAGMA wal_autocheckpoint = 8000; PRAGMA journal_size_limit = 50331648; PRAGMA cache_size = -8000;";
/// Every query is written for an index. A table can grow a thousandfold in one transaction, where no statistics follow it.
const POSTGRES_SETUP: &str = "SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;";
const PATIENCE: Duration = Duration::from_secs(300);
const FIRST_CONNECTION: Duration = Duration::from_secs(15);
const PAGE_BYTES: u64 = 4096;
const RESERVE_BYTES: usize = 512 * 1024;
