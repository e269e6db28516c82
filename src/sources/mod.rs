//! Outside services that know names. A source is one file, and one line in [`ALL`].

mod certspotter;
mod crtsh;
mod driver;
mod hackertarget;
mod wayback;

pub use driver::{Driver, Harvest};

use url::Url;

use crate::model::DomainName;

pub const ALL: &[Source] = &[certspotter::SOURCE, crtsh::SOURCE, hackertarget::SOURCE, wayback::SOURCE];

/// How to ask one provider, and how to read what it says. The [`Driver`] does the rest.
pub struct Source {
    pub id: &'static str,
    pub base_url: &'static str,
    /// The path and query of the first page, or of the page at a cursor.
    pub request: fn(domain: &DomainName, cursor: Option<&str>) -> String,
    pub read: fn(body: &str) -> Result<Listing, Fault>,
}

/// One page of a source.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Listing {
    /// As the provider spells them. They are checked later.
    pub names: Vec<String>,
    /// Pages that the provider has seen.
    pub urls: Vec<Url>,
    /// The cursor of the next page.
    pub next: Option<String>,
}

/// Why a source was cut short. None of these repeats the provider's words.
#[derive(Clone, Copy, Debug, thiserror::Error, PartialEq, Eq)]
pub enum Fault {
    #[error("it could not be reached")]
    Unreachable,
    #[error("it answered with HTTP status {0}")]
    Status(u16),
    #[error("its rate limit or quota was reached")]
    RateLimited,
    #[error("its answer could not be read")]
    Unreadable,
    #[error("it took longer than source_timeout")]
    TimedOut,
    #[error("it had more than is read of one source")]
    TooLarge,
}

impl From<serde_json::Error> for Fault {
    fn from(_: serde_json::Error) -> Self {
        Self::Unreadable
    }
}
