//! What may be touched. Every decision here is pure: no clock, no network, no store.

mod address;
mod entry;
mod group;
pub mod guardrail;
mod harm;
pub mod list;
pub(crate) mod overlap;
mod path;
mod pattern;
mod rules;
#[cfg(test)]
mod tests;
mod window;

pub use address::{AddressClass, AddressRange, CdnRanges};
pub use entry::{Entry, EntryError};
pub use group::{Group, groups, seeds};
pub use harm::changes_state;
pub use pattern::NamePattern;
pub use rules::{Grant, Reach, Refusal, Route, Rules, WEB_PORTS};
pub use window::Window;
