//! The queue of outgoing alerts, and the delivery state of each.
//!
//! All times come from the database's clock, on which every process agrees.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::sql::args;
use super::{Project, ReadTx, Result, WriteTx};
use crate::model::{OrgId, ProjectId, random_word, vocabulary};

vocabulary! {
    /// A `failed` alert is not retried unless the operator asks for it.
    pub enum AlertState { Waiting, Sent, Failed }
}

/// An alert that is ready for a delivery attempt.
#[derive(Clone, Debug)]
pub struct DueAlert {
    pub id: String,
    pub org_id: String,
    pub channel: String,
    /// The number of delivery attempts made so far.
    pub attempts: i64,
}

/// The number of one channel's alerts in each delivery state.
#[derive(Clone, Debug, Serialize)]
pub struct AlertCounts {
    pub sent: i64,
    pub waiting: i64,
    pub failed: i64,
    /// The delivery error of the newest alert that has not been sent.
    pub fault: Option<String>,
}

impl DueAlert {
    pub fn org_id(&self) -> &OrgId {
        OrgId::from_field(&self.org_id)
    }
}

impl ReadTx {
    /// Returns the due alerts that no process is sending, oldest first. If `unsent_of` names an
    /// organisation, returns all of its unsent alerts instead, whether or not they are due.
    pub async fn due_alerts(
        &mut self,
        unsent_of: Option<&OrgId>,
        limit: usize,
    ) -> Result<Vec<DueAlert>> {
        let clock = self.now_sql();
        let (condition, args) = match unsent_of {
            Some(org_id) => ("state <> 'sent' AND org_id = $1".to_owned(), args![org_id]),
            None => (
                format!("state = 'waiting' AND due_at <= {clock}"),
                Vec::new(),
            ),
        };
        let sql = format!(
            "SELECT id, org_id, channel, attempts FROM alerts \
             WHERE {condition} AND held_until <= {clock} ORDER BY created_at LIMIT {limit}"
        );
        self.fetch_all(sql, args, |row| {
            let (id, org_id, channel) =
                (row.text("id")?, row.text("org_id")?, row.text("channel")?);
            Ok(DueAlert {
                id,
                org_id,
                channel,
                attempts: row.int("attempts")?,
            })
        })
        .await
    }

    pub async fn alert_counts(&mut self, org_id: &OrgId, channel: &str) -> Result<AlertCounts> {
        let sql = "SELECT state, fault FROM alerts WHERE org_id = $1 AND channel = $2 \
            ORDER BY created_at DESC";
        let rows = self.fetch_all(sql, args![org_id, channel], |row| {
            Ok((row.parsed("state")?, row.maybe_text("fault")?))
        });
        let rows: Vec<(AlertState, Option<String>)> = rows.await?;
        let count = |wanted| rows.iter().filter(|(state, _)| *state == wanted).count() as i64;
        let [sent, waiting, failed] =
            [AlertState::Sent, AlertState::Waiting, AlertState::Failed].map(count);
        Ok(AlertCounts {
            sent,
            waiting,
            failed,
            fault: rows.into_iter().find_map(|(_, fault)| fault),
        })
    }
}

impl WriteTx {
    pub async fn add_alert(&mut self, project: &Project, channel: &str, body: &str) -> Result<()> {
        let sql = format!(
            "INSERT INTO alerts (org_id, project_id, id, channel, body, created_at, state, \
             attempts, due_at, held_until, fault) VALUES ($1, $2, $3, $4, $5, {}, 'waiting', 0, \
             0, 0, '')",
            self.now_sql()
        );
        let values = args![format!("msg_{}", random_word()), channel, body];
        self.execute(sql, [project.tenant(), values].concat())
            .await?;
        Ok(())
    }

    /// Claims the next delivery attempt for the length of `lease`, and returns the alert's body.
    /// Returns `None` if another process has claimed that attempt.
    pub async fn claim_alert(
        &mut self,
        alert: &DueAlert,
        lease: Duration,
    ) -> Result<Option<String>> {
        let sql = format!(
            "UPDATE alerts SET attempts = attempts + 1, held_until = {} + $3 \
             WHERE id = $1 AND attempts = $2 AND state <> 'sent' RETURNING body",
            self.now_sql()
        );
        self.fetch_first(
            sql,
            args![&alert.id, alert.attempts, lease.as_millis() as i64],
            |row| row.text("body"),
        )
        .await
    }

    pub async fn mark_alert_sent(&mut self, alert: &DueAlert) -> Result<()> {
        self.execute(
            "UPDATE alerts SET state = 'sent', body = '', fault = '' WHERE id = $1",
            args![&alert.id],
        )
        .await?;
        Ok(())
    }

    /// Records that the claimed attempt failed. Without `retry_after`, the alert is marked as
    /// failed and is not retried.
    pub async fn defer_alert(
        &mut self,
        alert: &DueAlert,
        error: &str,
        retry_after: Option<Duration>,
    ) -> Result<()> {
        let sql = format!(
            "UPDATE alerts SET state = $3, fault = $4, due_at = {} + $5, held_until = 0
             WHERE id = $1 AND attempts = $2 AND state <> 'sent'",
            self.now_sql()
        );
        let state = if retry_after.is_some() {
            AlertState::Waiting
        } else {
            AlertState::Failed
        };
        let retry_after = retry_after.unwrap_or_default().as_millis() as i64;
        self.execute(
            sql,
            args![
                &alert.id,
                alert.attempts + 1,
                state.as_str(),
                error,
                retry_after
            ],
        )
        .await?;
        Ok(())
    }

    pub async fn delete_alerts_of(&mut self, org_id: &OrgId, channel: &str) -> Result<()> {
        self.execute(
            "DELETE FROM alerts WHERE org_id = $1 AND channel = $2",
            args![org_id, channel],
        )
        .await?;
        Ok(())
    }

    /// Deletes a project's alerts that were created before `time`, except those still waiting.
    pub async fn delete_alerts_before(
        &mut self,
        project_id: &ProjectId,
        time: Timestamp,
    ) -> Result<()> {
        let sql =
            "DELETE FROM alerts WHERE project_id = $1 AND state <> 'waiting' AND created_at < $2";
        self.execute(sql, args![project_id, time]).await?;
        Ok(())
    }
}
