//! Findings, with their severities and statuses.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AssetKey, AssetType, Attributes, Host, sha256};

super::vocabulary! {
    pub enum Severity { Info, Low, Medium, High, Critical }
}

super::vocabulary! {
    pub enum FindingStatus {
        New, Confirmed, Reopened, RetestRequired, Fixed, FalsePositive, AcceptedRisk,
    }
}

/// A failed check. In the graph it is an asset of type `finding`, with these fields as attributes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub check: String,
    pub host: Host,
    /// The asset that the check examined.
    pub asset: AssetKey,
    /// Distinguishes several findings of one check on one asset, such as by CVE id or path. It is
    /// empty if there can be only one.
    pub instance: String,
    /// Vedette writes the title itself, so it holds no text from a target.
    pub title: String,
    pub severity: Severity,
    /// What the check observed. It may quote the target, with secrets masked.
    pub evidence: Attributes,
    #[serde(default)]
    pub advisory: Option<Advisory>,
}

/// What the public catalogues say of a finding that is a known vulnerability.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Advisory {
    pub cves: Vec<String>,
    pub cwes: Vec<u32>,
    pub cvss: Option<f64>,
    /// Whether CISA lists it as exploited. Null without that catalogue.
    pub kev: Option<bool>,
    pub epss: Option<f64>,
    /// It rests on a version that a banner gave, and a vendor may have patched that version.
    pub unproven: bool,
}

impl Finding {
    /// The evidence field that marks a finding which a language model doubts.
    pub const DOUBTED: &str = "doubted_by_model";

    /// Returns the finding as the attributes of its node in the graph.
    pub(crate) fn to_attributes(&self) -> Attributes {
        match serde_json::to_value(self) {
            Ok(serde_json::Value::Object(attributes)) => attributes,
            _ => Attributes::new(),
        }
    }

    /// Reads a finding back from the attributes of its node.
    pub(crate) fn from_attributes(attributes: &Attributes) -> serde_json::Result<Self> {
        Self::deserialize(attributes)
    }

    /// Returns the finding's key, which is the same in every run that sees the same problem on the
    /// same asset.
    pub fn key(&self) -> AssetKey {
        let identity = format!(
            "{}\n{}\n{}\n{}",
            self.check, self.asset.kind, self.asset.value, self.instance
        );
        let digest: String = sha256(identity.as_bytes()).chars().take(16).collect();
        AssetKey::new(AssetType::Finding, format!("fnd_{digest}"))
    }
}

impl Severity {
    /// Returns the score to use for a finding that has no CVSS score.
    pub fn base_score(self) -> f64 {
        match self {
            Self::Info => 0.0,
            Self::Low => 2.5,
            Self::Medium => 5.0,
            Self::High => 7.5,
            Self::Critical => 9.0,
        }
    }
}

impl FindingStatus {
    /// The statuses that still need someone's attention.
    pub const OPEN: [Self; 4] = [
        Self::New,
        Self::Confirmed,
        Self::Reopened,
        Self::RetestRequired,
    ];

    /// The statuses with which someone vouches for a finding. A user in the client role sees the
    /// finding from then until it is fixed or dismissed.
    pub const VETTED: [Self; 2] = [Self::Confirmed, Self::AcceptedRisk];
}
