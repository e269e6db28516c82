//! What a channel wants to hear of, and in which form.

use serde::{Deserialize, Serialize};

use crate::model::{Severity, vocabulary};

vocabulary! {
    pub enum Format { Webhook, Slack }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Subscription {
    pub format: Format,
    /// `None` for every project of the organisation.
    pub project_id: Option<String>,
    /// Findings of this severity or worse.
    pub severity: Severity,
    /// New names, services and sites too.
    pub assets: bool,
}
