//! Writes the versioned rows of edges.

use super::sql::{args, list};
use super::states::OPEN;
use super::{CHUNK, Project, Result, Tx};
use crate::model::{Direction, Relation};

impl Tx {
    /// Adds a draft's edges to the current version, where it holds both ends.
    pub async fn publish_edges(&mut self, project: &Project, run_id: &str) -> Result<()> {
        let sql = format!(
            "INSERT INTO edges (org_id, project_id, from_id, relation, to_id, since, until)
             SELECT $3, $4, d.from_id, d.relation, d.to_id, $2, {OPEN} FROM draft_edges d
             WHERE d.run_id = $1 AND d.from_id <> d.to_id AND {} AND {} AND {}",
            absent("d"),
            is_current("d.from_id"),
            is_current("d.to_id"),
        );
        self.run(sql, [args![run_id, project.version], project.tenant()].concat()).await.map(drop)
    }

    /// Ends the edges of each kind that a draft has reported in full, but which it lacks.
    /// An edge to something that was never seen from this vantage stays.
    pub async fn settle_edges(&mut self, project: &Project, run_id: &str, vantage: &str) -> Result<()> {
        for &aspect in Direction::ALL {
            let (near, far) = ends(aspect);
            let condition = format!(
                "({near}, relation) IN (SELECT asset_id, name FROM draft_settled WHERE run_id = $1 AND aspect = '{aspect}')
                 AND {UNREPORTED} AND EXISTS (SELECT 1 FROM assets a WHERE a.id = edges.{far} AND a.vantages LIKE $2)"
            );
            self.end_rows("edges", &condition, args![run_id, format!("%{vantage}%")], project.version).await?;
        }
        Ok(())
    }

    /// Those of these assets that have a current edge of one sort which a draft lacks so far.
    pub(super) async fn with_unreported_edges(
        &mut self,
        run_id: &str,
        ids: &[i64],
        direction: Direction,
        relation: Relation,
    ) -> Result<Vec<i64>> {
        let ((near, _), mut lacking) = (ends(direction), Vec::new());
        for chunk in ids.chunks(CHUNK) {
            let sql = format!(
                "SELECT DISTINCT {near} AS id FROM edges WHERE {near} IN {} AND relation = $2 AND until = {OPEN} AND {UNREPORTED}",
                list(chunk)
            );
            lacking.extend(self.all(sql, args![run_id, relation.as_str()], |row| row.int("id")).await?);
        }
        Ok(lacking)
    }

    /// Ends all that these assets link to, but for the names that they contain.
    pub async fn unlink(&mut self, project: &Project, ids: &[i64]) -> Result<()> {
        for chunk in ids.chunks(CHUNK) {
            let condition = format!("from_id IN {} AND relation <> 'contains'", list(chunk));
            self.end_rows("edges", &condition, Vec::new(), project.version).await?;
        }
        Ok(())
    }

    /// Makes the current version's edges those of an older one.
    pub async fn restore_edges(&mut self, project: &Project, older: i64) -> Result<()> {
        let condition = "from_id IN (SELECT id FROM assets WHERE project_id = $1) AND since > $2";
        self.end_rows("edges", condition, args![&project.id, older], project.version).await?;
        let sql = format!(
            "INSERT INTO edges (org_id, project_id, from_id, relation, to_id, since, until)
             SELECT o.org_id, o.project_id, o.from_id, o.relation, o.to_id, $3, {OPEN} FROM edges o
             WHERE o.project_id = $1 AND o.until < {OPEN} AND o.since <= $2 AND o.until > $2"
        );
        self.run(sql, args![&project.id, older, project.version]).await.map(drop)
    }
}

/// The columns of an edge's near end and of its far one.
pub(super) fn ends(direction: Direction) -> (&'static str, &'static str) {
    if direction == Direction::Out { ("from_id", "to_id") } else { ("to_id", "from_id") }
}

fn absent(edge: &str) -> String {
    format!(
        "NOT EXISTS (SELECT 1 FROM edges e WHERE e.from_id = {edge}.from_id AND e.relation = {edge}.relation
            AND e.to_id = {edge}.to_id AND e.until = {OPEN})"
    )
}

fn is_current(id: &str) -> String {
    format!("EXISTS (SELECT 1 FROM states s WHERE s.asset_id = {id} AND s.until = {OPEN})")
}

/// Holds for a row of `edges` that the draft `$1` lacks.
const UNREPORTED: &str = "NOT EXISTS (SELECT 1 FROM draft_edges d
    WHERE d.run_id = $1 AND d.from_id = edges.from_id AND d.relation = edges.relation AND d.to_id = edges.to_id)";
