//! Commits a change and its audit row together, whichever code opens the transaction.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{AuditRow, Result, WriteTx};

/// The audit row of a change in progress. The first [`WriteTx::commit`] inside [`Self::around`]
/// stores it.
#[derive(Clone)]
pub(crate) struct ChangeAudit(Arc<Mutex<Option<AuditRow>>>);

tokio::task_local! {
    static CURRENT_AUDIT: ChangeAudit;
}

impl ChangeAudit {
    pub(crate) fn new(row: Option<AuditRow>) -> Self {
        Self(Arc::new(Mutex::new(row)))
    }

    /// Runs `change` with this audit row as the task's current one.
    pub(crate) async fn around<T>(self, change: impl Future<Output = T>) -> T {
        CURRENT_AUDIT.scope(self, change).await
    }

    /// Returns the row, unless a transaction has already stored it.
    pub(crate) fn unstored(&self) -> Option<AuditRow> {
        self.0.lock().clone()
    }
}

impl WriteTx {
    /// Commits the changes, together with the audit row of the call that made them.
    pub async fn commit(mut self) -> Result<()> {
        let audit = CURRENT_AUDIT.try_with(ChangeAudit::clone).ok();
        if let Some(row) = audit.as_ref().and_then(ChangeAudit::unstored) {
            self.audit(&[AuditRow {
                at: crate::model::now(),
                ..row
            }])
            .await?;
        }
        self.commit_without_audit().await?;
        if let Some(audit) = audit {
            *audit.0.lock() = None;
        }
        Ok(())
    }
}
