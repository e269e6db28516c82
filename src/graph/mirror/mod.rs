//! A copy of every project's current version in Neo4j. SQL is the truth, and the mirror follows its outbox.
//!
//! Any number of processes may follow. See docs/reference/deployment.md#the-neo4j-mirror.

mod claim;
mod copy;
mod cypher;
mod guard;
mod properties;
mod session;

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use claim::Claim;
use copy::Copier;
pub use cypher::Rows;
pub use guard::ReadQuery;
use neo4rs::query;
use serde::{Deserialize, Serialize};
use session::Session;
use tokio::sync::{Mutex, Semaphore};

use crate::feeds::Feeds;
use crate::model::ProjectId;
use crate::model::random_word;
use crate::settings::{Config, Neo4jUrl};
use crate::store::{Document, Owner, Project, Store, StoreError};

pub struct Mirror {
    store: Store,
    url: Neo4jUrl,
    home: PathBuf,
    /// This process's name on claims.
    writer: String,
    /// Held for a whole pass.
    turn: Mutex<()>,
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
    /// What is wrong with a caller's Cypher.
    #[error("{0}")]
    Query(String),
    #[error("the query could not be run: {0}")]
    Thread(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

type Result<T> = std::result::Result<T, MirrorError>;

/// A word that SQL and Neo4j both keep after a project is copied. If they differ, one of them was wiped or restored.
#[derive(Serialize, Deserialize)]
struct Stamp(String);

impl Document for Stamp {
    const KIND: &'static str = "mirror_stamp";
}

impl MirrorError {
    /// Whether Neo4j ended a transaction for another process's sake, which then goes on.
    fn is_deadlock(&self) -> bool {
        matches!(self, Self::Neo4j(error) if error.to_string().contains("Transaction.DeadlockDetected"))
    }
}

impl Mirror {
    /// `None` if no Neo4j is configured. Nothing is sent yet.
    pub fn new(store: &Store, config: &Config) -> Option<Self> {
        Some(Self {
            url: config.neo4j.clone()?,
            store: store.clone(),
            home: config.home.clone(),
            writer: random_word(),
            turn: Mutex::new(()),
            queries: Semaphore::new(QUERIES_AT_ONCE),
        })
    }

    /// Keeps the mirror up to date, through any outage, until it is dropped.
    pub async fn follow(&self) {
        let (mut compared, mut is_failing) = (None::<Instant>, false);
        loop {
            if is_failing
                || compared.is_none_or(|at| at.elapsed() > COMPARE)
                || self.is_behind().await.unwrap_or(false)
            {
                let outcome = self.catch_up().await;
                if let Some(error) = outcome.as_ref().err().filter(|_| !is_failing) {
                    tracing::warn!(address = self.url.address, %error, "the mirror waits, and will catch up");
                }
                (compared, is_failing) = (Some(Instant::now()), outcome.is_err());
            }
            tokio::time::sleep(if is_failing { 4 * POLL } else { POLL }).await;
        }
    }

    /// Gives the mirror a moment to take what a process that is ending has changed.
    pub async fn flush(&self) {
        if self.is_behind().await.unwrap_or(false)
            && let Err(error) = tokio::time::timeout(FLUSH, self.catch_up())
                .await
                .unwrap_or(Err(MirrorError::Silent))
        {
            tracing::warn!(address = self.url.address, %error, "the mirror is behind; `vedette mirror sync` catches it up");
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

    /// Copies what has changed. False if some of that was left to another process, which is at it.
    pub async fn catch_up(&self) -> Result<bool> {
        let _turn = self.turn.lock().await;
        let session = Session::open(&self.url)?;
        let theirs = stamps(&session).await?;
        let mut tx = self.store.begin_read().await?;
        let (projects, announced) = (
            tx.mirrored_projects().await?,
            tx.projects_in_outbox().await?,
        );
        let ours: HashMap<ProjectId, Stamp> = tx.all_documents().await?.into_iter().collect();
        drop(tx);
        let differs = |project: &Project| {
            ours.get(project.id())
                .is_none_or(|ours| theirs.get(&project.id) != Some(&ours.0))
        };
        if projects.iter().any(differs) {
            match session.constrain().await {
                Err(error) if error.is_deadlock() => return Ok(false),
                other => other?,
            }
        }
        // One project that cannot be copied does not hold up the others.
        let mut outcome = Ok(true);
        for project in projects
            .iter()
            .filter(|project| differs(project) || announced.contains(project.id()))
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

    /// Removes all that a mirror holds, of any project. The next pass copies everything anew.
    pub async fn clear(&self) -> Result<()> {
        let _turn = self.turn.lock().await;
        let session = Session::open(&self.url)?;
        for project_id in stamps(&session).await?.keys() {
            Claim::seize(&session, project_id, &self.writer)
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

    /// The ids of the projects that Neo4j holds anything of. Some may be unknown to SQL.
    pub async fn project_ids(&self) -> Result<Vec<String>> {
        Ok(stamps(&Session::open(&self.url)?)
            .await?
            .into_keys()
            .collect())
    }

    /// Runs a caller's Cypher. It can read every project, and has the id of one as `$project`.
    pub async fn query(&self, query: &ReadQuery, project_id: &str) -> Result<Rows> {
        let slot = tokio::time::timeout(cypher::TIME, self.queries.acquire()).await;
        let _slot = slot.map_err(|_| MirrorError::Silent)?;
        cypher::run(&self.url, query, project_id).await
    }

    async fn copy(&self, session: &Session, project: &Project) -> Result<()> {
        let (claim, theirs) = Claim::take(session, project, &self.writer).await?;
        let copied = self.copy_claimed(&claim, project.id(), &theirs).await;
        match copied {
            Err(MirrorError::Silent) => copied,
            _ => copied.and(claim.release().await),
        }
    }

    /// The snapshot is taken under the claim, so an older one is never written over a newer.
    async fn copy_claimed(
        &self,
        claim: &Claim<'_>,
        project_id: &ProjectId,
        theirs: &str,
    ) -> Result<()> {
        let mut tx = self.store.begin_read().await?;
        let (project, announced) = (
            tx.project(project_id).await?,
            tx.outbox_changes(project_id).await?,
        );
        let owner = Owner::from(&project);
        let agree = tx
            .document::<Stamp>(&owner, "")
            .await?
            .is_some_and(|ours| ours.0 == theirs);
        let copier = Copier::new(tx, claim, &project, Feeds::open(&self.home));
        match &announced.asset_ids {
            Some(ids) if agree => copier.some(ids).await?,
            _ => copier.all().await?,
        }
        let stamp = Stamp(random_word());
        claim.stamp(&project, &stamp.0).await?;
        let (mut tx, _) = self.store.lock_project(project_id).await?;
        tx.clear_outbox(project_id, &announced).await?;
        tx.put_document(&owner, "", &stamp).await?;
        Ok(tx.commit().await?)
    }
}

/// By project.
async fn stamps(session: &Session) -> Result<HashMap<String, String>> {
    Ok(session
        .rows(query(
            "MATCH (p:Project) RETURN [p.id, coalesce(p.stamp, '')] AS row",
        ))
        .await?
        .into_iter()
        .collect())
}

const POLL: Duration = Duration::from_millis(500);
/// How often the stamps are compared while nothing changes.
const COMPARE: Duration = Duration::from_secs(30);
const FLUSH: Duration = Duration::from_secs(20);
const QUERIES_AT_ONCE: usize = 4;
