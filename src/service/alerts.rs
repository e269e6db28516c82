//! Manages the operator's alert channels. No MCP tool or REST route reaches this code, and nothing
//! returns a channel's address.

use serde::Serialize;

use super::{Code, Error, Result, Service};
use crate::alerts::{Channel, DeliveryAttempt, Format, Subscription};
use crate::model::ProjectId;
use crate::model::Severity;
use crate::model::text::quoted;
use crate::store::{AlertCounts, Owner};

/// An alert channel as the operator sees it listed, without its address.
#[derive(Debug, Serialize)]
pub struct ChannelItem {
    pub name: String,
    pub format: Format,
    /// The project that the channel covers, or `None` for all projects.
    pub project: Option<String>,
    pub severity: Severity,
    pub assets: bool,
    /// How many of the channel's alerts are in each delivery state.
    #[serde(flatten)]
    pub tally: AlertCounts,
}

impl Service {
    /// Adds a channel, and returns the secret with which the receiver verifies signatures.
    pub async fn add_channel(
        &self,
        name: &str,
        subscription: Subscription,
        address: &str,
    ) -> Result<String> {
        let is_valid_name = name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        if !is_valid_name || !(1..=64).contains(&name.len()) {
            return Err(Error::invalid(
                "a channel's name is up to 64 letters, digits, `.`, `_` and `-`; its address \
                 goes on standard input",
            ));
        }
        let owner = Owner::of_org(self.org_id());
        let project_id = subscription.project_id.clone().map(ProjectId::new);
        let (channel, secret) =
            Channel::create(self.config(), self.org_id(), subscription, address)?;
        let mut tx = self.store().begin_write().await?;
        if tx.document::<Channel>(&owner, name).await?.is_some() {
            let message = format!(
                "a channel {} exists already; remove it first, or choose another name",
                quoted(name)
            );
            return Err(Error::new(Code::Conflict, message));
        }
        tx.put_document(&owner, name, &channel).await?;
        self.commit_audited(tx, project_id.as_ref(), "alert add", name)
            .await?;
        Ok(secret)
    }

    /// Removes a channel together with its undelivered alerts.
    pub async fn remove_channel(&self, name: &str) -> Result<()> {
        let mut tx = self.store().begin_write().await?;
        if !tx
            .remove_document::<Channel>(&Owner::of_org(self.org_id()), name)
            .await?
        {
            return Err(unknown_channel(name));
        }
        tx.delete_alerts_of(self.org_id(), name).await?;
        self.commit_audited(tx, None, "alert remove", name).await?;
        Ok(())
    }

    pub async fn channels(&self) -> Result<Vec<ChannelItem>> {
        let (mut tx, mut items) = (self.store().begin_read().await?, Vec::new());
        for (name, channel) in tx
            .documents::<Channel>(&Owner::of_org(self.org_id()))
            .await?
        {
            let Subscription {
                format,
                project_id,
                severity,
                assets,
            } = channel.subscription;
            let project = match project_id {
                Some(id) => Some(tx.project(&ProjectId::new(id)).await?.name),
                None => None,
            };
            let tally = tx.alert_counts(self.org_id(), &name).await?;
            items.push(ChannelItem {
                name,
                format,
                project,
                severity,
                assets,
                tally,
            });
        }
        Ok(items)
    }

    /// Sends the alerts of every organisation that are due now.
    pub async fn send_due_alerts(&self) -> Result<Vec<DeliveryAttempt>> {
        Ok(self.orchestrator.alert_sender().send(None).await?)
    }

    /// Sends all of this organisation's undelivered alerts, whether or not they are due.
    pub async fn retry_alerts(&self) -> Result<Vec<DeliveryAttempt>> {
        Ok(self
            .orchestrator
            .alert_sender()
            .send(Some(self.org_id()))
            .await?)
    }

    /// Sends a test alert, and fails unless the receiver accepts it.
    pub async fn test_channel(&self, name: &str) -> Result<()> {
        let channel = self
            .store()
            .begin_read()
            .await?
            .document::<Channel>(&Owner::of_org(self.org_id()), name)
            .await?;
        let outcome = channel
            .ok_or_else(|| unknown_channel(name))?
            .send_test(self.config(), self.org_id())
            .await;
        outcome.map_err(|error| {
            Error::new(
                Code::Unavailable,
                format!("{error}; fix the receiver, or add the channel again"),
            )
        })
    }
}

fn unknown_channel(name: &str) -> Error {
    Error::new(
        Code::NotFound,
        format!(
            "there is no channel {}; `vedette alert list` gives the names",
            quoted(name)
        ),
    )
}
