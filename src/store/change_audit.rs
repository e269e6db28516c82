//! Commits a change and its audit row together, whichever code opens the transaction.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{AuditRow, Result, WriteTx};

/// The audit row of a change that is being made. The first [`WriteTx::commit`] inside [`Self::around`] stores it.
#[derive(Clone)]
pub(crate) struct ChangeAudit(Arc<Mutex<Option<AuditRow>>>);

tokio::task_local! {
    static UNDER_WAY: ChangeAudit;
}

impl ChangeAudit {
    pub(crate) fn new(row: Option<AuditRow>) -> Self {
        Self(Arc::new(Mutex::new(row)))
    }

    pub(crate) async fn around<T>(self, change: impl Future<Output = T>) -> T {
        UNDER_WAY.scope(self, change).await
    }

    /// The row, unless a transaction has stored it.
    pub(crate) fn unstored(&self) -> Option<AuditRow> {
        self.0.lock().clone()
    }
}

impl WriteTx {
    /// Makes the changes last, together with the audit row of the call that made them.
    pub async fn commit(mut self) -> Result<()> {
        let audit = UNDER_WAY.try_with(ChangeAudit::clone).ok();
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
