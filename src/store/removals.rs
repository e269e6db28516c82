//! The removals that wait for a person, and the figures by which a run decides to hold them back.

use std::ops::ControlFlow;

use super::sql::{args, choices};
use super::states::OPEN;
use super::{Project, ReadTx, Result, WriteTx};
use crate::model::ProjectId;
use crate::model::RunId;
use crate::model::{AssetStatus, AssetType, GapKind, vocabulary};

vocabulary! {
    /// `unresolved`: a name that still exists and has no address. `replaced`: a site that is not recognised.
    pub enum Loss { Gone, Unresolved, Replaced }
}

#[derive(Clone, Debug)]
pub(crate) struct HeldRemoval {
    pub(crate) asset_id: i64,
    pub(crate) loss: Loss,
    pub(crate) cause: String,
}

/// An asset that a run could be expected to see again.
pub(crate) struct Expected {
    pub(crate) id: i64,
    pub(crate) host: String,
    pub(crate) is_stale: bool,
    pub(crate) is_seen: bool,
}

impl ReadTx {
    /// Those that no run has seen since, of one run or of all.
    pub(crate) async fn held_removals(
        &mut self,
        project_id: &ProjectId,
        run_id: Option<&RunId>,
    ) -> Result<Vec<HeldRemoval>> {
        let sql = format!(
            "SELECT h.asset_id, h.loss, h.cause FROM held_removals h JOIN assets a ON a.id = h.asset_id
             JOIN states s ON s.asset_id = a.id AND s.until = {OPEN}
             WHERE h.project_id = $1 AND $2 IN (h.run_id, '') AND a.last_seen <= h.held_at{}",
            self.only_vetted_assets("a")
        );
        let rows = self.all(sql, args![project_id, run_id], |row| {
            Ok(HeldRemoval {
                asset_id: row.int("asset_id")?,
                loss: row.parsed("loss")?,
                cause: row.text("cause")?,
            })
        });
        rows.await
    }

    /// Visits the current assets of these types that were known before a run, once its sightings are merged.
    /// Imported assets and the services of a rotating pool are left out, since no run is expected to meet them.
    pub(crate) async fn each_expected(
        &mut self,
        project_id: &ProjectId,
        run_id: &RunId,
        kinds: &[AssetType],
        mut visit: impl FnMut(Expected) + Send,
    ) -> Result<()> {
        let sql = format!(
            "SELECT a.id, a.host, a.last_run, a.missed, s.status FROM assets a
             JOIN states s ON s.asset_id = a.id AND s.until = {OPEN}
             WHERE a.project_id = $1 AND a.kind IN {} AND a.vantages <> '' AND s.gone = 0 AND s.second_hand = 0
             AND (s.rotating = 0 OR s.resolves IS NOT NULL)
             AND NOT EXISTS (SELECT 1 FROM draft_assets d WHERE d.run_id = $2 AND d.id = a.id AND d.seen_at <= a.first_seen)",
            choices(kinds.iter().map(|kind| kind.as_str()))
        );
        let visits = self.each(sql, args![project_id, run_id], |row| {
            visit(Expected {
                id: row.int("id")?,
                host: row.text("host")?,
                is_stale: row.parsed::<AssetStatus>("status")? == AssetStatus::Stale,
                is_seen: row.text("last_run")? == run_id.as_str() && row.int("missed")? == 0,
            });
            Ok(ControlFlow::Continue(()))
        });
        visits.await
    }
}

impl WriteTx {
    /// A later hold on an asset replaces an earlier one.
    pub(crate) async fn hold_removals(
        &mut self,
        project: &Project,
        run_id: &RunId,
        held: &[HeldRemoval],
    ) -> Result<()> {
        let rows = held
            .iter()
            .map(|it| args![it.asset_id, it.loss.as_str(), &it.cause])
            .collect();
        let shared = [project.tenant(), args![run_id, crate::model::now()]].concat();
        let replace = "ON CONFLICT (project_id, asset_id) DO UPDATE SET run_id = excluded.run_id,
            held_at = excluded.held_at, loss = excluded.loss, cause = excluded.cause";
        let into = "held_removals (org_id, project_id, run_id, held_at, asset_id, loss, cause)";
        self.insert(into, shared, rows, replace).await
    }

    /// Forgets the holds of one run, or of all, and the gaps that told of them.
    pub(crate) async fn close_held_removals(
        &mut self,
        project_id: &ProjectId,
        run_id: Option<&RunId>,
    ) -> Result<()> {
        let sql = "DELETE FROM gaps WHERE kind = $3
            AND run_id IN (SELECT run_id FROM held_removals WHERE project_id = $1 AND $2 IN (run_id, ''))";
        self.run(
            sql,
            args![project_id, run_id, GapKind::RemovalsHeld.as_str()],
        )
        .await?;
        self.clear_held_removals(project_id, run_id).await
    }

    /// Forgets the holds of one run, or of all.
    pub(crate) async fn clear_held_removals(
        &mut self,
        project_id: &ProjectId,
        run_id: Option<&RunId>,
    ) -> Result<()> {
        let sql = "DELETE FROM held_removals WHERE project_id = $1 AND $2 IN (run_id, '')";
        self.run(sql, args![project_id, run_id]).await.map(drop)
    }
}
