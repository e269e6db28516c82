//! The list of a project's versions, with the stored counts of each.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::sql::{args, json};
use super::states::OPEN;
use super::{Change, Project, ReadTx, Result, WriteTx};
use crate::model::{AssetStatus, AssetType, ProjectId, Severity, VersionId};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Version {
    #[serde(rename = "version")]
    pub number: i64,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    /// The full run that made it.
    pub run: Option<String>,
    pub restored_from: Option<i64>,
    pub label: Option<String>,
    pub pinned: bool,
    /// Assets by type.
    #[schemars(with = "BTreeMap<String, i64>")]
    pub counts: BTreeMap<AssetType, i64>,
    pub unconfirmed: i64,
    pub stale: i64,
    /// Against the version that was current before it. Findings are `added` if new, and `removed` if fixed.
    pub change: Option<ChangeCounts>,
    /// What it held when it was published, before any triage, retest or import.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub as_published: Option<AsPublished>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AsPublished {
    pub assets: i64,
    /// Those that were open and not muted, by severity.
    #[schemars(with = "BTreeMap<String, i64>")]
    pub findings: BTreeMap<Severity, i64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ChangeCounts {
    pub since_version: i64,
    /// By type, then by `added`, `removed` and `changed`.
    #[schemars(with = "BTreeMap<String, BTreeMap<String, i64>>")]
    pub counts: BTreeMap<AssetType, BTreeMap<Change, i64>>,
}

impl Version {
    pub fn new(number: i64) -> Self {
        Self {
            number,
            created_at: crate::model::now(),
            run: None,
            restored_from: None,
            label: None,
            pinned: false,
            counts: BTreeMap::new(),
            unconfirmed: 0,
            stale: 0,
            change: None,
            as_published: None,
        }
    }

    pub fn id(&self) -> VersionId {
        VersionId(self.number)
    }

    /// Returns the next version, which begins with this one's counts.
    pub fn successor(self) -> Self {
        Self {
            counts: self.counts,
            unconfirmed: self.unconfirmed,
            stale: self.stale,
            ..Self::new(self.number + 1)
        }
    }

    /// Returns the number of assets of one type, or of all types.
    pub fn total(&self, kind: Option<AssetType>) -> i64 {
        let counts = self
            .counts
            .iter()
            .filter(|(own, _)| kind.is_none_or(|kind| kind == **own));
        counts.fold(0, |total, (_, count)| total.saturating_add(*count))
    }

    /// Adds `number`, which may be negative, to the counts of assets. Findings are ignored, because
    /// they are counted separately.
    pub fn count(&mut self, kind: AssetType, status: AssetStatus, number: i64) {
        if kind == AssetType::Finding {
            return;
        }
        let add = |count: &mut i64| *count = count.saturating_add(number);
        add(self.counts.entry(kind).or_default());
        match status {
            AssetStatus::Confirmed => {}
            AssetStatus::Unconfirmed => add(&mut self.unconfirmed),
            AssetStatus::Stale => add(&mut self.stale),
        }
        if self.counts.get(&kind) == Some(&0) {
            self.counts.remove(&kind);
        }
    }
}

impl ReadTx {
    /// Returns a version if it is still kept. Version 0, which contains only seeds, always exists.
    pub async fn version(
        &mut self,
        project_id: &ProjectId,
        number: VersionId,
    ) -> Result<Option<Version>> {
        let sql = "SELECT detail FROM versions WHERE project_id = $1 AND number = $2";
        let found = self
            .fetch_first(sql, args![project_id, number], |row| row.json("detail"))
            .await?;
        Ok(found
            .map(|version| self.vetted_figures(version))
            .or_else(|| (number.0 == 0).then(|| Version::new(0))))
    }

    /// Returns the kept versions, newest first, without version 0.
    pub async fn versions(&mut self, project_id: &ProjectId) -> Result<Vec<Version>> {
        let sql =
            "SELECT detail FROM versions WHERE project_id = $1 AND number > 0 ORDER BY number DESC";
        let versions = self
            .fetch_all(sql, args![project_id], |row| row.json("detail"))
            .await?;
        Ok(versions
            .into_iter()
            .map(|version| self.vetted_figures(version))
            .collect())
    }

    /// Returns the newest kept version before `number`, or version 0 if there is none.
    pub async fn version_before(
        &mut self,
        project_id: &ProjectId,
        number: VersionId,
    ) -> Result<VersionId> {
        self.fetch_int(
            "SELECT max(number) AS n FROM versions WHERE project_id = $1 AND number < $2",
            args![project_id, number],
        )
        .await
        .map(VersionId)
    }
}

impl WriteTx {
    pub async fn save_version(&mut self, project: &Project, version: &Version) -> Result<()> {
        let replace = "ON CONFLICT (project_id, number) DO UPDATE SET detail = excluded.detail";
        self.insert(
            "versions (org_id, project_id, number, detail)",
            project.tenant(),
            vec![args![version.number, json(version)]],
            replace,
        )
        .await
    }

    /// Deletes versions, their files, and the states and edges that no other version contains.
    pub async fn delete_versions(
        &mut self,
        project_id: &ProjectId,
        numbers: &[VersionId],
    ) -> Result<()> {
        if numbers.is_empty() {
            return Ok(());
        }
        for number in numbers {
            self.execute(
                "DELETE FROM versions WHERE project_id = $1 AND number = $2",
                args![project_id, *number],
            )
            .await?;
            self.delete_files(
                "project_id = $1 AND version = $2",
                args![project_id, *number],
            )
            .await?;
        }
        for table in ["states", "edges"] {
            let sql = format!(
                "DELETE FROM {table} WHERE project_id = $1 AND until < {OPEN} \
                 AND NOT EXISTS (SELECT 1 FROM versions v \
                 WHERE v.project_id = $1 AND v.number >= {table}.since \
                 AND v.number < {table}.until)"
            );
            self.execute(sql, args![project_id]).await?;
        }
        Ok(())
    }
}
