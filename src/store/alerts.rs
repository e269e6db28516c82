//! The alerts that are to be sent, and what became of them. Times are the database's, on which all processes agree.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::sql::args;
use super::{Project, ReadTx, Result, WriteTx};
use crate::model::OrgId;
use crate::model::ProjectId;
use crate::model::{random_word, vocabulary};

vocabulary! {
    /// `failed`: it is tried no more, unless the operator asks.
    pub enum AlertState { Waiting, Sent, Failed }
}

#[derive(Clone, Debug)]
pub struct DueAlert {
    pub id: String,
    pub org_id: String,
    pub channel: String,
    /// Those made so far.
    pub attempts: i64,
}

/// What became of one channel's alerts.
#[derive(Clone, Debug, Serialize)]
pub struct AlertCounts {
    pub sent: i64,
    pub waiting: i64,
    pub failed: i64,
    /// Why the newest that is not sent was not.
    pub fault: Option<String>,
}

impl DueAlert {
    pub fn org_id(&self) -> &OrgId {
        OrgId::from_field(&self.org_id)
    }
}

impl ReadTx {
    /// Those that no process is sending, the oldest first. With an organisation, all of its own that are not sent, due or not.
    pub async fn due_alerts(
        &mut self,
        all_of: Option<&OrgId>,
        limit: usize,
    ) -> Result<Vec<DueAlert>> {
        let clock = self.clock();
        let (which, args) = match all_of {
            Some(org_id) => ("state <> 'sent' AND org_id = $1".to_owned(), args![org_id]),
            None => (
                format!("state = 'waiting' AND due_at <= {clock}"),
                Vec::new(),
            ),
        };
        let sql = format!(
            "SELECT id, org_id, channel, attempts FROM alerts WHERE {which} AND held_until <= {clock}
             ORDER BY created_at LIMIT {limit}"
        );
        let due = self.all(sql, args, |row| {
            let (id, org_id, channel) =
                (row.text("id")?, row.text("org_id")?, row.text("channel")?);
            Ok(DueAlert {
                id,
                org_id,
                channel,
                attempts: row.int("attempts")?,
            })
        });
        due.await
    }

    pub async fn alert_counts(&mut self, org_id: &OrgId, channel: &str) -> Result<AlertCounts> {
        let sql = "SELECT state, fault FROM alerts WHERE org_id = $1 AND channel = $2 ORDER BY created_at DESC";
        let rows = self.all(sql, args![org_id, channel], |row| {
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
            "INSERT INTO alerts (org_id, project_id, id, channel, body, created_at, state, attempts, due_at, held_until, fault)
             VALUES ($1, $2, $3, $4, $5, {}, 'waiting', 0, 0, 0, '')",
            self.clock()
        );
        let own = args![format!("msg_{}", random_word()), channel, body];
        self.run(sql, [project.tenant(), own].concat())
            .await
            .map(drop)
    }

    /// Takes the next attempt, and gives the body. `None` if another process has taken it.
    pub async fn claim_alert(
        &mut self,
        alert: &DueAlert,
        hold: Duration,
    ) -> Result<Option<String>> {
        let sql = format!(
            "UPDATE alerts SET attempts = attempts + 1, held_until = {} + $3 WHERE id = $1 AND attempts = $2 AND state <> 'sent'
             RETURNING body",
            self.clock()
        );
        self.first(
            sql,
            args![&alert.id, alert.attempts, hold.as_millis() as i64],
            |row| row.text("body"),
        )
        .await
    }

    pub async fn mark_alert_sent(&mut self, alert: &DueAlert) -> Result<()> {
        self.run(
            "UPDATE alerts SET state = 'sent', body = '', fault = '' WHERE id = $1",
            args![&alert.id],
        )
        .await
        .map(drop)
    }

    /// Ends the attempt that was claimed. Without a pause there is no further one.
    pub async fn defer_alert(
        &mut self,
        alert: &DueAlert,
        fault: &str,
        pause: Option<Duration>,
    ) -> Result<()> {
        let sql = format!(
            "UPDATE alerts SET state = $3, fault = $4, due_at = {} + $5, held_until = 0
             WHERE id = $1 AND attempts = $2 AND state <> 'sent'",
            self.clock()
        );
        let state = if pause.is_some() {
            AlertState::Waiting
        } else {
            AlertState::Failed
        };
        let pause = pause.unwrap_or_default().as_millis() as i64;
        self.run(
            sql,
            args![&alert.id, alert.attempts + 1, state.as_str(), fault, pause],
        )
        .await
        .map(drop)
    }

    pub async fn delete_alerts_of(&mut self, org_id: &OrgId, channel: &str) -> Result<()> {
        self.run(
            "DELETE FROM alerts WHERE org_id = $1 AND channel = $2",
            args![org_id, channel],
        )
        .await
        .map(drop)
    }

    /// Those that still wait are kept.
    pub async fn delete_alerts_before(
        &mut self,
        project_id: &ProjectId,
        time: Timestamp,
    ) -> Result<()> {
        let sql =
            "DELETE FROM alerts WHERE project_id = $1 AND state <> 'waiting' AND created_at < $2";
        self.run(sql, args![project_id, time]).await.map(drop)
    }
}
