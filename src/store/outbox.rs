//! What the Neo4j mirror has yet to follow. It is written in the transaction of the change, which holds the project's lock.
//!
//! It names what changed, not how. So while nothing follows it, it stays at one row a project.

use crate::model::ProjectId;
use std::collections::BTreeSet;

use super::sql::{args, list};
use super::{CHUNK, Project, ReadTx, Result, WriteTx};

/// A project's part of the outbox.
#[derive(Debug)]
pub struct OutboxChanges {
    /// `None` for the whole project.
    pub asset_ids: Option<Vec<i64>>,
    stamps: Vec<i64>,
}

impl ReadTx {
    /// The ids of the projects that have something in the outbox.
    pub async fn projects_in_outbox(&mut self) -> Result<Vec<ProjectId>> {
        self.all(
            "SELECT DISTINCT project_id FROM outbox",
            Vec::new(),
            |row| row.text("project_id").map(ProjectId::new),
        )
        .await
    }

    pub async fn outbox_changes(&mut self, project_id: &ProjectId) -> Result<OutboxChanges> {
        let sql = "SELECT asset_id, stamp FROM outbox WHERE project_id = $1";
        let rows = self
            .all(sql, args![project_id], |row| {
                Ok((row.int("asset_id")?, row.int("stamp")?))
            })
            .await?;
        let (ids, stamps): (Vec<i64>, BTreeSet<i64>) = rows.into_iter().unzip();
        Ok(OutboxChanges {
            asset_ids: (!ids.contains(&WHOLE)).then_some(ids),
            stamps: Vec::from_iter(stamps),
        })
    }

    /// The projects of every organisation, all of which the mirror holds.
    pub async fn mirrored_projects(&mut self) -> Result<Vec<Project>> {
        self.all("SELECT * FROM projects", Vec::new(), Project::read)
            .await
    }
}

impl WriteTx {
    /// Notes that anything in the project's current version may have changed.
    pub async fn queue_project_for_mirror(&mut self, project: &Project) -> Result<()> {
        self.run(
            "DELETE FROM outbox WHERE project_id = $1",
            args![&project.id],
        )
        .await?;
        self.insert(
            "outbox (org_id, project_id, asset_id, stamp)",
            project.tenant(),
            vec![args![WHOLE, stamp()]],
            "",
        )
        .await
    }

    /// Notes that these assets, all of one project, have changed.
    pub(super) async fn queue_assets_for_mirror(&mut self, ids: &[i64]) -> Result<()> {
        let Some(first) = ids.first() else {
            return Ok(());
        };
        let sql = "UPDATE outbox SET stamp = $1 WHERE asset_id = $2 AND project_id = (SELECT project_id FROM assets WHERE id = $3)";
        if self.run(sql, args![stamp(), WHOLE, *first]).await? > 0 {
            return Ok(());
        }
        for chunk in ids.chunks(CHUNK) {
            let sql = format!(
                "INSERT INTO outbox (org_id, project_id, asset_id, stamp) SELECT org_id, project_id, id, $1 FROM assets
                 WHERE id IN {} ON CONFLICT (project_id, asset_id) DO UPDATE SET stamp = excluded.stamp",
                list(chunk)
            );
            self.run(sql, args![stamp()]).await?;
        }
        Ok(())
    }

    /// Clears what the mirror has followed, and leaves what has changed again since.
    pub async fn clear_outbox(
        &mut self,
        project_id: &ProjectId,
        announced: &OutboxChanges,
    ) -> Result<()> {
        for chunk in announced.stamps.chunks(CHUNK) {
            let sql = format!(
                "DELETE FROM outbox WHERE project_id = $1 AND stamp IN {}",
                list(chunk)
            );
            self.run(sql, args![project_id]).await?;
        }
        Ok(())
    }
}

fn stamp() -> i64 {
    rand::random_range(0..i64::MAX)
}

const WHOLE: i64 = 0;
