//! Maintains the versioned rows of edges. An edge exists in the versions from `since` up to, but
//! not including, `until`.

use super::sql::{args, id_list};
use super::states::OPEN;
use super::{CHUNK, Project, ReadTx, Result, WriteTx};
use crate::model::{Direction, Relation, RunId, VersionId};

impl ReadTx {
    /// Returns the two ends of each edge of one relation that [`WriteTx::end_replaced_edges`] would
    /// end.
    pub(crate) async fn replaced_edges(
        &mut self,
        run_id: &RunId,
        relation: Relation,
        vantage: &str,
    ) -> Result<Vec<(i64, i64)>> {
        let sql = format!(
            "SELECT from_id, to_id FROM edges WHERE until = {OPEN} AND relation = $3 \
             AND from_id IN (SELECT asset_id FROM draft_settled \
             WHERE run_id = $1 AND aspect = 'out' AND name = $3) AND {UNREPORTED} \
             AND EXISTS (SELECT 1 FROM assets a WHERE a.id = edges.to_id AND a.vantages LIKE $2)"
        );
        let args = args![run_id, format!("%{vantage}%"), relation.as_str()];
        self.fetch_all(sql, args, |row| {
            Ok((row.int("from_id")?, row.int("to_id")?))
        })
        .await
    }

    /// Returns the sites that a draft has seen, but not on every service that the current version
    /// links to them.
    pub(crate) async fn sites_with_unreported_servers(
        &mut self,
        run_id: &RunId,
    ) -> Result<Vec<i64>> {
        let sql = format!(
            "SELECT s.id FROM draft_assets s WHERE s.run_id = $1 AND s.kind <> '' \
             AND s.kind = 'url' AND s.presence = 'seen' AND EXISTS (SELECT 1 FROM edges \
             WHERE to_id = s.id AND relation = 'serves' AND until = {OPEN} AND {UNREPORTED})"
        );
        self.fetch_all(sql, args![run_id], |row| row.int("id"))
            .await
    }

    /// Returns those of `ids` that have a current edge of this direction and relation which the
    /// draft has not reported so far.
    pub(super) async fn with_unreported_edges(
        &mut self,
        run_id: &RunId,
        ids: &[i64],
        direction: Direction,
        relation: Relation,
    ) -> Result<Vec<i64>> {
        let (near, _) = ends(direction);
        let mut lacking = Vec::new();
        for chunk in ids.chunks(CHUNK) {
            let sql = format!(
                "SELECT DISTINCT {near} AS id FROM edges \
                 WHERE {near} IN {} AND relation = $2 AND until = {OPEN} AND {UNREPORTED}",
                id_list(chunk)
            );
            lacking.extend(
                self.fetch_all(sql, args![run_id, relation.as_str()], |row| row.int("id"))
                    .await?,
            );
        }
        Ok(lacking)
    }
}

impl WriteTx {
    /// Adds a draft's edges to the current version, if that version contains both of their ends.
    pub async fn publish_edges(&mut self, project: &Project, run_id: &RunId) -> Result<()> {
        let sql = format!(
            "INSERT INTO edges (org_id, project_id, from_id, relation, to_id, since, until)
             SELECT $3, $4, d.from_id, d.relation, d.to_id, $2, {OPEN} FROM draft_edges d
             WHERE d.run_id = $1 AND d.from_id <> d.to_id AND {} AND {} AND {}",
            is_not_current_edge("d"),
            is_current_asset("d.from_id"),
            is_current_asset("d.to_id"),
        );
        self.execute(
            sql,
            [args![run_id, project.version], project.tenant()].concat(),
        )
        .await?;
        Ok(())
    }

    /// Ends the current edges that a draft lacks, wherever it claims to list all edges of their
    /// kind. An edge to an asset that was never seen from this vantage is kept.
    pub async fn end_replaced_edges(
        &mut self,
        project: &Project,
        run_id: &RunId,
        vantage: &str,
    ) -> Result<()> {
        for &aspect in Direction::ALL {
            let (near, far) = ends(aspect);
            let condition = format!(
                "({near}, relation) IN (SELECT asset_id, name FROM draft_settled \
                 WHERE run_id = $1 AND aspect = '{aspect}') AND {UNREPORTED} AND EXISTS (SELECT 1 \
                 FROM assets a WHERE a.id = edges.{far} AND a.vantages LIKE $2)"
            );
            self.end_rows(
                "edges",
                &condition,
                args![run_id, format!("%{vantage}%")],
                project.version(),
            )
            .await?;
        }
        Ok(())
    }

    /// Prevents a draft from replacing the outgoing edges of these assets.
    pub(crate) async fn keep_edges(&mut self, run_id: &RunId, ids: &[i64]) -> Result<()> {
        for chunk in ids.chunks(CHUNK) {
            let sql = format!(
                "DELETE FROM draft_settled WHERE run_id = $1 AND aspect = 'out' AND asset_id IN {}",
                id_list(chunk)
            );
            self.execute(sql, args![run_id]).await?;
        }
        Ok(())
    }

    /// Ends the edges of one relation from any of `from` to the asset `to`, or to any asset if `to`
    /// is `None`.
    pub(crate) async fn end_edges(
        &mut self,
        project: &Project,
        from: &[i64],
        relation: Relation,
        to: Option<i64>,
    ) -> Result<()> {
        let to = to
            .map(|id| format!(" AND to_id IN {}", id_list(&[id])))
            .unwrap_or_default();
        let condition = format!(
            "from_id IN {} AND relation = '{relation}'{to}",
            id_list(from)
        );
        self.end_rows("edges", &condition, Vec::new(), project.version())
            .await
    }

    /// Ends all outgoing edges of these assets, except those to the names that they contain.
    pub async fn unlink(&mut self, project: &Project, ids: &[i64]) -> Result<()> {
        for chunk in ids.chunks(CHUNK) {
            let condition = format!("from_id IN {} AND relation <> 'contains'", id_list(chunk));
            self.end_rows("edges", &condition, Vec::new(), project.version())
                .await?;
        }
        Ok(())
    }

    /// Replaces the current version's edges with those of an older version.
    pub async fn restore_edges(&mut self, project: &Project, older: VersionId) -> Result<()> {
        let condition = "from_id IN (SELECT id FROM assets WHERE project_id = $1) AND since > $2";
        self.end_rows(
            "edges",
            condition,
            args![&project.id, older],
            project.version(),
        )
        .await?;
        let sql = format!(
            "INSERT INTO edges (org_id, project_id, from_id, relation, to_id, since, until)
             SELECT o.org_id, o.project_id, o.from_id, o.relation, o.to_id, $3, {OPEN} FROM edges o
             WHERE o.project_id = $1 AND o.until < {OPEN} AND o.since <= $2 AND o.until > $2"
        );
        self.execute(sql, args![&project.id, older, project.version])
            .await?;
        Ok(())
    }
}

/// Returns the columns of an edge's near end and far end, when it is followed in `direction`.
pub(super) fn ends(direction: Direction) -> (&'static str, &'static str) {
    if direction == Direction::Out {
        ("from_id", "to_id")
    } else {
        ("to_id", "from_id")
    }
}

fn is_not_current_edge(edge: &str) -> String {
    format!(
        "NOT EXISTS (SELECT 1 FROM edges e WHERE e.from_id = {edge}.from_id \
         AND e.relation = {edge}.relation AND e.to_id = {edge}.to_id AND e.until = {OPEN})"
    )
}

fn is_current_asset(id: &str) -> String {
    format!("EXISTS (SELECT 1 FROM states s WHERE s.asset_id = {id} AND s.until = {OPEN})")
}

/// An SQL condition that is true for a row of `edges` that the draft `$1` lacks.
const UNREPORTED: &str = "NOT EXISTS (SELECT 1 FROM draft_edges d \
    WHERE d.run_id = $1 AND d.from_id = edges.from_id AND d.relation = edges.relation \
    AND d.to_id = edges.to_id)";
