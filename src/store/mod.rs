//! All the SQL. One set of queries serves SQLite and PostgreSQL.
//!
//! Every query runs in a transaction: a [`ReadTx`] from [`Store::begin_read`], or a [`WriteTx`] from
//! [`Store::begin_write`] or [`Store::lock_project`].

mod alerts;
mod artefacts;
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
mod handouts;
mod leases;
mod nodes;
mod notices;
mod orgs;
mod outbox;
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
pub use handouts::Assignment;
pub use nodes::{Node, NodeFilter, Notes, VersionView, ViewSource};
pub use projects::{DEFAULT_ORG, Project};
pub(crate) use removals::{Expected, HeldRemoval, Loss};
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

/// How many rows a long pass holds at a time.
pub const CHUNK: usize = 1000;

const DAMAGED: &str = "the database is damaged; restore it from a backup";

impl StoreError {
    /// Whether the database cannot be reached for now, as while it restarts.
    pub(crate) fn is_outage(&self) -> bool {
        let Self::Database(error) = self else {
            return false;
        };
        let code = error.as_database_error().and_then(|error| error.code());
        // PostgreSQL's classes for a broken connection, and for a server that is shutting down or starting.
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
        // SQLITE_FULL, SQLITE_IOERR_SHMSIZE, and PostgreSQL's disk_full.
        let code = error.as_database_error().and_then(|error| error.code());
        match code.as_deref() {
            Some("13" | "4874" | "53100") => Self::Full,
            // SQLITE_CORRUPT, SQLITE_NOTADB, and PostgreSQL's data_corrupted and index_corrupted.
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
