//! Brings findings that had left the graph back into the current version, when someone reopens
//! them.

use super::ledger::ChangeReason;
use super::{Edit, amend_version};
use crate::model::{Finding, Observations, Presence, RunId, random_word};
use crate::store::Result;

/// Adds the findings to the current version. They are unconfirmed until a check reports on them.
pub async fn reinstate(
    edit: &mut Edit<'_>,
    findings: &[Finding],
    reason: ChangeReason<'_>,
) -> Result<()> {
    if findings.is_empty() {
        return Ok(());
    }
    let mut reports = Observations::default();
    for finding in findings {
        reports.finding(finding);
    }
    for report in reports.assets.values_mut() {
        report.keep().presence = Presence::Lead;
    }
    let draft = RunId::new(format!("reopened_{}", random_word()));
    edit.tx.add_to_draft(edit.project, &draft, reports).await?;
    amend_version(edit, &draft, reason).await
}
