//! Which findings were new and which were fixed in a period. Reports, summaries and the timeline all count from here.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use serde::Deserialize;

use super::sql::{args, bind};
use super::{Change, EventFilter, ReadTx, Result, Version};
use crate::model::FindingStatus;
use crate::model::ProjectId;
use crate::model::VersionId;

/// By their ids in the store. False positives are in neither. A finding that was found and fixed in the period is in both.
#[derive(Debug, Default)]
pub(crate) struct FindingChanges {
    /// Those that were reported for the first time, or came back after a fix.
    pub(crate) new: BTreeSet<i64>,
    pub(crate) fixed: BTreeSet<i64>,
}

#[derive(Deserialize)]
struct StatusChange {
    from: FindingStatus,
    to: FindingStatus,
}

impl ReadTx {
    /// From the moment that a version was published, to the end of a later one. A retest amends the version that is
    /// current, so the difference between two versions would miss what it fixed.
    pub(crate) async fn finding_changes_since(
        &mut self,
        project_id: &ProjectId,
        since: &Version,
        through: VersionId,
    ) -> Result<FindingChanges> {
        // A restore is no run's work.
        let publisher = since
            .run
            .as_deref()
            .filter(|_| since.restored_from.is_none())
            .unwrap_or_default();
        let sql = "SELECT serial AS n FROM events WHERE project_id = $1 AND asset_id <> 0
            AND (version < $2 OR (version = $2 AND run_id = $3)) ORDER BY serial DESC LIMIT 1";
        let published = self
            .number(sql, args![project_id, since.number, publisher])
            .await?;
        self.fold_finding_events(project_id, &EventFilter::default(), published, through)
            .await
    }

    /// Among the events that a filter admits.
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
            "SELECT e.asset_id, e.change, e.detail {selection}{} AND e.serial > {} AND e.version <= {}
             AND e.change IN ('added', 'status') AND f.status <> 'false_positive' ORDER BY e.serial",
            self.only_vetted_assets("a"),
            bind(&mut args, after_serial),
            bind(&mut args, through_version),
        );
        let mut changes = FindingChanges::default();
        let visits = self.each(sql, args, |row| {
            let id = row.int("asset_id")?;
            let is_new = match row.parsed("change")? {
                Change::Status => match row.json("detail")? {
                    StatusChange {
                        to: FindingStatus::Fixed,
                        ..
                    } => {
                        changes.fixed.insert(id);
                        false
                    }
                    // A fix that did not last through the period cancels out.
                    StatusChange { from, .. } => {
                        from == FindingStatus::Fixed && !changes.fixed.remove(&id)
                    }
                },
                _ => true,
            };
            changes.new.extend(is_new.then_some(id));
            Ok(ControlFlow::Continue(()))
        });
        visits.await?;
        Ok(changes)
    }
}
