//! Works out which findings were new and which were fixed in a period. Reports, summaries and the
//! timeline all take their counts from here.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use serde::Deserialize;

use super::sql::{args, bind};
use super::{Change, EventFilter, ReadTx, Result, Version};
use crate::model::{FindingStatus, ProjectId, VersionId};

/// The asset ids of the findings that changed in a period. False positives are in neither set, and
/// a finding that was both found and fixed in the period is in both.
#[derive(Debug, Default)]
pub(crate) struct FindingChanges {
    /// The findings that were reported for the first time, or that came back after a fix.
    pub(crate) new: BTreeSet<i64>,
    pub(crate) fixed: BTreeSet<i64>,
}

#[derive(Deserialize)]
struct StatusChange {
    from: FindingStatus,
    to: FindingStatus,
}

impl ReadTx {
    /// Returns the changes from the moment that `since` was published to the end of the version
    /// `through`. It reads the timeline because a retest amends the current version, so a diff of
    /// two versions would miss what the retest fixed.
    pub(crate) async fn finding_changes_since(
        &mut self,
        project_id: &ProjectId,
        since: &Version,
        through: VersionId,
    ) -> Result<FindingChanges> {
        // A restored version names the older version's run, but that run did not publish it.
        let publisher = since
            .run
            .as_deref()
            .filter(|_| since.restored_from.is_none())
            .unwrap_or_default();
        let sql = "SELECT serial AS n FROM events WHERE project_id = $1 AND asset_id <> 0
            AND (version < $2 OR (version = $2 AND run_id = $3)) ORDER BY serial DESC LIMIT 1";
        let published = self
            .fetch_int(sql, args![project_id, since.number, publisher])
            .await?;
        self.fold_finding_events(project_id, &EventFilter::default(), published, through)
            .await
    }

    /// Returns the changes among the events that match `filter`.
    pub(crate) async fn finding_changes(
        &mut self,
        project_id: &ProjectId,
        filter: &EventFilter,
    ) -> Result<FindingChanges> {
        self.fold_finding_events(project_id, filter, 0, VersionId(i64::MAX))
            .await
    }

    async fn fold_finding_events(
        &mut self,
        project_id: &ProjectId,
        filter: &EventFilter,
        after_serial: i64,
        through_version: VersionId,
    ) -> Result<FindingChanges> {
        let (selection, mut args) = filter.selection(project_id);
        let sql = format!(
            "SELECT e.asset_id, e.change, e.detail {selection}{} AND e.serial > {} \
             AND e.version <= {} AND e.change IN ('added', 'status') \
             AND f.status <> 'false_positive' ORDER BY e.serial",
            self.only_vetted_assets("a"),
            bind(&mut args, after_serial),
            bind(&mut args, through_version),
        );
        let mut changes = FindingChanges::default();
        let visits = self.for_each_row(sql, args, |row| {
            let id = row.int("asset_id")?;
            if row.parsed::<Change>("change")? == Change::Status {
                let StatusChange { from, to } = row.json("detail")?;
                if to == FindingStatus::Fixed {
                    changes.fixed.insert(id);
                } else if from == FindingStatus::Fixed {
                    // A fix that did not last through the period cancels out.
                    let was_fixed_in_period = changes.fixed.remove(&id);
                    if !was_fixed_in_period {
                        changes.new.insert(id);
                    }
                }
            } else {
                changes.new.insert(id);
            }
            Ok(ControlFlow::Continue(()))
        });
        visits.await?;
        Ok(changes)
    }
}
