//! Opens the database, brings its schema up to date, and begins transactions.

use std::fs::{DirBuilder, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{AnyPool, AssertSqlSafe, SqlStr};

use super::sql::args;
use super::{Project, Result, StoreError, Tx};
use crate::settings::Config;

#[derive(Clone, Debug)]
pub struct Store {
    readers: AnyPool,
    /// For SQLite one connection, at which this process's writers queue in order.
    writers: AnyPool,
    sqlite: bool,
    reserve: PathBuf,
    /// How large SQLite's file and the reserve may be together.
    max_bytes: Option<u64>,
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
                    if sqlite {
                        sqlx::raw_sql(SQLITE_SETUP).execute(connection).await?;
                    }
                    Ok(())
                })
            })
        };
        let connecting = tokio::time::timeout(FIRST_CONNECTION, pool(if sqlite { 1 } else { 16 }).connect(&url));
        let writers = connecting.await.map_err(|_| failed(&"the database does not answer"))?;
        let writers = writers.map_err(|error| failed(&error))?;
        let readers = if sqlite { pool(4).connect_lazy(&url)? } else { writers.clone() };
        let migrations = (1..).zip(MIGRATIONS).map(|(version, (name, sql))| {
            Migration::new(version, (*name).into(), MigrationType::Simple, SqlStr::from_static(sql), false)
        });
        Migrator::with_migrations(migrations.collect()).run(&writers).await.map_err(|error| match error {
            MigrateError::VersionMissing(_) => failed(&"a newer Vedette has written it; upgrade this one"),
            other => failed(&other),
        })?;
        let max_bytes = config.max_store_mb.map(|megabytes| u64::from(megabytes.get()) << 20);
        Ok(Self { readers, writers, sqlite, reserve: home.join("reserve"), max_bytes })
    }

    /// A snapshot, which no write disturbs.
    pub async fn read(&self) -> Result<Tx> {
        let begin = if self.sqlite { "BEGIN" } else { "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" };
        Ok(Tx::new(self.readers.begin_with(begin).await?))
    }

    /// A write that concerns no one project. Never begin a second while holding one.
    pub async fn write(&self) -> Result<Tx> {
        let begin = match self.max_bytes {
            _ if !self.sqlite => "BEGIN".to_owned(),
            None => "BEGIN IMMEDIATE".to_owned(),
            Some(most) => {
                let reserved = if self.reserve.exists() { RESERVE_BYTES as u64 } else { 0 };
                format!("PRAGMA max_page_count = {}; BEGIN IMMEDIATE", (most - reserved) / PAGE_BYTES)
            }
        };
        Ok(Tx::new(self.writers.begin_with(AssertSqlSafe(begin)).await?))
    }

    /// A write that has the project to itself, with the project as it now stands.
    pub async fn lock(&self, project_id: &str) -> Result<(Tx, Project)> {
        let mut tx = self.write().await?;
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
const MIGRATIONS: &[(&str, &str)] =
    &[("initial", include_str!("migrations/0001_initial.sql")), ("team", include_str!("migrations/0002_team.sql"))];

const SQLITE_SETUP: &str = "PRAGMA busy_timeout = 120000; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
    PRAGMA journal_size_limit = 8388608; PRAGMA cache_size = -12000;";
const PATIENCE: Duration = Duration::from_secs(300);
const FIRST_CONNECTION: Duration = Duration::from_secs(15);
const PAGE_BYTES: u64 = 4096;
const RESERVE_BYTES: usize = 512 * 1024;
