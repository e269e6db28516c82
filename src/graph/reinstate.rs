//! Brings findings that had left the graph back into the current version, when someone reopens them.

use super::ledger::ChangeReason;
use super::{Edit, amend_version};
use crate::model::RunId;
use crate::model::{Finding, Observations, Presence, random_word};
use crate::store::Result;

/// They are unconfirmed until a check says more.
pub async fn reinstate(
    edit: &mut Edit<'_>,
    findings: &[Finding],
    reason: ChangeReason<'_>,
) -> Result<()> {
    if findings.is_empty() {
        return Ok(());
    }
    let mut reports = Observations::default();
    findings.iter().for_each(|finding| reports.finding(finding));
    reports
        .assets
        .values_mut()
        .for_each(|report| report.keep().presence = Presence::Lead);
    let draft = RunId::new(format!("reopened_{}", random_word()));
    edit.tx.add_to_draft(edit.project, &draft, reports).await?;
    amend_version(edit, &draft, reason).await
}
