//! The snapshot that a client reads, which shows only vetted findings.
//!
//! A finding is hidden until someone has confirmed or accepted it. It then stays visible until it
//! is proved fixed or is dismissed, even while a retest is due.
//!
//! The queries apply this filter, not their callers, so that no list, count, walk or diff can
//! forget it.

use std::collections::BTreeSet;

use super::sql::{Visibility, args, id_list};
use super::{CHUNK, Project, ReadTx, Result, Version, WriteTx};
use crate::model::{AssetType, Attributes};

impl ReadTx {
    /// Restricts this snapshot to vetted findings. Use the result only for reading.
    #[must_use]
    pub fn vetted(mut self) -> Self {
        self.visibility = Visibility::Vetted;
        self
    }

    /// Returns the extra SQL condition for rows of `findings`.
    pub(super) fn only_vetted_findings(&self, table: &str) -> String {
        if self.visibility == Visibility::All {
            return String::new();
        }
        format!(" AND {table}.muted = 0 AND {table}.vetted = 1")
    }

    /// Returns the extra SQL condition for rows that have an asset's `id` and `kind`.
    pub(super) fn only_vetted_assets(&self, table: &str) -> String {
        if self.visibility == Visibility::All {
            return String::new();
        }
        let vetted = self.only_vetted_findings("v");
        format!(
            " AND ({table}.kind <> 'finding' OR EXISTS (SELECT 1 FROM findings v \
             WHERE v.asset_id = {table}.id{vetted}))"
        )
    }

    /// Returns the extra SQL condition for rows of `files`.
    pub(super) fn only_vetted_files(&self) -> &'static str {
        if self.visibility == Visibility::All {
            ""
        } else {
            " AND has_findings = 0"
        }
    }

    /// Removes the counts of findings from a version, because they include unvetted ones.
    pub(super) fn vetted_figures(&self, mut version: Version) -> Version {
        if self.visibility == Visibility::Vetted {
            if let Some(change) = &mut version.change {
                change.counts.remove(&AssetType::Finding);
            }
            version.as_published = None;
        }
        version
    }
}

impl WriteTx {
    /// Works out from the timeline which findings are vetted, because an export does not record
    /// that.
    pub(super) async fn restore_vetting(&mut self, project: &Project) -> Result<()> {
        let sql = "SELECT e.asset_id, e.detail FROM findings f JOIN events e ON e.asset_id = \
            f.asset_id WHERE f.project_id = $1 AND f.status IN ('retest_required', 'reopened') \
            AND e.change = 'status' ORDER BY e.serial";
        let changes = self.fetch_all(sql, args![&project.id], |row| {
            Ok((row.int("asset_id")?, row.json::<Attributes>("detail")?))
        });
        let mut vetted = BTreeSet::new();
        for (id, change) in changes.await? {
            match change.get("to").and_then(|status| status.as_str()) {
                Some("confirmed") => {
                    vetted.insert(id);
                }
                Some("fixed" | "false_positive") => {
                    vetted.remove(&id);
                }
                _ => {}
            }
        }
        for ids in Vec::from_iter(vetted).chunks(CHUNK) {
            self.execute(
                format!(
                    "UPDATE findings SET vetted = 1 WHERE asset_id IN {}",
                    id_list(ids)
                ),
                Vec::new(),
            )
            .await?;
        }
        Ok(())
    }
}
