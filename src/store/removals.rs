//! The removals that are held back for a person to accept, and the data from which a run decides to
//! hold them back.

use std::ops::ControlFlow;

use super::sql::{args, word_list};
use super::states::OPEN;
use super::{Project, ReadTx, Result, WriteTx};
use crate::model::{AssetStatus, AssetType, GapKind, ProjectId, RunId, vocabulary};

vocabulary! {
    /// How an asset was lost. `unresolved` is a name that still exists but has no address, and
    /// `replaced` is a site that is no longer recognised.
    pub enum Loss { Gone, Unresolved, Replaced }
}

/// A removal that lacks proof, and waits for a person to accept it.
#[derive(Clone, Debug)]
pub(crate) struct HeldRemoval {
    pub(crate) asset_id: i64,
    pub(crate) loss: Loss,
    pub(crate) cause: String,
}

/// An asset that a run could be expected to see again.
pub(crate) struct ExpectedAsset {
    pub(crate) id: i64,
    pub(crate) host: String,
    pub(crate) is_stale: bool,
    pub(crate) is_seen: bool,
}

impl ReadTx {
    /// Returns the removals that one run, or any run, has held back, except for assets that have
    /// been seen since.
    pub(crate) async fn held_removals(
        &mut self,
        project_id: &ProjectId,
        run_id: Option<&RunId>,
    ) -> Result<Vec<HeldRemoval>> {
        let sql = format!(
            "SELECT h.asset_id, h.loss, h.cause FROM held_removals h JOIN assets a ON a.id = \
             h.asset_id JOIN states s ON s.asset_id = a.id AND s.until = {OPEN} \
             WHERE h.project_id = $1 AND $2 IN (h.run_id, '') AND a.last_seen <= h.held_at{}",
            self.only_vetted_assets("a")
        );
        self.fetch_all(sql, args![project_id, run_id], |row| {
            Ok(HeldRemoval {
                asset_id: row.int("asset_id")?,
                loss: row.parsed("loss")?,
                cause: row.text("cause")?,
            })
        })
        .await
    }

    /// Visits the current assets of these types that were known before a run. Call it once the
    /// run's draft is merged. Imported assets and the services of a rotating pool are left out,
    /// since no run is expected to see them.
    pub(crate) async fn each_expected(
        &mut self,
        project_id: &ProjectId,
        run_id: &RunId,
        kinds: &[AssetType],
        mut visit: impl FnMut(ExpectedAsset) + Send,
    ) -> Result<()> {
        let sql = format!(
            "SELECT a.id, a.host, a.last_run, a.missed, s.status \
             FROM assets a JOIN states s ON s.asset_id = a.id AND s.until = {OPEN} \
             WHERE a.project_id = $1 AND a.kind IN {} AND a.vantages <> '' AND s.gone = 0 \
             AND s.second_hand = 0 AND (s.rotating = 0 OR s.resolves IS NOT NULL) \
             AND NOT EXISTS (SELECT 1 FROM draft_assets d \
             WHERE d.run_id = $2 AND d.id = a.id AND d.seen_at <= a.first_seen)",
            word_list(kinds.iter().map(|kind| kind.as_str()))
        );
        self.for_each_row(sql, args![project_id, run_id], |row| {
            visit(ExpectedAsset {
                id: row.int("id")?,
                host: row.text("host")?,
                is_stale: row.parsed::<AssetStatus>("status")? == AssetStatus::Stale,
                is_seen: row.text("last_run")? == run_id.as_str() && row.int("missed")? == 0,
            });
            Ok(ControlFlow::Continue(()))
        })
        .await
    }
}

impl WriteTx {
    /// Stores held removals. A later one for the same asset replaces an earlier one.
    pub(crate) async fn hold_removals(
        &mut self,
        project: &Project,
        run_id: &RunId,
        held: &[HeldRemoval],
    ) -> Result<()> {
        let rows = held
            .iter()
            .map(|removal| args![removal.asset_id, removal.loss.as_str(), &removal.cause])
            .collect();
        let shared = [project.tenant(), args![run_id, crate::model::now()]].concat();
        let replace = "ON CONFLICT (project_id, asset_id) DO UPDATE SET run_id = excluded.run_id,
            held_at = excluded.held_at, loss = excluded.loss, cause = excluded.cause";
        let into = "held_removals (org_id, project_id, run_id, held_at, asset_id, loss, cause)";
        self.insert(into, shared, rows, replace).await
    }

    /// Deletes the held removals of one run, or of all runs, and the coverage gaps that reported
    /// them.
    pub(crate) async fn close_held_removals(
        &mut self,
        project_id: &ProjectId,
        run_id: Option<&RunId>,
    ) -> Result<()> {
        let sql = "DELETE FROM gaps WHERE kind = $3 AND run_id IN (SELECT run_id \
            FROM held_removals WHERE project_id = $1 AND $2 IN (run_id, ''))";
        self.execute(
            sql,
            args![project_id, run_id, GapKind::RemovalsHeld.as_str()],
        )
        .await?;
        self.clear_held_removals(project_id, run_id).await
    }

    /// Deletes the held removals of one run, or of all runs, and keeps their coverage gaps.
    pub(crate) async fn clear_held_removals(
        &mut self,
        project_id: &ProjectId,
        run_id: Option<&RunId>,
    ) -> Result<()> {
        let sql = "DELETE FROM held_removals WHERE project_id = $1 AND $2 IN (run_id, '')";
        self.execute(sql, args![project_id, run_id]).await?;
        Ok(())
    }
}
