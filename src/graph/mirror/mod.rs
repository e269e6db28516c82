//! Keeps a copy of every project's current version in Neo4j. The SQL store is the source of truth,
//! and the mirror follows its outbox.
//!
//! Any number of processes may follow it, because `claim` lets only one write a project at a time.
//! `copy` writes the differences, with nodes built by `properties`, over a connection from
//! `session`. A caller's own query is checked by `guard` and run by `cypher`. See
//! docs/reference/deployment.md#the-neo4j-mirror.

mod claim;
mod copy;
mod cypher;
mod guard;
mod properties;
mod session;

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use claim::WriteClaim;
use copy::Copier;
pub use cypher::Rows;
pub use guard::ReadQuery;
use neo4rs::query;
use serde::{Deserialize, Serialize};
use session::Neo4jSession;
use tokio::sync::{Mutex, Semaphore};

use crate::feeds::Feeds;
use crate::model::{ProjectId, random_word};
use crate::settings::{Config, Neo4jUrl};
use crate::store::{Document, Owner, Project, Store, StoreError};

pub struct Mirror {
    store: Store,
    url: Neo4jUrl,
    home: PathBuf,
    /// The name under which this process takes claims.
    writer: String,
    /// This lock is held for a whole pass, so that the passes of one process do not overlap.
    pass_lock: Mutex<()>,
    queries: Semaphore,
}

#[derive(Debug, thiserror::Error)]
pub enum MirrorError {
    #[error("Neo4j does not answer in time")]
    Silent,
    #[error("Neo4j cannot be used: {0}")]
    Neo4j(#[from] neo4rs::Error),
    #[error("another process is writing the project to Neo4j")]
    Claimed,
    /// The caller's Cypher was rejected, for the reason given.
    #[error("{0}")]
    Query(String),
    #[error("the query could not be run: {0}")]
    Thread(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

type Result<T> = std::result::Result<T, MirrorError>;

/// A random value that both the store and Neo4j keep after a project is copied. If the two differ,
/// one side was wiped or restored.
#[derive(Serialize, Deserialize)]
struct Stamp(String);

impl Document for Stamp {
    const KIND: &'static str = "mirror_stamp";
}

impl MirrorError {
    /// Returns whether Neo4j aborted the transaction to resolve a deadlock with another process,
    /// which then carries on.
    fn is_deadlock(&self) -> bool {
        let Self::Neo4j(error) = self else {
            return false;
        };
        error.to_string().contains("Transaction.DeadlockDetected")
    }
}

impl Mirror {
    /// Returns `None` if no Neo4j is configured. It does not connect yet.
    pub fn new(store: &Store, config: &Config) -> Option<Self> {
        Some(Self {
            url: config.neo4j.clone()?,
            store: store.clone(),
            home: config.home.clone(),
            writer: random_word(),
            pass_lock: Mutex::new(()),
            queries: Semaphore::new(MAX_CONCURRENT_QUERIES),
        })
    }

    /// Keeps the mirror up to date, through any outage, until the future is dropped.
    pub async fn follow(&self) {
        let (mut last_compared, mut is_failing) = (None::<Instant>, false);
        loop {
            if is_failing
                || last_compared.is_none_or(|at| at.elapsed() > COMPARE_INTERVAL)
                || self.is_behind().await.unwrap_or(false)
            {
                let outcome = self.catch_up().await;
                if let Some(error) = outcome.as_ref().err().filter(|_| !is_failing) {
                    tracing::warn!(address = self.url.address, %error, "the mirror waits, and \
                        will catch up");
                }
                (last_compared, is_failing) = (Some(Instant::now()), outcome.is_err());
            }
            tokio::time::sleep(if is_failing {
                4 * POLL_INTERVAL
            } else {
                POLL_INTERVAL
            })
            .await;
        }
    }

    /// Copies the outstanding changes before the process exits, within a time limit.
    pub async fn flush(&self) {
        if self.is_behind().await.unwrap_or(false)
            && let Err(error) = tokio::time::timeout(FLUSH_TIMEOUT, self.catch_up())
                .await
                .unwrap_or(Err(MirrorError::Silent))
        {
            tracing::warn!(address = self.url.address, %error, "the mirror is behind; `vedette \
                mirror sync` catches it up");
        }
    }

    pub async fn is_behind(&self) -> Result<bool> {
        Ok(!self
            .store
            .begin_read()
            .await?
            .projects_in_outbox()
            .await?
            .is_empty())
    }

    /// Copies what has changed. Returns `false` if part of that was left to another process that is
    /// already copying it.
    pub async fn catch_up(&self) -> Result<bool> {
        let _pass = self.pass_lock.lock().await;
        let session = Neo4jSession::open(&self.url)?;
        let in_neo4j = stamps(&session).await?;
        let mut tx = self.store.begin_read().await?;
        let (projects, outbox) = (
            tx.mirrored_projects().await?,
            tx.projects_in_outbox().await?,
        );
        let in_store: HashMap<ProjectId, Stamp> = tx.all_documents().await?.into_iter().collect();
        drop(tx);
        let differs = |project: &Project| {
            in_store
                .get(project.id())
                .is_none_or(|in_store| in_neo4j.get(&project.id) != Some(&in_store.0))
        };
        if projects.iter().any(differs) {
            match session.create_schema().await {
                Err(error) if error.is_deadlock() => return Ok(false),
                other => other?,
            }
        }
        // One project that cannot be copied does not hold up the others.
        let mut outcome = Ok(true);
        for project in projects
            .iter()
            .filter(|project| differs(project) || outbox.contains(project.id()))
        {
            match self.copy(&session, project).await {
                Ok(()) => {}
                Err(MirrorError::Claimed) => outcome = outcome.and(Ok(false)),
                Err(error) if error.is_deadlock() => outcome = outcome.and(Ok(false)),
                Err(MirrorError::Silent) => return Err(MirrorError::Silent),
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }

    /// Removes everything from the mirror, for all projects. The next pass copies it all again.
    pub async fn clear(&self) -> Result<()> {
        let _pass = self.pass_lock.lock().await;
        let session = Neo4jSession::open(&self.url)?;
        for project_id in stamps(&session).await?.keys() {
            WriteClaim::seize(&session, project_id, &self.writer)
                .await?
                .erase()
                .await?;
        }
        let unused = ["CVE", "CWE", "CAPEC"]
            .map(|label| format!("MATCH (n:{label}) WHERE NOT (n)<--() DETACH DELETE n"));
        session
            .run(unused.iter().map(|text| query(text)).collect())
            .await
    }

    /// Returns the ids of the projects that have any data in Neo4j. The store may not know all of
    /// them.
    pub async fn project_ids(&self) -> Result<Vec<String>> {
        Ok(stamps(&Neo4jSession::open(&self.url)?)
            .await?
            .into_keys()
            .collect())
    }

    /// Runs a caller's Cypher, with `project_id` bound to `$project`. The query can read every
    /// project.
    pub async fn query(&self, query: &ReadQuery, project_id: &str) -> Result<Rows> {
        let slot = tokio::time::timeout(cypher::QUERY_TIMEOUT, self.queries.acquire()).await;
        let _slot = slot.map_err(|_| MirrorError::Silent)?;
        cypher::run(&self.url, query, project_id).await
    }

    async fn copy(&self, session: &Neo4jSession, project: &Project) -> Result<()> {
        let (claim, in_neo4j) = WriteClaim::take(session, project, &self.writer).await?;
        let copied = self.copy_claimed(&claim, project.id(), &in_neo4j).await;
        match copied {
            Err(MirrorError::Silent) => copied,
            _ => copied.and(claim.release().await),
        }
    }

    /// Copies a project. The snapshot is taken while the claim is held, so an older snapshot never
    /// overwrites a newer one.
    async fn copy_claimed(
        &self,
        claim: &WriteClaim<'_>,
        project_id: &ProjectId,
        in_neo4j: &str,
    ) -> Result<()> {
        let mut tx = self.store.begin_read().await?;
        let (project, outbox) = (
            tx.project(project_id).await?,
            tx.outbox_changes(project_id).await?,
        );
        let owner = Owner::from(&project);
        let stamps_agree = tx
            .document::<Stamp>(&owner, "")
            .await?
            .is_some_and(|in_store| in_store.0 == in_neo4j);
        let copier = Copier::new(tx, claim, &project, Feeds::open(&self.home));
        match &outbox.asset_ids {
            Some(ids) if stamps_agree => copier.copy_assets(ids).await?,
            _ => copier.copy_project().await?,
        }
        let stamp = Stamp(random_word());
        claim.stamp(&project, &stamp.0).await?;
        let (mut tx, _) = self.store.lock_project(project_id).await?;
        tx.clear_outbox(project_id, &outbox).await?;
        tx.put_document(&owner, "", &stamp).await?;
        Ok(tx.commit().await?)
    }
}

/// Returns the stamps in Neo4j, by project id.
async fn stamps(session: &Neo4jSession) -> Result<HashMap<String, String>> {
    Ok(session
        .rows(query(
            "MATCH (p:Project) RETURN [p.id, coalesce(p.stamp, '')] AS row",
        ))
        .await?
        .into_iter()
        .collect())
}

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// How often the stamps are compared while nothing changes.
const COMPARE_INTERVAL: Duration = Duration::from_secs(30);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_CONCURRENT_QUERIES: usize = 4;
