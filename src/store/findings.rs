//! The ledger of findings: every finding that was ever reported, with its triage state.
//!
//! The table `finding_counts` keeps running totals, so that counting does not read every finding.

use std::net::IpAddr;
use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::sql::{Arg, Row, add_conditions, args, bind, id_list, json, word_list};
use super::states::OPEN;
use super::{CHUNK, Project, ReadTx, Result, WriteTx};
use crate::model::{AssetStatus, Finding, FindingStatus, ProjectId, Severity};
use crate::triage::mute::MuteState;
use crate::triage::{Criticality, Priority, Risk};

/// A finding's entry in the ledger. It is not versioned, and outlives the finding's fix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FindingRecord {
    pub asset_id: i64,
    pub id: String,
    /// The finding as it was last reported.
    pub finding: Finding,
    pub status: FindingStatus,
    /// Whether it has been triaged, which means that a person or an agent has set its status.
    pub judged: bool,
    pub mute: MuteState,
    pub risk: Risk,
    pub addresses: Vec<IpAddr>,
    pub criticality: Criticality,
    pub tags: Vec<String>,
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
}

/// A ledger entry, together with the finding's status in the version that is being read.
#[derive(Clone, Debug)]
pub struct TrackedFinding {
    pub record: FindingRecord,
    /// The finding's status as an asset, or `None` if that version does not contain it.
    pub seen: Option<AssetStatus>,
}

#[derive(Clone, Debug, Default)]
pub struct FindingFilter {
    pub version: i64,
    /// Whether to leave out the findings that `version` does not contain ("hold").
    pub held_only: bool,
    /// An empty list matches any status.
    pub statuses: Vec<FindingStatus>,
    /// The minimum severity.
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

    /// Returns the key by which findings are listed. The most urgent finding has the lowest key.
    pub fn ranking(&self) -> (i64, i64) {
        let advisory = self.finding.advisory.clone().unwrap_or_default();
        (
            -Priority::new(self.risk.score, advisory.kev == Some(true), advisory.epss).0,
            self.asset_id,
        )
    }
}

impl FindingFilter {
    /// Selects the findings of a version that need attention.
    pub fn open(version: i64) -> Self {
        Self {
            version,
            held_only: true,
            statuses: FindingStatus::OPEN.to_vec(),
            ..Self::default()
        }
    }

    /// Applies the same test as the database does, for a finding that is not in the ledger yet.
    pub fn admits(&self, project: &Project, record: &FindingRecord) -> bool {
        let finding = &record.finding;
        (self.statuses.is_empty() || self.statuses.contains(&record.status))
            && self
                .least_severity
                .is_none_or(|minimum| finding.severity >= minimum)
            && self
                .check
                .as_ref()
                .is_none_or(|check| *check == finding.check)
            && self
                .host
                .as_ref()
                .is_none_or(|host| *host == finding.host.to_string())
            && self
                .subject_id
                .is_none_or(|id| id == project.asset_id(&finding.asset))
            && (self.with_muted || !record.is_muted())
    }

    /// Returns whether it selects one host or one asset. Those have few findings, and each has its
    /// own index.
    fn is_narrow(&self) -> bool {
        self.host.is_some() || self.subject_id.is_some()
    }

    /// Returns the `FROM` and `WHERE` clauses, with `findings` as `f` and their states as `s`.
    fn selection(&self, project_id: &ProjectId) -> (String, Vec<Arg>) {
        let mut args = args![project_id, self.version];
        let project = if self.is_narrow() {
            "f.project_id || ''"
        } else {
            "f.project_id"
        };
        let in_version = if self.held_only {
            " AND s.status IS NOT NULL"
        } else {
            ""
        };
        (
            format!(
                "{FROM_FINDINGS_WITH_STATES} WHERE {project} = $1{in_version}{}",
                self.conditions(&mut args)
            ),
            args,
        )
    }

    /// Returns the SQL conditions on `f`. Unless the filter is narrow, they also apply to rows of
    /// `finding_counts`.
    fn conditions(&self, args: &mut Vec<Arg>) -> String {
        let mut sql = format!(" AND f.muted <= {}", i64::from(self.with_muted));
        if !self.statuses.is_empty() {
            sql += &format!(
                " AND f.status || '' IN {}",
                word_list(self.statuses.iter().map(|status| status.as_str()))
            );
        }
        if let Some(minimum) = self.least_severity {
            let wanted = Severity::ALL
                .iter()
                .filter(|severity| **severity >= minimum);
            sql += &format!(
                " AND f.severity IN {}",
                word_list(wanted.map(|severity| severity.as_str()))
            );
        }
        let conditions = [
            ("f.check_id =", self.check.as_ref().map(Arg::from)),
            ("f.host =", self.host.as_ref().map(Arg::from)),
            ("f.subject_id =", self.subject_id.map(Arg::from)),
        ];
        add_conditions(&mut sql, args, conditions);
        sql
    }
}

impl TrackedFinding {
    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            record: row.json("detail")?,
            seen: row
                .maybe_text("seen")?
                .and_then(|status| status.parse().ok()),
        })
    }
}

impl ReadTx {
    /// Returns a page of findings, highest risk first. `after` is the [`FindingRecord::ranking`] of
    /// the last finding on the previous page.
    pub async fn findings(
        &mut self,
        project_id: &ProjectId,
        filter: &FindingFilter,
        after: Option<(i64, i64)>,
        limit: usize,
    ) -> Result<Vec<TrackedFinding>> {
        let (selection, mut args) = filter.selection(project_id);
        let selection = selection + &self.only_vetted_findings("f");
        let (ranking, id) = after.unwrap_or((i64::MIN, 0));
        let after_cursor = format!(
            "(f.ranking, f.asset_id) > ({}, {})",
            bind(&mut args, ranking),
            bind(&mut args, id)
        );
        let part = |status: &str, limit: usize| {
            format!(
                "SELECT * FROM (SELECT f.detail, s.status AS seen, f.ranking, f.asset_id \
                 {selection} AND {after_cursor}{status} ORDER BY f.ranking, f.asset_id \
                 LIMIT {limit}) part"
            )
        };
        let parts = if filter.is_narrow() || filter.statuses.is_empty() {
            vec![part("", limit)]
        } else {
            // Each status is read from its own range of an index. Its count bounds the read, which
            // therefore stops at the last match.
            let counts = self
                .stored_finding_counts::<FindingStatus>(project_id, filter, "status")
                .await?;
            let of_status = |(status, count)| {
                part(
                    &format!(" AND f.status = '{status}'"),
                    limit.min(count as usize),
                )
            };
            counts.into_iter().map(of_status).collect()
        };
        if parts.is_empty() {
            return Ok(Vec::new());
        }
        let sql = format!(
            "{} ORDER BY ranking, asset_id LIMIT {limit}",
            parts.join(" UNION ALL ")
        );
        self.fetch_all(sql, args, TrackedFinding::read).await
    }

    /// Counts the matching findings by severity.
    pub async fn count_findings(
        &mut self,
        project_id: &ProjectId,
        filter: &FindingFilter,
    ) -> Result<Vec<(Severity, i64)>> {
        if !filter.is_narrow()
            && (!filter.held_only || self.is_current_version(project_id, filter.version).await?)
        {
            return self
                .stored_finding_counts(project_id, filter, "severity")
                .await;
        }
        let (selection, args) = filter.selection(project_id);
        let selection = selection + &self.only_vetted_findings("f");
        let sql = format!("SELECT f.severity, count(*) AS n {selection} GROUP BY f.severity");
        self.fetch_all(sql, args, |row| {
            Ok((row.parsed("severity")?, row.int("n")?))
        })
        .await
    }

    /// Returns the ledger's entries for `ids`, each with its status in the current version. Unknown
    /// ids are skipped.
    pub async fn findings_by_id(
        &mut self,
        project: &Project,
        ids: &[i64],
    ) -> Result<Vec<TrackedFinding>> {
        let mut found = Vec::new();
        for chunk in ids.chunks(CHUNK) {
            let sql = format!(
                "SELECT f.detail, s.status AS seen {FROM_FINDINGS_WITH_STATES} \
                 WHERE f.project_id || '' = $1 AND f.asset_id IN {}{}",
                id_list(chunk),
                self.only_vetted_findings("f")
            );
            found.extend(
                self.fetch_all(
                    sql,
                    args![&project.id, project.version],
                    TrackedFinding::read,
                )
                .await?,
            );
        }
        Ok(found)
    }

    /// Counts by `column`, from the running totals, the findings that match a filter that is not
    /// narrow. For an older version the counts are upper bounds.
    async fn stored_finding_counts<T: FromStr>(
        &mut self,
        project_id: &ProjectId,
        filter: &FindingFilter,
        column: &str,
    ) -> Result<Vec<(T, i64)>> {
        let mut args = args![project_id, filter.version, filter.held_only];
        let conditions = filter.conditions(&mut args) + &self.only_vetted_findings("f");
        let sql = format!(
            "SELECT f.{column} AS sort, CAST(sum(f.total) AS BIGINT) AS n FROM finding_counts f \
             WHERE f.project_id = $1 AND f.total > 0{conditions} \
             AND (f.held >= $3 OR $2 <> (SELECT version FROM projects WHERE id = $1)) \
             GROUP BY f.{column}"
        );
        self.fetch_all(sql, args, |row| Ok((row.parsed("sort")?, row.int("n")?)))
            .await
    }

    async fn is_current_version(&mut self, project_id: &ProjectId, version: i64) -> Result<bool> {
        Ok(self
            .fetch_int(
                "SELECT version AS n FROM projects WHERE id = $1",
                args![project_id],
            )
            .await?
            == version)
    }
}

impl WriteTx {
    /// Inserts or updates ledger entries, and keeps the running totals and the mirror in step.
    pub async fn put_findings(
        &mut self,
        project: &Project,
        records: &[FindingRecord],
    ) -> Result<()> {
        let all_ids: Vec<i64> = records.iter().map(|record| record.asset_id).collect();
        self.adjust_finding_counts(&all_ids, -1).await?;
        let rows = records.iter().map(|record| {
            let finding = &record.finding;
            let identity = args![
                record.asset_id,
                project.asset_id(&finding.asset),
                &finding.check,
                finding.host.to_string()
            ];
            [
                identity,
                args![
                    finding.severity.as_str(),
                    record.status.as_str(),
                    record.is_muted(),
                    FindingStatus::VETTED.contains(&record.status),
                    record.ranking().0,
                    json(record)
                ],
            ]
            .concat()
        });
        self.insert(
            "findings (org_id, project_id, asset_id, subject_id, check_id, host, severity, \
             status, muted, vetted, ranking, detail)",
            project.tenant(),
            rows.collect(),
            "ON CONFLICT (asset_id) DO UPDATE SET severity = excluded.severity, status = \
             excluded.status, muted = excluded.muted, ranking = excluded.ranking, detail = \
             excluded.detail, vetted = CASE WHEN excluded.status IN ('retest_required', \
             'reopened') THEN findings.vetted ELSE excluded.vetted END",
        )
        .await?;
        for muted in [false, true] {
            let ids: Vec<i64> = records
                .iter()
                .filter(|record| record.is_muted() == muted)
                .map(|record| record.asset_id)
                .collect();
            for chunk in ids.chunks(CHUNK) {
                self.execute(
                    format!(
                        "UPDATE assets SET muted = $1 WHERE muted <> $1 AND id IN {}",
                        id_list(chunk)
                    ),
                    args![muted],
                )
                .await?;
            }
        }
        self.adjust_finding_counts(&all_ids, 1).await?;
        self.queue_assets_for_mirror(&all_ids).await
    }

    /// Updates `finding_counts`. Call it with a `sign` of -1 before findings or their states
    /// change, and with 1 afterwards.
    pub(super) async fn adjust_finding_counts(&mut self, ids: &[i64], sign: i64) -> Result<()> {
        for chunk in ids.chunks(CHUNK) {
            self.execute(
                add_to_counts_sql(&format!("f.asset_id IN {}", id_list(chunk)), sign),
                Vec::new(),
            )
            .await?;
        }
        Ok(())
    }

    pub(super) async fn rebuild_finding_counts(&mut self, project: &Project) -> Result<()> {
        self.execute(
            "DELETE FROM finding_counts WHERE project_id = $1",
            args![&project.id],
        )
        .await?;
        self.execute(
            add_to_counts_sql("f.project_id = $1", 1),
            args![&project.id],
        )
        .await?;
        Ok(())
    }
}

fn add_to_counts_sql(condition: &str, sign: i64) -> String {
    format!(
        "INSERT INTO finding_counts (org_id, project_id, check_id, severity, status, muted, held, \
         vetted, total) SELECT f.org_id, f.project_id, f.check_id, f.severity, f.status, f.muted, \
         CASE WHEN s.asset_id IS NULL THEN 0 ELSE 1 END, f.vetted, {sign} * count(*) \
         FROM findings f LEFT JOIN states s ON s.asset_id = f.asset_id AND s.until = {OPEN} \
         WHERE {condition} GROUP BY 1, 2, 3, 4, 5, 6, 7, 8 \
         ON CONFLICT (project_id, check_id, severity, status, muted, held, vetted) DO UPDATE \
         SET total = finding_counts.total + excluded.total"
    )
}

/// This `FROM` clause expects the version as `$2`.
const FROM_FINDINGS_WITH_STATES: &str = "FROM findings f \
    LEFT JOIN states s ON s.asset_id = f.asset_id AND s.since <= $2 AND s.until > $2";
