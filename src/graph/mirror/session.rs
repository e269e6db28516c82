//! A connection to Neo4j that lasts for one pass or one query, so that a connection broken by an
//! outage is never reused.

use std::time::Duration;

use neo4rs::{ConfigBuilder, Graph, Query, Txn, query};
use serde::de::DeserializeOwned;

use super::{MirrorError, Result};
use crate::settings::Neo4jUrl;

pub(super) struct Neo4jSession(pub(super) Graph);

impl Neo4jSession {
    pub(super) fn open(url: &Neo4jUrl) -> Result<Self> {
        let mut config = ConfigBuilder::new()
            .uri(&url.address)
            .user(&url.user)
            .password(&url.password)
            .max_connections(1)
            .fetch_size(1000);
        if let Some(database) = &url.database {
            config = config.db(database.as_str());
        }
        Ok(Self(Graph::connect(config.build()?)?))
    }

    pub(super) async fn create_schema(&self) -> Result<()> {
        self.run(SCHEMA.iter().map(|text| query(text)).collect())
            .await
    }

    /// Runs a statement, and returns the column `row` of its result.
    pub(super) async fn rows<T: DeserializeOwned>(&self, statement: Query) -> Result<Vec<T>> {
        let mut txn = self.begin().await?;
        let rows = execute(&mut txn, statement).await?;
        commit(txn).await?;
        Ok(rows)
    }

    /// Runs statements in one transaction.
    pub(super) async fn run(&self, statements: Vec<Query>) -> Result<()> {
        run_and_commit(self.begin().await?, statements).await
    }

    /// Runs statements in one transaction, but only if `fence` returns a row.
    pub(super) async fn run_fenced(&self, fence: Query, statements: Vec<Query>) -> Result<()> {
        let mut txn = self.begin().await?;
        if execute::<bool>(&mut txn, fence).await?.is_empty() {
            with_timeout(CONNECT_TIMEOUT, txn.rollback()).await?;
            return Err(MirrorError::Claimed);
        }
        run_and_commit(txn, statements).await
    }

    async fn begin(&self) -> Result<Txn> {
        with_timeout(CONNECT_TIMEOUT, self.0.start_txn()).await
    }
}

async fn run_and_commit(mut txn: Txn, statements: Vec<Query>) -> Result<()> {
    for statement in statements {
        execute::<bool>(&mut txn, statement).await?;
    }
    commit(txn).await
}

async fn commit(txn: Txn) -> Result<()> {
    with_timeout(STATEMENT_TIMEOUT, txn.commit()).await
}

async fn execute<T: DeserializeOwned>(txn: &mut Txn, statement: Query) -> Result<Vec<T>> {
    with_timeout(STATEMENT_TIMEOUT, async {
        let (mut stream, mut rows) = (txn.execute(statement).await?, Vec::new());
        while let Some(row) = stream.next(&mut *txn).await? {
            rows.push(row.get("row")?);
        }
        Ok(rows)
    })
    .await
}

async fn with_timeout<T>(
    limit: Duration,
    work: impl Future<Output = neo4rs::Result<T>>,
) -> Result<T> {
    Ok(tokio::time::timeout(limit, work)
        .await
        .map_err(|_| MirrorError::Silent)??)
}

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(120);

const SCHEMA: [&str; 8] = [
    "CREATE CONSTRAINT asset_key IF NOT EXISTS FOR (a:Asset) \
     REQUIRE (a.org_id, a.project_id, a.type, a.value) IS UNIQUE",
    "CREATE CONSTRAINT asset_id IF NOT EXISTS FOR (a:Asset) REQUIRE a.asset_id IS UNIQUE",
    "CREATE CONSTRAINT project_id IF NOT EXISTS FOR (p:Project) REQUIRE p.id IS UNIQUE",
    "CREATE CONSTRAINT cve_id IF NOT EXISTS FOR (c:CVE) REQUIRE c.id IS UNIQUE",
    "CREATE CONSTRAINT cwe_id IF NOT EXISTS FOR (c:CWE) REQUIRE c.id IS UNIQUE",
    "CREATE CONSTRAINT capec_id IF NOT EXISTS FOR (c:CAPEC) REQUIRE c.id IS UNIQUE",
    "CREATE INDEX asset_project IF NOT EXISTS FOR (a:Asset) ON (a.project_id)",
    "CREATE INDEX asset_value IF NOT EXISTS FOR (a:Asset) ON (a.value)",
];
