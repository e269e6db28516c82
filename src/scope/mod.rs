//! Decides what may be scanned. Every decision is a pure function: it uses no clock, network or
//! store.
//!
//! An [`Entry`] is one line of a scope, and [`list`] parses many. [`Rules`] holds the approved
//! entries and the exclusions, and makes the decisions that the gate in `net` enforces. It relies
//! on `address` for address classes, `pattern` for wildcards, `path` for URL prefixes and
//! [`guardrail`] for names that are never scanned. `harm` recognises links that change state, and
//! [`Window`] limits the hours. `group` and `overlap` explain a scope to runs and to people.

mod address;
mod deprecated;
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
pub use deprecated::*;
pub use entry::{Entry, EntryError};
pub use group::{Group, groups, seeds};
pub use harm::changes_state;
pub use pattern::NamePattern;
pub use rules::{AllowedPorts, Grant, Refusal, Route, Rules, WEB_PORTS};
pub use window::Window;
