//! Coverage gaps: what each run did not cover, and why.

use schemars::JsonSchema;
use serde::Serialize;

use super::sql::args;
use super::{Project, ReadTx, Result, WriteTx};
use crate::model::text::clean;
use crate::model::{Gap, GapKind, RunId, Stage};

/// The gaps of one kind in one stage.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct GapGroup {
    pub stage: Stage,
    pub kind: GapKind,
    pub count: i64,
    pub examples: Vec<GapExample>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct GapExample {
    /// The source, host or setting concerned. A name here may come from a target.
    pub subject: String,
    pub reason: String,
}

impl ReadTx {
    /// Returns a run's gaps of one kind, or of all kinds, in groups. The groups share at most
    /// `examples` examples, but each gets at least one.
    pub async fn gaps(
        &mut self,
        run_id: &RunId,
        kind: Option<GapKind>,
        examples: usize,
    ) -> Result<Vec<GapGroup>> {
        let sql = "SELECT stage, kind, count(*) AS n FROM gaps \
            WHERE run_id = $1 AND $2 IN (kind, '') GROUP BY stage, kind";
        let groups = self.fetch_all(
            sql,
            args![run_id, kind.map_or("", GapKind::as_str)],
            |row| {
                Ok(GapGroup {
                    stage: row.parsed("stage")?,
                    kind: row.parsed("kind")?,
                    count: row.int("n")?,
                    examples: Vec::new(),
                })
            },
        );
        let mut groups = groups.await?;
        groups.sort_by_key(|group| (group.stage, group.kind));
        let examples_per_group = (examples / groups.len().max(1)).max(1) as i64;
        for group in &mut groups {
            let sql = "SELECT subject, reason FROM gaps WHERE run_id = $1 AND stage = $2 \
                AND kind = $3 ORDER BY subject LIMIT $4";
            let args = args![
                run_id,
                group.stage.as_str(),
                group.kind.as_str(),
                examples_per_group
            ];
            group.examples = self
                .fetch_all(sql, args, |row| {
                    Ok(GapExample {
                        subject: row.text("subject")?,
                        reason: row.text("reason")?,
                    })
                })
                .await?;
        }
        Ok(groups)
    }
}

impl WriteTx {
    pub async fn add_gaps(
        &mut self,
        project: &Project,
        run_id: &RunId,
        gaps: &[Gap],
    ) -> Result<()> {
        let rows = gaps.iter().map(|gap| {
            args![
                gap.stage.as_str(),
                gap.kind.as_str(),
                clean(&gap.subject, 300),
                clean(&gap.reason, 300)
            ]
        });
        let shared = [project.tenant(), args![run_id]].concat();
        let into = "gaps (org_id, project_id, run_id, stage, kind, subject, reason)";
        self.insert(into, shared, rows.collect(), "ON CONFLICT DO NOTHING")
            .await
    }
}
