//! A snapshot for a client, in which a finding does not exist until someone has confirmed or accepted it.
//! From then on it exists until it is proved fixed or dismissed, while a retest is due too.
//!
//! The queries apply this, and not their callers, so that no list, count, walk or difference can forget it.

use std::collections::BTreeSet;

use super::sql::{Visibility, args, list};
use super::{CHUNK, Project, ReadTx, Result, Version, WriteTx};
use crate::model::{AssetType, Attributes};

impl ReadTx {
    /// For reading only.
    #[must_use]
    pub fn vetted(mut self) -> Self {
        self.visibility = Visibility::Vetted;
        self
    }

    /// A further condition on rows of `findings`.
    pub(super) fn only_vetted_findings(&self, table: &str) -> String {
        if self.visibility == Visibility::All {
            return String::new();
        }
        format!(" AND {table}.muted = 0 AND {table}.vetted = 1")
    }

    /// A further condition on rows that have an asset's `id` and `kind`.
    pub(super) fn only_vetted_assets(&self, table: &str) -> String {
        if self.visibility == Visibility::All {
            return String::new();
        }
        let vetted = self.only_vetted_findings("v");
        format!(
            " AND ({table}.kind <> 'finding' OR EXISTS (SELECT 1 FROM findings v WHERE v.asset_id = {table}.id{vetted}))"
        )
    }

    /// A further condition on rows of `files`.
    pub(super) fn only_vetted_files(&self) -> &'static str {
        if self.visibility == Visibility::All {
            ""
        } else {
            " AND has_findings = 0"
        }
    }

    /// A version's stored figures count every finding, so those on findings are left out.
    pub(super) fn vetted_figures(&self, mut version: Version) -> Version {
        if let Some(change) = version
            .change
            .as_mut()
            .filter(|_| self.visibility == Visibility::Vetted)
        {
            change.counts.remove(&AssetType::Finding);
        }
        version.as_published = version
            .as_published
            .filter(|_| self.visibility == Visibility::All);
        version
    }
}

impl WriteTx {
    /// An export does not say which findings are vetted, so that is read from their history.
    pub(super) async fn restore_vetting(&mut self, project: &Project) -> Result<()> {
        let sql = "SELECT e.asset_id, e.detail FROM findings f JOIN events e ON e.asset_id = f.asset_id
            WHERE f.project_id = $1 AND f.status IN ('retest_required', 'reopened') AND e.change = 'status' ORDER BY e.serial";
        let changes = self.all(sql, args![&project.id], |row| {
            Ok((row.int("asset_id")?, row.json::<Attributes>("detail")?))
        });
        let mut vetted = BTreeSet::new();
        for (id, change) in changes.await? {
            match change.get("to").and_then(|status| status.as_str()) {
                Some("confirmed") => drop(vetted.insert(id)),
                Some("fixed" | "false_positive") => drop(vetted.remove(&id)),
                _ => {}
            }
        }
        for ids in Vec::from_iter(vetted).chunks(CHUNK) {
            self.run(
                format!(
                    "UPDATE findings SET vetted = 1 WHERE asset_id IN {}",
                    list(ids)
                ),
                Vec::new(),
            )
            .await?;
        }
        Ok(())
    }
}
