//! Alerts about new findings and assets, sent to webhooks and Slack.
//!
//! [`enqueue`] runs in the transaction that publishes a run. It collects what is new (`exposure`),
//! filters that by each channel's `subscription`, and queues a `message`. Any process may then send
//! the queue (`delivery`) to the channel's address (`channel`).

mod channel;
mod delivery;
mod exposure;
mod message;
mod subscription;

pub use channel::{Channel, DeliveryError};
pub(crate) use delivery::AlertSender;
pub use delivery::DeliveryAttempt;
use exposure::Exposure;
use jiff::SignedDuration;
pub use subscription::{Format, Subscription};

use crate::model::now;
use crate::store::{Owner, Project, Result, Run, WriteTx};

/// Queues one message for each channel that subscribes to something that `run` just published.
pub(crate) async fn enqueue(tx: &mut WriteTx, project: &Project, run: &Run) -> Result<()> {
    let mut channels = tx
        .documents::<Channel>(&Owner::of_org(project.org_id()))
        .await?;
    channels.retain(|(_, channel)| {
        channel
            .subscription
            .project_id
            .as_ref()
            .is_none_or(|id| *id == project.id)
    });
    if channels.is_empty() {
        return Ok(());
    }
    let exposure = Exposure::of(tx, project, run).await?;
    for (name, Channel { subscription, .. }) in channels {
        if let Some(part) = exposure.for_channel(&subscription) {
            tx.add_alert(
                project,
                &name,
                &message::exposure(subscription.format, project, run, &part),
            )
            .await?;
        }
    }
    tx.delete_alerts_before(project.id(), now() - RETENTION)
        .await
}

const RETENTION: SignedDuration = SignedDuration::from_hours(30 * 24);
