//! The transactional outbox: the changes that the Neo4j mirror has yet to copy.
//!
//! A row is written in the transaction of the change, which holds the project's lock. It names what
//! changed, not how, so the outbox stays at one row per project while no mirror reads it.

use std::collections::BTreeSet;

use super::sql::{args, id_list};
use super::{CHUNK, Project, ReadTx, Result, WriteTx};
use crate::model::ProjectId;

/// One project's entries in the outbox.
#[derive(Debug)]
pub struct OutboxChanges {
    /// `None` means that the whole project must be copied.
    pub asset_ids: Option<Vec<i64>>,
    /// Every write gives its rows a random stamp, which tells them from later changes.
    stamps: Vec<i64>,
}

impl ReadTx {
    /// Returns the ids of the projects that have entries in the outbox.
    pub async fn projects_in_outbox(&mut self) -> Result<Vec<ProjectId>> {
        self.fetch_all(
            "SELECT DISTINCT project_id FROM outbox",
            Vec::new(),
            |row| row.text("project_id").map(ProjectId::new),
        )
        .await
    }

    pub async fn outbox_changes(&mut self, project_id: &ProjectId) -> Result<OutboxChanges> {
        let sql = "SELECT asset_id, stamp FROM outbox WHERE project_id = $1";
        let rows = self
            .fetch_all(sql, args![project_id], |row| {
                Ok((row.int("asset_id")?, row.int("stamp")?))
            })
            .await?;
        let (ids, stamps): (Vec<i64>, BTreeSet<i64>) = rows.into_iter().unzip();
        Ok(OutboxChanges {
            asset_ids: (!ids.contains(&WHOLE_PROJECT)).then_some(ids),
            stamps: Vec::from_iter(stamps),
        })
    }

    /// Returns the projects of every organisation, since the mirror contains them all.
    pub async fn mirrored_projects(&mut self) -> Result<Vec<Project>> {
        self.fetch_all("SELECT * FROM projects", Vec::new(), Project::read)
            .await
    }
}

impl WriteTx {
    /// Records that anything in the project's current version may have changed.
    pub async fn queue_project_for_mirror(&mut self, project: &Project) -> Result<()> {
        self.execute(
            "DELETE FROM outbox WHERE project_id = $1",
            args![&project.id],
        )
        .await?;
        self.insert(
            "outbox (org_id, project_id, asset_id, stamp)",
            project.tenant(),
            vec![args![WHOLE_PROJECT, new_stamp()]],
            "",
        )
        .await
    }

    /// Records that these assets, which must all belong to one project, have changed.
    pub(super) async fn queue_assets_for_mirror(&mut self, ids: &[i64]) -> Result<()> {
        let Some(first) = ids.first() else {
            return Ok(());
        };
        let sql = "UPDATE outbox SET stamp = $1 WHERE asset_id = $2 \
            AND project_id = (SELECT project_id FROM assets WHERE id = $3)";
        if self
            .execute(sql, args![new_stamp(), WHOLE_PROJECT, *first])
            .await?
            > 0
        {
            return Ok(());
        }
        for chunk in ids.chunks(CHUNK) {
            let sql = format!(
                "INSERT INTO outbox (org_id, project_id, asset_id, stamp) SELECT org_id, \
                 project_id, id, $1 FROM assets WHERE id IN {} \
                 ON CONFLICT (project_id, asset_id) DO UPDATE SET stamp = excluded.stamp",
                id_list(chunk)
            );
            self.execute(sql, args![new_stamp()]).await?;
        }
        Ok(())
    }

    /// Removes the entries that the mirror has copied, and keeps those that have changed again
    /// since.
    pub async fn clear_outbox(
        &mut self,
        project_id: &ProjectId,
        copied: &OutboxChanges,
    ) -> Result<()> {
        for chunk in copied.stamps.chunks(CHUNK) {
            let sql = format!(
                "DELETE FROM outbox WHERE project_id = $1 AND stamp IN {}",
                id_list(chunk)
            );
            self.execute(sql, args![project_id]).await?;
        }
        Ok(())
    }
}

fn new_stamp() -> i64 {
    rand::random_range(0..i64::MAX)
}

/// The asset id of the row that stands for the whole project.
const WHOLE_PROJECT: i64 = 0;
