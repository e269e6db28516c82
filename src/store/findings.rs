//! The ledger of findings: each that was ever reported, with what people made of it.

use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::sql::{Arg, Row, args, bind, choices, json, list};
use super::{CHUNK, Project, Result, Tx};
use crate::model::{AssetStatus, Finding, FindingStatus, Severity};
use crate::triage::mute::MuteState;
use crate::triage::{Criticality, Priority, Risk};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FindingRecord {
    pub asset_id: i64,
    pub id: String,
    /// As it was last reported.
    pub finding: Finding,
    pub status: FindingStatus,
    /// Whether a person or an agent has set its status.
    pub judged: bool,
    pub mute: MuteState,
    pub risk: Risk,
    pub addresses: Vec<IpAddr>,
    pub criticality: Criticality,
    pub tags: Vec<String>,
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
}

/// A finding, and its status as an asset of the version that is read. `None` if that version does not hold it.
#[derive(Clone, Debug)]
pub struct Standing {
    pub record: FindingRecord,
    pub seen: Option<AssetStatus>,
}

#[derive(Clone, Debug, Default)]
pub struct FindingFilter {
    pub version: i64,
    /// Whether those that the version does not hold are left out.
    pub held_only: bool,
    /// Empty for any.
    pub statuses: Vec<FindingStatus>,
    pub least_severity: Option<Severity>,
    pub check: Option<String>,
    pub host: Option<String>,
    pub subject_id: Option<i64>,
    pub with_muted: bool,
}

impl FindingRecord {
    pub fn is_muted(&self) -> bool {
        matches!(self.mute, MuteState::ByHand | MuteState::ByRule(_))
    }

    /// Its place in a list: the lowest comes first.
    pub fn ranking(&self) -> (i64, i64) {
        let advisory = self.finding.advisory.clone().unwrap_or_default();
        (-Priority::new(self.risk.score, advisory.kev == Some(true), advisory.epss).0, self.asset_id)
    }
}

impl FindingFilter {
    /// The findings of a version that ask for attention.
    pub fn open(version: i64) -> Self {
        Self { version, held_only: true, statuses: FindingStatus::OPEN.to_vec(), ..Self::default() }
    }

    /// The same test as the database's, for a finding that is not in the ledger yet.
    pub fn admits(&self, project: &Project, record: &FindingRecord) -> bool {
        let finding = &record.finding;
        (self.statuses.is_empty() || self.statuses.contains(&record.status))
            && self.least_severity.is_none_or(|least| finding.severity >= least)
            && self.check.as_ref().is_none_or(|check| *check == finding.check)
            && self.host.as_ref().is_none_or(|host| *host == finding.host.to_string())
            && self.subject_id.is_none_or(|id| id == project.asset_id(&finding.asset))
            && (self.with_muted || !record.is_muted())
    }

    fn selection(&self, project_id: &str) -> (String, Vec<Arg>) {
        let mut args = args![project_id, self.version, self.with_muted];
        // With a subject, its index is the narrower one.
        let project = if self.subject_id.is_some() { "f.project_id || ''" } else { "f.project_id" };
        let mut sql = format!("{STANDINGS} WHERE {project} = $1 AND f.muted <= $3");
        if self.held_only {
            sql += " AND s.status IS NOT NULL";
        }
        if !self.statuses.is_empty() {
            sql += &format!(" AND f.status IN {}", choices(self.statuses.iter().map(|status| status.as_str())));
        }
        if let Some(least) = self.least_severity {
            let wanted = Severity::ALL.iter().filter(|severity| **severity >= least);
            sql += &format!(" AND f.severity IN {}", choices(wanted.map(|severity| severity.as_str())));
        }
        let conditions = [
            ("f.check_id", self.check.as_ref().map(Arg::from)),
            ("f.host", self.host.as_ref().map(Arg::from)),
            ("f.subject_id", self.subject_id.map(Arg::from)),
        ];
        for (column, value) in conditions {
            sql.extend(value.map(|value| format!(" AND {column} = {}", bind(&mut args, value))));
        }
        (sql, args)
    }
}

impl Standing {
    fn read(row: &Row) -> Result<Self> {
        Ok(Self { record: row.json("detail")?, seen: row.maybe_text("seen")?.and_then(|status| status.parse().ok()) })
    }
}

impl Tx {
    /// The highest risk first, from behind a ranking.
    pub async fn findings(
        &mut self,
        project_id: &str,
        filter: &FindingFilter,
        after: Option<(i64, i64)>,
        limit: usize,
    ) -> Result<Vec<Standing>> {
        let (selection, mut args) = filter.selection(project_id);
        let selection = selection + &self.only_vetted_findings("f");
        let (ranking, id) = after.unwrap_or((i64::MIN, 0));
        let behind = format!("(f.ranking, f.asset_id) > ({}, {})", bind(&mut args, ranking), bind(&mut args, id));
        let sql = format!(
            "SELECT f.detail, s.status AS seen {selection} AND {behind} ORDER BY f.ranking, f.asset_id LIMIT {limit}"
        );
        self.all(sql, args, Standing::read).await
    }

    /// How many there are of each severity.
    pub async fn count_findings(&mut self, project_id: &str, filter: &FindingFilter) -> Result<Vec<(Severity, i64)>> {
        let (selection, args) = filter.selection(project_id);
        let selection = selection + &self.only_vetted_findings("f");
        let sql = format!("SELECT f.severity, count(*) AS n {selection} GROUP BY f.severity");
        self.all(sql, args, |row| Ok((row.parsed("severity")?, row.int("n")?))).await
    }

    /// Those of these findings that the ledger holds, as they stand in the current version.
    pub async fn findings_by_id(&mut self, project: &Project, ids: &[i64]) -> Result<Vec<Standing>> {
        let mut found = Vec::new();
        for chunk in ids.chunks(CHUNK) {
            let sql = format!(
                "SELECT f.detail, s.status AS seen {STANDINGS} WHERE f.project_id || '' = $1 AND f.asset_id IN {}{}",
                list(chunk),
                self.only_vetted_findings("f")
            );
            found.extend(self.all(sql, args![&project.id, project.version], Standing::read).await?);
        }
        Ok(found)
    }

    pub async fn put_findings(&mut self, project: &Project, records: &[FindingRecord]) -> Result<()> {
        let rows = records.iter().map(|record| {
            let finding = &record.finding;
            let fixed =
                args![record.asset_id, project.asset_id(&finding.asset), &finding.check, finding.host.to_string()];
            [
                fixed,
                args![
                    finding.severity.as_str(),
                    record.status.as_str(),
                    record.is_muted(),
                    record.ranking().0,
                    json(record)
                ],
            ]
            .concat()
        });
        self.insert(
            "findings (org_id, project_id, asset_id, subject_id, check_id, host, severity, status, muted, ranking, detail)",
            project.tenant(),
            rows.collect(),
            "ON CONFLICT (asset_id) DO UPDATE SET severity = excluded.severity, status = excluded.status,
             muted = excluded.muted, ranking = excluded.ranking, detail = excluded.detail",
        )
        .await?;
        for muted in [false, true] {
            let ids: Vec<i64> =
                records.iter().filter(|record| record.is_muted() == muted).map(|record| record.asset_id).collect();
            for chunk in ids.chunks(CHUNK) {
                self.run(
                    format!("UPDATE assets SET muted = $1 WHERE muted <> $1 AND id IN {}", list(chunk)),
                    args![muted],
                )
                .await?;
            }
        }
        self.announce(&records.iter().map(|record| record.asset_id).collect::<Vec<_>>()).await
    }
}

/// Takes the version as `$2`.
const STANDINGS: &str =
    "FROM findings f LEFT JOIN states s ON s.asset_id = f.asset_id AND s.since <= $2 AND s.until > $2";
