//! Which events a channel receives, and in which format.

use serde::{Deserialize, Serialize};

use crate::model::{Severity, vocabulary};

vocabulary! {
    pub enum Format { Webhook, Slack }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Subscription {
    pub format: Format,
    /// The project to report on, or `None` for every project of the organisation.
    pub project_id: Option<String>,
    /// The lowest severity of finding that is reported.
    pub severity: Severity,
    /// Whether new names, services and sites are reported too.
    pub assets: bool,
}
