//! Writes the audit log in the background, so that a read need not wait for a run's write.

use tokio::sync::{mpsc, oneshot};

use super::{Caller, Error};
use crate::model::text::clean;
use crate::store::{AuditRow, Store};

pub(super) struct Auditor(mpsc::Sender<(Option<AuditRow>, oneshot::Sender<()>)>);

/// Lets a caller wait until its row is in the store.
pub(super) struct Written(oneshot::Receiver<()>);

impl Auditor {
    pub(super) fn start(store: Store) -> Self {
        let (sender, mut receiver) = mpsc::channel::<(Option<AuditRow>, oneshot::Sender<()>)>(QUEUE);
        tokio::spawn(async move {
            let mut batch = Vec::new();
            while receiver.recv_many(&mut batch, QUEUE).await > 0 {
                let rows: Vec<AuditRow> = batch.iter_mut().filter_map(|(row, _)| row.take()).collect();
                let written = async {
                    let mut tx = store.write().await?;
                    tx.audit(&rows).await?;
                    tx.commit().await
                };
                if !rows.is_empty()
                    && let Err(error) = written.await
                {
                    tracing::error!(%error, ?rows, "audit rows could not be stored");
                }
                batch.clear();
            }
        });
        Self(sender)
    }

    pub(super) async fn record(
        &self,
        caller: &Caller,
        project_id: &str,
        action: &str,
        error: Option<&Error>,
        detail: &str,
    ) -> Written {
        let row = AuditRow {
            at: crate::model::now(),
            org_id: caller.org_id.clone(),
            project_id: project_id.to_owned(),
            actor: caller.name.clone(),
            action: clean(action, 64),
            outcome: error.map_or("ok", |error| error.code.as_str()).to_owned(),
            detail: clean(detail, 2000),
        };
        self.send(Some(row)).await
    }

    pub(super) async fn flush(&self) {
        self.send(None).await.wait().await;
    }

    async fn send(&self, row: Option<AuditRow>) -> Written {
        let (done, written) = oneshot::channel();
        // The writer lives as long as this sender.
        let _ = self.0.send((row, done)).await;
        Written(written)
    }
}

impl Written {
    pub(super) async fn wait(self) {
        // The writer drops its end when it is done.
        let _ = self.0.await;
    }
}

const QUEUE: usize = 4096;
