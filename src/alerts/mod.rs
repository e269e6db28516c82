//! Alerts on new exposure. They are queued in the transaction that publishes a run, and any process may send them.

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

/// Queues one message for each channel that wants to hear of what this run has just published.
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
    tx.delete_alerts_before(project.id(), now() - KEPT).await
}

const KEPT: SignedDuration = SignedDuration::from_hours(30 * 24);
