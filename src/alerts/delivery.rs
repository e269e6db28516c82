//! Delivers queued alerts, and retries failures with backoff.
//!
//! A process claims each attempt in the store first, so no two processes make the same attempt.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;

use super::Channel;
use super::channel::{DeliveryError, REQUEST_TIMEOUT};
use crate::model::OrgId;
use crate::settings::Config;
use crate::store::{CHUNK, DueAlert, Owner, Result, Store};
use tokio_util::sync::CancellationToken;

/// The result of one attempt to deliver an alert.
#[derive(Debug)]
pub struct DeliveryAttempt {
    pub org_id: String,
    pub channel: String,
    /// The delivery error, or `None` if the alert arrived.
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
    /// Sends the alerts that are due. If `all_of` names an organisation, it sends all of that
    /// organisation's unsent alerts, due or not.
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
        let mut attempts = Vec::new();
        for round in rounds {
            attempts.extend(round?);
        }
        Ok(attempts)
    }

    /// Sends alerts until the process shuts down. A delivery in progress is allowed to finish,
    /// because its alert would otherwise be sent twice.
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
                Err(error) => tracing::warn!(%error, "could not process the queued alerts"),
            }
            if self
                .closing
                .run_until_cancelled(tokio::time::sleep(POLL_INTERVAL))
                .await
                .is_none()
            {
                return;
            }
        }
    }

    /// Sends one channel's alerts in order. It stops at the first failure, so that a dead receiver
    /// costs only one timeout per round.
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

    /// Claims an alert, posts it and records the result. Returns `None` if another process has
    /// claimed it.
    async fn attempt_alert(
        &self,
        alert: &DueAlert,
    ) -> Result<Option<std::result::Result<(), DeliveryError>>> {
        let mut tx = self.store.begin_short_write().await?;
        let Some(body) = tx.claim_alert(alert, CLAIM_DURATION).await? else {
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
                    retry_delay(alert.attempts + 1, fault.retry_after),
                )
                .await?
            }
        }
        tx.commit().await?;
        Ok(Some(outcome))
    }
}

/// Returns how long to wait after `attempts` failed attempts, or `None` to give up.
fn retry_delay(attempts: i64, retry_after: Duration) -> Option<Duration> {
    let attempts = u32::try_from(attempts)
        .ok()
        .filter(|attempts| (1..MAX_ATTEMPTS).contains(attempts))?;
    Some(
        (FIRST_DELAY * 3_u32.pow(attempts - 1))
            .max(retry_after)
            .min(MAX_DELAY),
    )
}

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A claim must outlast the request and the write of its result, which may queue behind a large
/// transaction.
const CLAIM_DURATION: Duration = REQUEST_TIMEOUT.saturating_mul(30);
const MAX_ATTEMPTS: u32 = 12;
const FIRST_DELAY: Duration = Duration::from_secs(10);
const MAX_DELAY: Duration = Duration::from_hours(6);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_delays_grow_for_over_a_day_and_respect_retry_after() {
        let delays: Vec<u64> = (1..)
            .map_while(|attempts| retry_delay(attempts, Duration::ZERO))
            .map(|it| it.as_secs())
            .collect();
        assert_eq!(
            delays,
            [
                10, 30, 90, 270, 810, 2430, 7290, 21_600, 21_600, 21_600, 21_600
            ]
        );
        assert_eq!(
            retry_delay(1, Duration::from_secs(120)),
            Some(Duration::from_secs(120))
        );
        assert_eq!(retry_delay(1, Duration::MAX), Some(MAX_DELAY));
    }
}
