//! A lease on the right to write one project to Neo4j.
//!
//! The claim is stored on the project's node, and every write checks it under that node's lock.
//! This fences off a writer that was presumed dead, so that it can change nothing more.

use neo4rs::{Query, query};

use super::session::Neo4jSession;
use super::{MirrorError, Result};
use crate::store::Project;

pub(super) struct WriteClaim<'a> {
    pub(super) session: &'a Neo4jSession,
    project_id: &'a str,
    writer: &'a str,
}

impl<'a> WriteClaim<'a> {
    /// Takes the claim, and returns it with the project's stamp in Neo4j. The stamp is empty if no
    /// copy has ever been completed.
    pub(super) async fn take(
        session: &'a Neo4jSession,
        project: &'a Project,
        writer: &'a str,
    ) -> Result<(Self, String)> {
        let claim = Self {
            session,
            project_id: &project.id,
            writer,
        };
        let text = "MERGE (p:Project {id: $project}) SET p.locked = true REMOVE p.locked
            WITH p WHERE p.writer IS NULL OR p.writer = $writer OR p.written_at < timestamp() - \
            $timeout_ms
            SET p.writer = $writer, p.written_at = timestamp() RETURN coalesce(p.stamp, '') AS row";
        let stamp = session
            .rows(claim.statement(text).param("timeout_ms", CLAIM_TIMEOUT_MS))
            .await?
            .pop();
        Ok((claim, stamp.ok_or(MirrorError::Claimed)?))
    }

    /// Takes the claim from whoever holds it, and removes the stamp to mark the copy as incomplete.
    pub(super) async fn seize(
        session: &'a Neo4jSession,
        project_id: &'a str,
        writer: &'a str,
    ) -> Result<Self> {
        let claim = Self {
            session,
            project_id,
            writer,
        };
        let text = "MATCH (p:Project {id: $project}) SET p.writer = $writer, p.written_at = \
            timestamp() REMOVE p.stamp";
        session.run(vec![claim.statement(text)]).await?;
        Ok(claim)
    }

    /// Builds a statement that can use `$project` and `$writer`.
    pub(super) fn statement(&self, text: &str) -> Query {
        query(text)
            .param("project", self.project_id)
            .param("writer", self.writer)
    }

    /// Runs statements in one transaction, and renews the claim.
    pub(super) async fn write(&self, statements: Vec<Query>) -> Result<()> {
        let fence = "MATCH (p:Project {id: $project}) SET p.locked = true REMOVE p.locked
            WITH p WHERE p.writer = $writer SET p.written_at = timestamp() RETURN true AS row";
        self.session
            .run_fenced(self.statement(fence), statements)
            .await
    }

    /// Returns the id and digest of each of the project's nodes.
    pub(super) async fn digests(&self) -> Result<Vec<(i64, String)>> {
        let text = "MATCH (a:Asset {project_id: $project}) \
            RETURN [a.asset_id, coalesce(a.digest, '')] AS row";
        self.session.rows(self.statement(text)).await
    }

    pub(super) async fn remove(&self, ids: &[i64]) -> Result<()> {
        for chunk in ids.chunks(crate::store::CHUNK) {
            let text = "UNWIND $ids AS id MATCH (a:Asset {asset_id: id}) DETACH DELETE a";
            self.write(vec![query(text).param("ids", chunk)]).await?;
        }
        Ok(())
    }

    pub(super) async fn stamp(&self, project: &Project, stamp: &str) -> Result<()> {
        let text = "MATCH (p:Project {id: $project}) SET p.stamp = $stamp, p.org_id = $org, \
            p.name = $name, p.version = $version";
        let texts = [
            ("stamp", stamp),
            ("org", &project.org_id),
            ("name", &project.name),
        ];
        self.write(vec![
            self.statement(text)
                .params(texts)
                .param("version", project.version),
        ])
        .await
    }

    pub(super) async fn release(self) -> Result<()> {
        self.write(vec![
            self.statement("MATCH (p:Project {id: $project}) REMOVE p.writer"),
        ])
        .await
    }

    /// Deletes the project from Neo4j. Its own node goes last, because that node decides who may
    /// query the mirror.
    pub(super) async fn erase(self) -> Result<()> {
        let ids: Vec<i64> = self
            .digests()
            .await?
            .into_iter()
            .map(|(id, _)| id)
            .collect();
        self.remove(&ids).await?;
        self.write(vec![
            self.statement("MATCH (p:Project {id: $project}) DETACH DELETE p"),
        ])
        .await
    }
}

/// A writer that has not written for this long is presumed dead.
const CLAIM_TIMEOUT_MS: i64 = 30_000;
