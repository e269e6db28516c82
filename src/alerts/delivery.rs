//! Sends what is queued. A process claims each attempt in the store first, so no two make the same one.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;

use super::Channel;
use super::channel::{DeliveryError, PATIENCE};
use crate::model::OrgId;
use crate::settings::Config;
use crate::store::{CHUNK, DueAlert, Owner, Result, Store};
use tokio_util::sync::CancellationToken;

/// What came of one try.
#[derive(Debug)]
pub struct DeliveryAttempt {
    pub org_id: String,
    pub channel: String,
    /// `None` if the alert arrived.
    pub fault: Option<String>,
}

/// Delivers queued alerts.
pub(crate) struct AlertSender<'a> {
    pub(crate) store: &'a Store,
    pub(crate) config: &'a Config,
    /// Cancelled when the process shuts down.
    pub(crate) closing: &'a CancellationToken,
}

impl AlertSender<'_> {
    /// Sends the alerts that are due. With an organisation, it sends all of that one's that are not yet sent.
    pub(crate) async fn send(&self, all_of: Option<&OrgId>) -> Result<Vec<DeliveryAttempt>> {
        let due = self
            .store
            .begin_read()
            .await?
            .due_alerts(all_of, CHUNK)
            .await?;
        let mut queues = BTreeMap::<_, Vec<DueAlert>>::new();
        for alert in due {
            queues
                .entry((alert.org_id.clone(), alert.channel.clone()))
                .or_default()
                .push(alert);
        }
        let rounds = join_all(queues.into_values().map(|queue| self.send_in_order(queue))).await;
        Ok(rounds
            .into_iter()
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten()
            .collect())
    }

    /// Until the process closes. A send that is under way then ends first, or its alert would be sent again.
    pub(crate) async fn run(&self) {
        loop {
            match self.send(None).await {
                Ok(attempts) => {
                    for DeliveryAttempt {
                        org_id,
                        channel,
                        fault,
                    } in attempts.into_iter().filter(|it| it.fault.is_some())
                    {
                        tracing::warn!(org = org_id, channel, fault, "an alert was not delivered");
                    }
                }
                Err(error) => tracing::warn!(%error, "could not see to the alerts that wait"),
            }
            if self
                .closing
                .run_until_cancelled(tokio::time::sleep(POLL))
                .await
                .is_none()
            {
                return;
            }
        }
    }

    /// One channel's alerts, up to the first that fails, so that a dead receiver costs a round one wait.
    async fn send_in_order(&self, queue: Vec<DueAlert>) -> Result<Vec<DeliveryAttempt>> {
        let mut attempts = Vec::new();
        for alert in queue {
            let Some(outcome) = self.attempt_alert(&alert).await? else {
                break;
            };
            let fault = outcome.err().map(|fault| fault.to_string());
            let is_last = fault.is_some() || self.closing.is_cancelled();
            attempts.push(DeliveryAttempt {
                org_id: alert.org_id,
                channel: alert.channel,
                fault,
            });
            if is_last {
                break;
            }
        }
        Ok(attempts)
    }

    /// `None` if another process is at it.
    async fn attempt_alert(
        &self,
        alert: &DueAlert,
    ) -> Result<Option<std::result::Result<(), DeliveryError>>> {
        let mut tx = self.store.begin_short_write().await?;
        let Some(body) = tx.claim_alert(alert, HOLD).await? else {
            return Ok(None);
        };
        let channel = tx
            .document::<Channel>(&Owner::of_org(alert.org_id()), &alert.channel)
            .await?;
        tx.commit().await?;
        let outcome = match channel {
            Some(channel) => {
                channel
                    .post(self.config, alert.org_id(), &alert.id, body)
                    .await
            }
            None => Err("its channel has been removed".into()),
        };
        let mut tx = self.store.begin_short_write().await?;
        match &outcome {
            Ok(()) => tx.mark_alert_sent(alert).await?,
            Err(fault) => {
                tx.defer_alert(
                    alert,
                    &fault.to_string(),
                    pause(alert.attempts + 1, fault.retry_after),
                )
                .await?
            }
        }
        tx.commit().await?;
        Ok(Some(outcome))
    }
}

/// How long to wait after so many attempts. `None` to give up.
fn pause(attempts: i64, asked: Duration) -> Option<Duration> {
    let attempts = u32::try_from(attempts)
        .ok()
        .filter(|attempts| (1..MAX_ATTEMPTS).contains(attempts))?;
    Some(
        (FIRST_PAUSE * 3_u32.pow(attempts - 1))
            .max(asked)
            .min(LONGEST_PAUSE),
    )
}

const POLL: Duration = Duration::from_secs(1);
/// Long enough for a send and, behind a large write, for the record of it.
const HOLD: Duration = PATIENCE.saturating_mul(30);
const MAX_ATTEMPTS: u32 = 12;
const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_hours(6);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_for_over_a_day_and_heed_the_receiver() {
        let pauses: Vec<u64> = (1..)
            .map_while(|attempts| pause(attempts, Duration::ZERO))
            .map(|it| it.as_secs())
            .collect();
        assert_eq!(
            pauses,
            [
                10, 30, 90, 270, 810, 2430, 7290, 21_600, 21_600, 21_600, 21_600
            ]
        );
        assert_eq!(
            pause(1, Duration::from_secs(120)),
            Some(Duration::from_secs(120))
        );
        assert_eq!(pause(1, Duration::MAX), Some(LONGEST_PAUSE));
    }
}
