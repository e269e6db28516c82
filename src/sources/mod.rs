//! Passive sources: outside providers that know about names, addresses and who holds them.
//!
//! Each provider is one file in `providers/` and one line in [`ALL`]. The file declares a
//! [`Source`], which only builds requests and parses responses into a [`Listing`].
//! [`ProviderClient`] does the rest: `privacy` decides what may be sent at all, `cache` saves
//! repeated calls, `state` and `breaker` decide when a call may go and with which key, and
//! `transport` sends it. `registry` chooses among RDAP, WHOIS and the routing providers.

mod breaker;
mod cache;
mod client;
mod deprecated;
mod json;
mod listing;
mod privacy;
mod providers;
mod registry;
mod source;
mod state;
#[cfg(test)]
mod tests;
mod transport;

pub use client::{FetchResult, ProviderClient};
pub use deprecated::*;
pub use listing::{Listing, ProviderError};
pub use privacy::QuerySubject;
pub use providers::ALL;
pub use source::{Source, Topic};

/// Returns the provider with this id.
pub fn named(id: &str) -> Option<&'static Source> {
    ALL.iter().find(|source| source.id == id)
}
