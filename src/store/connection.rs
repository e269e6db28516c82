//! Opens the database, brings its schema up to date, and begins transactions.

use std::fs::{DirBuilder, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{AnyConnection, AnyPool, AssertSqlSafe, Connection, SqlSafeStr};

use super::sql::args;
use super::{Project, ReadTx, Result, StoreError, WriteTx};
use crate::model::ProjectId;
use crate::settings::Config;

#[derive(Clone, Debug)]
pub struct Store {
    readers: AnyPool,
    gate_readers: AnyPool,
    /// For SQLite one connection, at which this process's writers queue in order.
    writers: AnyPool,
    /// For renewals, which must not queue behind writers that wait for a lock. For SQLite it is `writers`.
    brief: AnyPool,
    sqlite: bool,
    home: PathBuf,
    reserve: PathBuf,
    /// How large SQLite's file and the reserve may be together.
    max_bytes: Option<u64>,
}

/// What only one transaction may do at a time, over all projects.
#[derive(Clone, Copy, Debug)]
pub enum GlobalLock {
    Write = 1,
    /// To count the runs under way, and add one. It is taken after the project's lock.
    Admit,
}

impl Store {
    pub async fn open(config: &Config) -> Result<Self> {
        let home = &config.home;
        // Several processes may meet a new home at once.
        let _alone = enter(home)
            .map_err(|error| StoreError::Open(format!("{}: {error}", home.display())))?;
        sqlx::any::install_default_drivers();
        let file = home.join("vedette.db");
        let file = percent_encode(file.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
        let url = config
            .database_url
            .clone()
            .unwrap_or_else(|| format!("sqlite://{file}?mode=rwc"));
        let sqlite = url.starts_with("sqlite:");
        let pool = |size| {
            let options = AnyPoolOptions::new()
                .max_connections(size)
                .acquire_timeout(PATIENCE);
            options
                .test_before_acquire(!sqlite)
                .after_connect(move |connection, _| {
                    Box::pin(async move {
                        sqlx::raw_sql(if sqlite { SQLITE_SETUP } else { POSTGRES_SETUP })
                            .execute(connection)
                            .await?;
                        Ok(())
                    })
                })
        };
        let reserve = home.join("reserve");
        // A pool tries again until its time is up, and then no longer says what went wrong.
        let mut first = match connect(&url, sqlite).await {
            Err(StoreError::Full) if std::fs::remove_file(&reserve).is_ok() => {
                connect(&url, sqlite).await?
            }
            other => other?,
        };
        migrate(&mut first, sqlite).await?;
        let writers = pool(if sqlite { 1 } else { 8 }).connect_lazy(&url)?;
        let readers = pool(if sqlite { 4 } else { 8 }).connect_lazy(&url)?;
        let brief = if sqlite {
            writers.clone()
        } else {
            pool(4).connect_lazy(&url)?
        };
        let gate_readers = pool(2).connect_lazy(&url)?;
        // SQLite would fold its log into the file, and remove it, if the last connection closed.
        drop(readers.acquire().await?);
        first.close().await?;
        let max_bytes = config
            .max_store_mb
            .map(|megabytes| u64::from(megabytes.get()) << 20);
        Ok(Self {
            readers,
            gate_readers,
            writers,
            brief,
            sqlite,
            home: home.clone(),
            reserve,
            max_bytes,
        })
    }

    /// A snapshot, which no write disturbs.
    pub async fn begin_read(&self) -> Result<ReadTx> {
        self.read_from(&self.readers).await
    }

    /// A snapshot that does not queue behind long reads, such as exports.
    pub(super) async fn begin_gate_read(&self) -> Result<ReadTx> {
        self.read_from(&self.gate_readers).await
    }

    /// A write for what can also be done later. `None` if another write keeps SQLite for more than a moment.
    pub(crate) async fn write_unless_busy(&self) -> Result<Option<WriteTx>> {
        if !self.sqlite {
            return self.begin_short_write().await.map(Some);
        }
        match tokio::time::timeout(MOMENT * 2, self.begin_on_sqlite(MOMENT)).await {
            Ok(Err(StoreError::Database(error))) if is_busy(&error) => Ok(None),
            Ok(begun) => begun.map(Some),
            Err(_) => Ok(None),
        }
    }

    pub(super) fn is_sqlite(&self) -> bool {
        self.sqlite
    }

    pub(crate) fn home(&self) -> &Path {
        &self.home
    }

    /// A write that concerns no one project. Such writes take turns. Never begin a second write while holding one.
    pub async fn begin_write(&self) -> Result<WriteTx> {
        let mut tx = self.begin(&self.writers, "BEGIN").await?;
        tx.take_global_lock(GlobalLock::Write).await?;
        Ok(tx)
    }

    /// A short write that waits for no turn. If its process freezes or is cut off, PostgreSQL ends it and frees its locks.
    pub async fn begin_short_write(&self) -> Result<WriteTx> {
        self.begin(
            &self.brief,
            "BEGIN; SET LOCAL idle_in_transaction_session_timeout = 8000",
        )
        .await
    }

    /// A write that has the project to itself, with the project as it now stands.
    pub async fn lock_project(&self, project_id: &ProjectId) -> Result<(WriteTx, Project)> {
        let mut tx = self.begin(&self.writers, "BEGIN").await?;
        if !self.sqlite {
            tx.run(
                "SELECT 1 FROM projects WHERE id = $1 FOR UPDATE",
                args![project_id],
            )
            .await?;
        }
        let project = tx.project(project_id).await?;
        Ok((tx, project))
    }

    /// Sets a little disk space aside, so that a run which fills the disk can still say so.
    pub fn keep_reserve(&self) {
        if self.sqlite
            && !self.reserve.exists()
            && std::fs::write(&self.reserve, vec![1; RESERVE_BYTES]).is_err()
        {
            self.spend_reserve();
        }
    }

    pub fn spend_reserve(&self) {
        // Without one there is nothing to free.
        let _ = std::fs::remove_file(&self.reserve);
    }

    pub async fn close(&self) {
        self.readers.close().await;
        self.gate_readers.close().await;
        self.writers.close().await;
        self.brief.close().await;
    }

    async fn read_from(&self, pool: &AnyPool) -> Result<ReadTx> {
        let begin = if self.sqlite {
            "BEGIN"
        } else {
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        };
        Ok(ReadTx::new(pool.begin_with(begin).await?))
    }

    async fn begin(&self, pool: &AnyPool, on_postgres: &'static str) -> Result<WriteTx> {
        if self.sqlite {
            self.begin_on_sqlite(PATIENCE).await
        } else {
            Ok(WriteTx::new(ReadTx::new(
                pool.begin_with(on_postgres).await?,
            )))
        }
    }

    async fn begin_on_sqlite(&self, patience: Duration) -> Result<WriteTx> {
        let limit = self.max_bytes.map(|most| {
            let reserved = if self.reserve.exists() {
                RESERVE_BYTES as u64
            } else {
                0
            };
            format!(
                "PRAGMA max_page_count = {};",
                (most - reserved) / PAGE_BYTES
            )
        });
        let begin = format!(
            "PRAGMA busy_timeout = {}; {} BEGIN IMMEDIATE",
            patience.as_millis(),
            limit.unwrap_or_default()
        );
        Ok(WriteTx::new(ReadTx::new(
            self.writers.begin_with(AssertSqlSafe(begin)).await?,
        )))
    }
}

impl ReadTx {
    /// SQL for the time in milliseconds by the database's clock, on which all machines agree.
    pub(super) fn clock(&self) -> &'static str {
        if self.is_sqlite() {
            "CAST(unixepoch('subsec') * 1000 AS BIGINT)"
        } else {
            "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)"
        }
    }
}

impl WriteTx {
    /// Waits until no other transaction has this turn, and keeps it to the end. On SQLite every write has them all.
    pub async fn take_global_lock(&mut self, turn: GlobalLock) -> Result<()> {
        if !self.is_sqlite() {
            self.run(
                "SELECT 1 FROM pg_advisory_xact_lock($1)",
                args![turn as i64],
            )
            .await?;
        }
        Ok(())
    }
}

/// Waits for a server that is still starting, and for nothing else.
async fn connect(url: &str, sqlite: bool) -> Result<AnyConnection> {
    let attempt = async || {
        let mut connection = AnyConnection::connect(url).await?;
        sqlx::raw_sql(if sqlite { SQLITE_SETUP } else { POSTGRES_SETUP })
            .execute(&mut connection)
            .await?;
        Ok(connection)
    };
    let attempts = async {
        loop {
            match attempt().await {
                Err(error) if StoreError::is_outage(&error) && !sqlite => {
                    tokio::time::sleep(MOMENT).await
                }
                Err(StoreError::Database(error)) => {
                    return Err(StoreError::Open(error.to_string()));
                }
                outcome => return outcome,
            }
        }
    };
    let late = |_| StoreError::Open("the database does not answer".to_owned());
    tokio::time::timeout(FIRST_CONNECTION, attempts)
        .await
        .map_err(late)?
}

async fn migrate(connection: &mut AnyConnection, sqlite: bool) -> Result<()> {
    // The migrator writes even if it has nothing to do, and a command that only reads must not wait for a write.
    let latest = sqlx::query_scalar("SELECT max(version) FROM _sqlx_migrations")
        .fetch_one(&mut *connection)
        .await;
    if latest.is_ok_and(|latest: i64| latest == MIGRATIONS.len() as i64) {
        return Ok(());
    }
    let migrations = (1..).zip(MIGRATIONS).map(|(version, (name, sql))| {
        // Text is compared by its bytes, as SQLite and Rust compare it, whatever the server's locale.
        let sql = if sqlite {
            (*sql).to_owned()
        } else {
            sql.replace(" TEXT", " TEXT COLLATE \"C\"")
        };
        Migration::new(
            version,
            (*name).into(),
            MigrationType::Simple,
            AssertSqlSafe(sql).into_sql_str(),
            false,
        )
    });
    let migrator = Migrator::with_migrations(migrations.collect());
    migrator
        .run_direct(None, connection, false)
        .await
        .map_err(|error| match error {
            MigrateError::VersionMissing(_) => {
                StoreError::Open("a newer Vedette has written it; upgrade this one".to_owned())
            }
            MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => {
                match error.into() {
                    StoreError::Database(error) => StoreError::Open(error.to_string()),
                    named => named,
                }
            }
            other => StoreError::Open(other.to_string()),
        })
}

/// SQLITE_BUSY, with or without an extended code.
fn is_busy(error: &sqlx::Error) -> bool {
    let code = error.as_database_error().and_then(|error| error.code());
    code.and_then(|code| code.parse::<u32>().ok())
        .is_some_and(|code| code & 0xff == 5)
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
const POSTGRES_SETUP: &str =
    "SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;";
const PATIENCE: Duration = Duration::from_secs(300);
const MOMENT: Duration = Duration::from_millis(200);
const FIRST_CONNECTION: Duration = Duration::from_secs(15);
const PAGE_BYTES: u64 = 4096;
const RESERVE_BYTES: usize = 512 * 1024;
