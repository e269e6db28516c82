//! The database layer. It contains all the SQL, and one set of queries serves both SQLite and
//! PostgreSQL.
//!
//! Every query runs in a transaction: a [`ReadTx`] from [`Store::begin_read`], or a [`WriteTx`]
//! from [`Store::begin_write`] or [`Store::lock_project`]. `connection` begins transactions, and
//! `sql` defines them. Most other files add the methods for one subject:
//! - The graph is in `states`, `edges` and `versions`, and is read through `nodes` and `search`. A
//!   row is valid for a range of versions, so an unchanged asset is stored only once.
//! - A run's work is in `runs`, `tasks`, `draft` and `gaps`. `leases`, `worker_jobs` and
//!   `assignments` record which process does it.
//! - History and triage are in `findings`, `finding_changes`, `events` and `removals`. `vetted`
//!   hides unconfirmed findings from clients.
//! - Tenancy and policy are in `orgs`, `projects`, `users`, `tokens`, `scope`, `pending_changes`,
//!   `documents`, `audit` and `change_audit`.
//! - Output is in `files`, `artefacts`, `alerts` and `outbox`. `dump`, `transfer` and [`foreign`]
//!   move data in bulk.
//!
//! A query that appends `|| ''` or `+ 0` to a column does so to keep the database from choosing
//! that column's index.

mod alerts;
mod artefacts;
mod assignments;
mod audit;
mod change_audit;
mod connection;
mod deprecated;
mod documents;
mod draft;
mod dump;
mod edges;
mod events;
mod files;
mod finding_changes;
mod findings;
pub mod foreign;
mod gaps;
mod leases;
mod nodes;
mod orgs;
mod outbox;
mod pending_changes;
mod projects;
mod removals;
mod runs;
mod scope;
mod search;
mod sql;
mod states;
mod tasks;
mod tokens;
mod transfer;
mod users;
mod versions;
mod vetted;
mod worker_jobs;

pub use alerts::{AlertCounts, DueAlert};
pub use artefacts::{ArtefactError, Artefacts};
pub use assignments::Assignment;
pub use audit::{AuditFilter, AuditRow};
pub(crate) use change_audit::ChangeAudit;
pub use connection::{GlobalLock, Store};
#[allow(deprecated)]
pub use deprecated::*;
pub use documents::{Document, Owner};
pub use draft::DraftAsset;
pub use dump::{DumpLoader, DumpRow};
pub use events::{Change, Event, EventFilter, LoggedEvent};
pub use files::{FileFilter, FileRecord};
pub use findings::{FindingFilter, FindingRecord, TrackedFinding};
pub use gaps::GapGroup;
pub use nodes::{Node, NodeFilter, Notes, VersionView, ViewSource};
pub use projects::{DEFAULT_ORG, Project};
pub(crate) use removals::{ExpectedAsset, HeldRemoval, Loss};
pub use runs::{
    Cause, DesiredState, Job, JobState, LoweredSetting, PartialRun, Retest, RetestVerdict, Run,
};
pub use scope::{EntryState, ScopeRequest, ScopeRow};
pub use search::{Alternatives, IndexPredicate, LARGE_GRAPH, Search};
pub use sql::{ReadTx, WriteTx};
pub use states::{AssetIdentity, AssetState, StoredAsset, Transition};
pub use tasks::{QueuePosition, ReadyTask, TaskRow};
pub use tokens::Token;
pub use transfer::{TransferError, move_to_postgres};
pub use users::User;
pub use versions::{AsPublished, ChangeCounts, Version};
pub use worker_jobs::{JobConfig, WorkerJob};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the disk is full, or the store has reached max_store_mb; make room")]
    Full,
    #[error("cannot open the store: {0}")]
    Open(String),
    #[error("the store holds something unreadable: {0}")]
    Unreadable(String),
    #[error("another process has taken the project over")]
    LeaseLost,
    #[error("the database failed: {0}")]
    Database(sqlx::Error),
}

pub type Result<T> = std::result::Result<T, StoreError>;

/// The number of rows that a long pass keeps in memory at a time.
pub const CHUNK: usize = 1000;

const DAMAGED: &str = "the database is damaged; restore it from a backup";

impl StoreError {
    /// Returns whether the database is temporarily unreachable, for example while it restarts.
    pub(crate) fn is_outage(&self) -> bool {
        let Self::Database(error) = self else {
            return false;
        };
        let code = error.as_database_error().and_then(|error| error.code());
        // These are PostgreSQL's error classes for a broken connection, and for a server that is
        // shutting down or starting.
        matches!(
            error,
            sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed
        ) || code.is_some_and(|code| {
            code.len() == 5 && (code.starts_with("08") || code.starts_with("57P"))
        })
    }
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        // The codes are SQLITE_FULL, SQLITE_IOERR_SHMSIZE, and PostgreSQL's disk_full.
        let code = error.as_database_error().and_then(|error| error.code());
        match code.as_deref() {
            Some("13" | "4874" | "53100") => Self::Full,
            // The codes are SQLITE_CORRUPT, SQLITE_NOTADB, and PostgreSQL's data_corrupted and
            // index_corrupted.
            Some("11" | "26" | "XX001" | "XX002") => Self::Open(DAMAGED.to_owned()),
            _ => Self::Database(error),
        }
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}
