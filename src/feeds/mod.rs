//! Local copies of public vulnerability data, so that a scan tells nobody what it found. See docs/feeds.md.

mod capped;
mod copy;
mod cpe;
mod download;
mod error;
mod formats;
mod input;
mod lookup;
mod nvd_api;
mod products;
#[cfg(test)]
mod tests;
mod update;
mod version;
mod writer;

pub use error::FeedError;
pub use lookup::{Advisory, AttackPattern, Exploitation, FeedStatus, Feeds, Vulnerability, Weakness};
pub use products::cpe_of;
pub use update::{Loaded, Progress, Report, Updater, import};

crate::model::vocabulary! {
    pub enum Feed { Kev, Epss, Cwe, Capec, Suffixes, Cdn, Osv, Nvd }
}

impl Feed {
    /// What its count is a count of.
    pub fn unit(self) -> &'static str {
        match self {
            Self::Nvd | Self::Kev | Self::Epss => "CVEs",
            Self::Cwe => "weaknesses",
            Self::Capec => "attack patterns",
            Self::Osv => "advisories",
            Self::Suffixes => "rules",
            Self::Cdn => "providers",
        }
    }

    /// Whether Vedette ships with a copy, so that a scan lacks nothing without this one.
    pub fn is_built_in(self) -> bool {
        matches!(self, Self::Suffixes | Self::Cdn)
    }
}

/// The notice that the NVD asks applications to show.
pub const NVD_NOTICE: &str = "This product uses the NVD API but is not endorsed or certified by the NVD.";
