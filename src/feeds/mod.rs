//! Local copies of public vulnerability data, so that a scan tells nobody what it found. See
//! docs/reference/feeds.md.
//!
//! [`Updater`] and [`import`] write the copies: `download` or `nvd_api` fetches the data, `input`
//! unpacks it, `parsers` turns it into records, and `writer` stores them in the format of `copy`.
//! [`Feeds`] reads the copies, and matches software against them with `cpe`, `version` and
//! `products`.

mod copy;
mod cpe;
mod deprecated;
mod download;
mod error;
mod input;
mod limited_reader;
mod lookup;
mod nvd_api;
mod parsers;
mod products;
#[cfg(test)]
mod tests;
mod update;
mod version;
mod writer;

pub use deprecated::*;
pub use error::FeedError;
pub use lookup::{
    AttackPattern, Exploitation, FeedAdvisory, FeedStatus, Feeds, Vulnerability, Weakness,
};
pub use products::cpe_of;
pub use update::{Loaded, Progress, UpdateReport, Updater, import};

crate::model::vocabulary! {
    pub enum Feed { Kev, Epss, Cwe, Capec, Suffixes, Cdn, Osv, Nvd }
}

impl Feed {
    /// Returns the plural noun for the feed's records, to print after a count.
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

    /// Whether Vedette ships with a copy, so that a scan works without a downloaded one.
    pub fn is_built_in(self) -> bool {
        matches!(self, Self::Suffixes | Self::Cdn)
    }
}

/// The notice that the NVD asks applications to show.
pub const NVD_NOTICE: &str =
    "This product uses the NVD API but is not endorsed or certified by the NVD.";
