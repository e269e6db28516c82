//! Outside services that know names, addresses and their holders. A provider is one file, and one line in [`ALL`].

mod breaker;
mod cache;
mod client;
mod driver;
mod json;
mod listing;
mod privacy;
mod providers;
mod registry;
mod source;
mod standing;
#[cfg(test)]
mod tests;
mod wire;

pub use client::{body_up_to, client, client_builder, client_for, retry_after};
pub use driver::{Driver, Harvest};
pub use json::Pick;
pub use listing::{Fault, Listing};
pub use privacy::Subject;
pub use providers::ALL;
pub use source::{Source, Topic};

pub fn named(id: &str) -> Option<&'static Source> {
    ALL.iter().find(|source| source.id == id)
}
