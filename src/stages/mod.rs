//! The work of a run. A stage takes a task, and gives observations, gaps and further tasks. It never writes SQL.
//!
//! A run is a loop to a fixed point: each task is offered once, whenever it turns up.

mod advised;
mod board;
mod certificate;
mod checks;
mod context;
mod crawl;
mod guess;
mod identify;
mod intel;
mod leads;
mod origins;
mod output;
mod parts;
mod permute;
mod ports;
mod registry;
mod resolve;
mod reverse;
mod rotation;
mod scanners;
mod seed;
mod sites;
mod sources;
mod task;
#[cfg(test)]
mod testing;
mod virtual_hosts;
mod warm;
mod wildcard;
mod zone_transfer;

pub use board::post_relayed;
pub use context::{Context, Memory, Shelf};
pub use output::Output;
pub use parts::{count_parts, list_parts, note_if_idle};
pub use seed::{aim, recheck, seed};
pub use task::{Budget, PortSet, Task};
