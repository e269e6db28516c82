//! The audit log: who did what, and with which outcome.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::sql::{Arg, add_conditions, args};
use super::{ReadTx, Result, WriteTx};
use crate::model::OrgId;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AuditRow {
    pub at: Timestamp,
    pub org_id: String,
    /// This is empty if the action concerned no project.
    pub project_id: String,
    pub actor: String,
    pub action: String,
    /// Either `ok` or an error code.
    pub outcome: String,
    pub detail: String,
}

#[derive(Clone, Debug, Default)]
pub struct AuditFilter {
    pub project_id: Option<String>,
    pub actor: Option<String>,
    pub action: Option<String>,
    pub until: Option<Timestamp>,
}

impl AuditFilter {
    /// Returns the `FROM` and `WHERE` clauses for this filter, with their arguments.
    fn selection(&self, org_id: &OrgId) -> (String, Vec<Arg>) {
        let (mut sql, mut args) = ("FROM audit WHERE org_id = $1".to_owned(), args![org_id]);
        let conditions = [
            ("project_id =", self.project_id.as_ref().map(Arg::from)),
            ("actor =", self.actor.as_ref().map(Arg::from)),
            ("action =", self.action.as_ref().map(Arg::from)),
            ("at <=", self.until.map(Arg::from)),
        ];
        add_conditions(&mut sql, &mut args, conditions);
        (sql, args)
    }
}

impl ReadTx {
    pub(crate) async fn has_audit_before(
        &mut self,
        org_id: &OrgId,
        moment: Timestamp,
    ) -> Result<bool> {
        let sql = "SELECT 1 AS n FROM audit WHERE org_id = $1 AND at < $2 LIMIT 1";
        Ok(self.fetch_int(sql, args![org_id, moment]).await? > 0)
    }

    /// Returns an organisation's latest audit rows, newest first.
    pub async fn audit_trail(&mut self, org_id: &OrgId, limit: u32) -> Result<Vec<AuditRow>> {
        self.audit_page(org_id, &AuditFilter::default(), 0, limit.into())
            .await
    }

    /// Returns a page of audit rows, newest first. Rows with the same timestamp have a fixed order,
    /// so that pages do not overlap.
    pub async fn audit_page(
        &mut self,
        org_id: &OrgId,
        filter: &AuditFilter,
        skip: i64,
        limit: i64,
    ) -> Result<Vec<AuditRow>> {
        let (selection, args) = filter.selection(org_id);
        let sql = format!(
            "SELECT * {selection} ORDER BY at DESC, actor, action, project_id, outcome, detail \
             LIMIT {limit} OFFSET {skip}"
        );
        self.fetch_all(sql, args, |row| {
            Ok(AuditRow {
                at: row.time("at")?,
                org_id: row.text("org_id")?,
                project_id: row.text("project_id")?,
                actor: row.text("actor")?,
                action: row.text("action")?,
                outcome: row.text("outcome")?,
                detail: row.text("detail")?,
            })
        })
        .await
    }

    pub async fn count_audit(&mut self, org_id: &OrgId, filter: &AuditFilter) -> Result<i64> {
        let (selection, args) = filter.selection(org_id);
        self.fetch_int(format!("SELECT count(*) AS n {selection}"), args)
            .await
    }
}

impl WriteTx {
    pub async fn audit(&mut self, rows: &[AuditRow]) -> Result<()> {
        let rows = rows.iter().map(|row| {
            args![
                row.at,
                &row.org_id,
                &row.project_id,
                &row.actor,
                &row.action,
                &row.outcome,
                &row.detail
            ]
        });
        self.insert(
            "audit (at, org_id, project_id, actor, action, outcome, detail)",
            Vec::new(),
            rows.collect(),
            "",
        )
        .await
    }

    pub(crate) async fn remove_audit_before(
        &mut self,
        org_id: &OrgId,
        moment: Timestamp,
    ) -> Result<()> {
        self.execute(
            "DELETE FROM audit WHERE org_id = $1 AND at < $2",
            args![org_id, moment],
        )
        .await?;
        Ok(())
    }
}
