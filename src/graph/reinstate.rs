//! Brings findings that had left the graph back into the current version, when someone reopens them.

use super::publish::{Ending, Publisher};
use super::{Edit, versions};
use crate::model::{Finding, Observations, Presence, random_word};
use crate::store::Result;

/// They are unconfirmed until a check says more.
pub async fn reinstate(edit: &mut Edit<'_>, findings: &[Finding]) -> Result<()> {
    if findings.is_empty() {
        return Ok(());
    }
    let mut reports = Observations::default();
    findings.iter().for_each(|finding| reports.finding(finding));
    reports.assets.values_mut().for_each(|report| report.keep().presence = Presence::Lead);
    let draft = format!("reopened_{}", random_word());
    edit.tx.add_to_draft(edit.project, &draft, reports).await?;
    Publisher::new(edit, &draft, None, Ending::Partial).merge_draft().await?;
    edit.tx.clear_draft(&draft).await?;
    versions::recount(edit.tx, edit.project).await
}
