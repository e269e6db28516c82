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

/// A handle to the database. Clones share the same connection pools.
#[derive(Clone, Debug)]
pub struct Store {
    readers: AnyPool,
    /// The gates read their policy through a pool of their own, so that long reads cannot delay it.
    gate_readers: AnyPool,
    /// With SQLite this is a single connection, for which this process's writers queue in order.
    writers: AnyPool,
    /// Lease renewals use this pool, because they must not queue behind writers that wait for a
    /// lock. With SQLite it is the same pool as `writers`.
    short_writers: AnyPool,
    sqlite: bool,
    home: PathBuf,
    /// The file that sets disk space aside. See [`Self::keep_reserve`].
    reserve: PathBuf,
    /// The limit on the combined size of the SQLite file and the reserve.
    max_bytes: Option<u64>,
}

/// A lock that only one transaction can hold at a time, across all projects.
#[derive(Clone, Copy, Debug)]
pub enum GlobalLock {
    /// Serialises the writes that concern no single project.
    Write = 1,
    /// Guards counting the active runs and adding one. It is taken after the project's lock.
    Admit,
}

impl Store {
    pub async fn open(config: &Config) -> Result<Self> {
        let home = &config.home;
        // The lock is needed because several processes may open a new home at once.
        let _home_lock = create_and_lock_home(home)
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
                .acquire_timeout(WAIT_TIMEOUT);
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
        // The first connection is made without a pool, because a pool retries until its timeout and
        // then no longer reports the cause.
        let mut first_connection = match connect(&url, sqlite).await {
            Err(StoreError::Full) if std::fs::remove_file(&reserve).is_ok() => {
                connect(&url, sqlite).await?
            }
            other => other?,
        };
        migrate(&mut first_connection, sqlite).await?;
        let writers = pool(if sqlite { 1 } else { 8 }).connect_lazy(&url)?;
        let readers = pool(if sqlite { 4 } else { 8 }).connect_lazy(&url)?;
        let short_writers = if sqlite {
            writers.clone()
        } else {
            pool(4).connect_lazy(&url)?
        };
        let gate_readers = pool(2).connect_lazy(&url)?;
        // A reader connects first, because SQLite checkpoints and removes its write-ahead log when
        // the last connection closes.
        drop(readers.acquire().await?);
        first_connection.close().await?;
        let max_bytes = config
            .max_store_mb
            .map(|megabytes| u64::from(megabytes.get()) << 20);
        Ok(Self {
            readers,
            gate_readers,
            writers,
            short_writers,
            sqlite,
            home: home.clone(),
            reserve,
            max_bytes,
        })
    }

    /// Begins a read-only snapshot, which concurrent writes do not affect.
    pub async fn begin_read(&self) -> Result<ReadTx> {
        self.read_from(&self.readers).await
    }

    /// Begins a snapshot that does not queue behind long reads, such as exports.
    pub(super) async fn begin_gate_read(&self) -> Result<ReadTx> {
        self.read_from(&self.gate_readers).await
    }

    /// Begins a write for work that can also be done later. Returns `None` if another write keeps
    /// SQLite busy for more than a moment.
    pub(crate) async fn write_unless_busy(&self) -> Result<Option<WriteTx>> {
        if !self.sqlite {
            return self.begin_short_write().await.map(Some);
        }
        match tokio::time::timeout(SHORT_WAIT * 2, self.begin_on_sqlite(SHORT_WAIT)).await {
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

    /// Begins a write that concerns no single project. Such writes run one at a time, so never
    /// begin a second write while holding one.
    pub async fn begin_write(&self) -> Result<WriteTx> {
        let mut tx = self.begin(&self.writers, "BEGIN").await?;
        tx.take_global_lock(GlobalLock::Write).await?;
        Ok(tx)
    }

    /// Begins a short write that takes no global or project lock. If its process freezes or loses
    /// its connection, PostgreSQL ends the transaction and frees its locks.
    pub async fn begin_short_write(&self) -> Result<WriteTx> {
        self.begin(
            &self.short_writers,
            "BEGIN; SET LOCAL idle_in_transaction_session_timeout = 8000",
        )
        .await
    }

    /// Begins a write with an exclusive lock on the project, and returns the project as it is once
    /// the lock is held.
    pub async fn lock_project(&self, project_id: &ProjectId) -> Result<(WriteTx, Project)> {
        let mut tx = self.begin(&self.writers, "BEGIN").await?;
        if !self.sqlite {
            tx.execute(
                "SELECT 1 FROM projects WHERE id = $1 FOR UPDATE",
                args![project_id],
            )
            .await?;
        }
        let project = tx.project(project_id).await?;
        Ok((tx, project))
    }

    /// Sets a little disk space aside, so that a run that fills the disk can still record why it
    /// failed.
    pub fn keep_reserve(&self) {
        if self.sqlite
            && !self.reserve.exists()
            && std::fs::write(&self.reserve, vec![1; RESERVE_BYTES]).is_err()
        {
            self.spend_reserve();
        }
    }

    /// Frees the disk space that [`Self::keep_reserve`] set aside.
    pub fn spend_reserve(&self) {
        // The error is ignored, because a missing reserve leaves nothing to free.
        let _ = std::fs::remove_file(&self.reserve);
    }

    pub async fn close(&self) {
        self.readers.close().await;
        self.gate_readers.close().await;
        self.writers.close().await;
        self.short_writers.close().await;
    }

    async fn read_from(&self, pool: &AnyPool) -> Result<ReadTx> {
        let begin = if self.sqlite {
            "BEGIN"
        } else {
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        };
        Ok(ReadTx::new(pool.begin_with(begin).await?))
    }

    async fn begin(&self, pool: &AnyPool, postgres_begin: &'static str) -> Result<WriteTx> {
        if self.sqlite {
            self.begin_on_sqlite(WAIT_TIMEOUT).await
        } else {
            Ok(WriteTx::new(ReadTx::new(
                pool.begin_with(postgres_begin).await?,
            )))
        }
    }

    async fn begin_on_sqlite(&self, busy_timeout: Duration) -> Result<WriteTx> {
        let limit = self.max_bytes.map(|max_bytes| {
            let reserved = if self.reserve.exists() {
                RESERVE_BYTES as u64
            } else {
                0
            };
            format!(
                "PRAGMA max_page_count = {};",
                (max_bytes - reserved) / PAGE_BYTES
            )
        });
        let begin = format!(
            "PRAGMA busy_timeout = {}; {} BEGIN IMMEDIATE",
            busy_timeout.as_millis(),
            limit.unwrap_or_default()
        );
        Ok(WriteTx::new(ReadTx::new(
            self.writers.begin_with(AssertSqlSafe(begin)).await?,
        )))
    }
}

impl ReadTx {
    /// Returns an SQL expression for the current time in milliseconds. It uses the database's
    /// clock, on which all machines agree.
    pub(super) fn now_sql(&self) -> &'static str {
        if self.is_sqlite() {
            "CAST(unixepoch('subsec') * 1000 AS BIGINT)"
        } else {
            "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)"
        }
    }
}

impl WriteTx {
    /// Waits for a global lock, and holds it until the transaction ends. With SQLite this does
    /// nothing, because every write is exclusive.
    pub async fn take_global_lock(&mut self, lock: GlobalLock) -> Result<()> {
        if !self.is_sqlite() {
            self.execute(
                "SELECT 1 FROM pg_advisory_xact_lock($1)",
                args![lock as i64],
            )
            .await?;
        }
        Ok(())
    }
}

/// Opens one connection. It retries while a PostgreSQL server is still starting, and fails at once
/// on any other error.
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
                    tokio::time::sleep(SHORT_WAIT).await
                }
                Err(StoreError::Database(error)) => {
                    return Err(StoreError::Open(error.to_string()));
                }
                outcome => return outcome,
            }
        }
    };
    let timed_out = |_| StoreError::Open("the database does not answer".to_owned());
    tokio::time::timeout(CONNECT_TIMEOUT, attempts)
        .await
        .map_err(timed_out)?
}

async fn migrate(connection: &mut AnyConnection, sqlite: bool) -> Result<()> {
    // The migrator writes even if it has nothing to do. It is skipped when the schema is current,
    // so that a read-only command does not wait for a write lock.
    let latest = sqlx::query_scalar("SELECT max(version) FROM _sqlx_migrations")
        .fetch_one(&mut *connection)
        .await;
    if latest.is_ok_and(|latest: i64| latest == MIGRATIONS.len() as i64) {
        return Ok(());
    }
    let migrations = (1..).zip(MIGRATIONS).map(|(version, (name, sql))| {
        // The "C" collation makes PostgreSQL compare text by its bytes, as SQLite and Rust do,
        // whatever the server's locale.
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

/// Returns whether the error is `SQLITE_BUSY`, with or without an extended code.
fn is_busy(error: &sqlx::Error) -> bool {
    let code = error.as_database_error().and_then(|error| error.code());
    code.and_then(|code| code.parse::<u32>().ok())
        .is_some_and(|code| code & 0xff == 5)
}

/// Creates the home, accessible only to its owner, and locks it until the returned file is dropped.
fn create_and_lock_home(home: &Path) -> std::io::Result<File> {
    let mut folder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
    folder.recursive(true).create(home)?;
    let lock = File::create(home.join("vedette.lock"))?;
    lock.lock()?;
    Ok(lock)
}

/// The migrations in order. Never edit one that has been released: add a new one.
const MIGRATIONS: &[(&str, &str)] = &[
    ("initial", include_str!("migrations/0001_initial.sql")),
    ("team", include_str!("migrations/0002_team.sql")),
    ("workers", include_str!("migrations/0003_workers.sql")),
    ("mirror", include_str!("migrations/0004_mirror.sql")),
    ("alerts", include_str!("migrations/0005_alerts.sql")),
    ("reads", include_str!("migrations/0006_reads.sql")),
    ("evidence", include_str!("migrations/0007_evidence.sql")),
];

/// Successive batches change the same index pages, so a longer write-ahead log leaves fewer pages
/// to write back at checkpoints.
const SQLITE_SETUP: &str = "PRAGMA busy_timeout = 120000; PRAGMA journal_mode = WAL; PRAGMA \
    synchronous = NORMAL; PRAGMA wal_autocheckpoint = 8000; PRAGMA journal_size_limit = 50331648; \
    PRAGMA cache_size = -8000;";
/// Sequential scans are off because every query is written for an index. The planner's statistics
/// cannot be trusted, as a table can grow a thousandfold within one transaction.
const POSTGRES_SETUP: &str =
    "SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;";
/// How long to wait for a pooled connection, or for SQLite's write lock.
const WAIT_TIMEOUT: Duration = Duration::from_secs(300);
const SHORT_WAIT: Duration = Duration::from_millis(200);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const PAGE_BYTES: u64 = 4096;
const RESERVE_BYTES: usize = 512 * 1024;
