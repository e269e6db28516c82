//! Who did what, and how it ended.

use jiff::Timestamp;
use serde::Serialize;

use super::sql::args;
use super::{Result, Tx};

#[derive(Clone, Debug, Serialize)]
pub struct AuditRow {
    pub at: Timestamp,
    pub org_id: String,
    /// Empty where the action concerned no project.
    pub project_id: String,
    pub actor: String,
    pub action: String,
    /// `ok`, or an error's code.
    pub outcome: String,
    pub detail: String,
}

impl Tx {
    pub async fn audit(&mut self, rows: &[AuditRow]) -> Result<()> {
        let rows = rows
            .iter()
            .map(|row| args![row.at, &row.org_id, &row.project_id, &row.actor, &row.action, &row.outcome, &row.detail]);
        self.insert("audit (at, org_id, project_id, actor, action, outcome, detail)", Vec::new(), rows.collect(), "")
            .await
    }

    /// The newest first.
    pub async fn audit_trail(&mut self, org_id: &str, limit: u32) -> Result<Vec<AuditRow>> {
        let sql = "SELECT * FROM audit WHERE org_id = $1 ORDER BY at DESC LIMIT $2";
        let rows = self.all(sql, args![org_id, i64::from(limit)], |row| {
            Ok(AuditRow {
                at: row.time("at")?,
                org_id: row.text("org_id")?,
                project_id: row.text("project_id")?,
                actor: row.text("actor")?,
                action: row.text("action")?,
                outcome: row.text("outcome")?,
                detail: row.text("detail")?,
            })
        });
        rows.await
    }
}
