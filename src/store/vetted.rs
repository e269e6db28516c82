//! A snapshot for a client, in which a finding does not exist until someone has confirmed or accepted it.
//!
//! The queries apply this, and not their callers, so that no list, count, walk or difference can forget it.

use super::sql::{Sight, choices};
use super::{Tx, Version};
use crate::model::{AssetType, FindingStatus};

impl Tx {
    /// For reading only.
    #[must_use]
    pub fn vetted(mut self) -> Self {
        self.1 = Sight::Vetted;
        self
    }

    /// A further condition on rows of `findings`.
    pub(super) fn only_vetted_findings(&self, table: &str) -> String {
        if self.1 == Sight::All {
            return String::new();
        }
        format!(
            " AND {table}.muted = 0 AND {table}.status IN {}",
            choices(FindingStatus::VETTED.map(FindingStatus::as_str))
        )
    }

    /// A further condition on rows that have an asset's `id` and `kind`.
    pub(super) fn only_vetted_assets(&self, table: &str) -> String {
        if self.1 == Sight::All {
            return String::new();
        }
        let vetted = self.only_vetted_findings("v");
        format!(
            " AND ({table}.kind <> 'finding' OR EXISTS (SELECT 1 FROM findings v WHERE v.asset_id = {table}.id{vetted}))"
        )
    }

    /// A further condition on rows of `files`.
    pub(super) fn only_vetted_files(&self) -> &'static str {
        if self.1 == Sight::All { "" } else { " AND has_findings = 0" }
    }

    /// A version's stored figures count every finding, so those on findings are left out.
    pub(super) fn vetted_figures(&self, mut version: Version) -> Version {
        if let Some(change) = version.change.as_mut().filter(|_| self.1 == Sight::Vetted) {
            change.counts.remove(&AssetType::Finding);
        }
        version
    }
}
