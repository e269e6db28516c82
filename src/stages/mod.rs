//! The work of a run. A stage takes a task, and gives observations, gaps and further tasks. It never writes SQL.
//!
//! A run is a loop to a fixed point: each task is offered once, whenever it turns up.

mod addresses;
mod advised;
mod authority;
mod board;
mod certificate;
mod checks;
mod closed_ports;
mod context;
mod crawl;
mod deprecated;
mod dispatch;
mod guess;
mod identify;
mod intel;
mod leads;
mod memory;
mod note;
mod offer;
mod origins;
mod output;
mod parts;
mod permute;
mod ports;
mod recognition;
mod registry;
mod resolve;
mod retest;
mod reverse;
mod rotation;
mod scanners;
mod seed;
mod service;
mod service_identity;
mod shared_scripts;
mod sites;
mod sources;
mod task;
mod task_result;
#[cfg(test)]
mod testing;
mod via;
mod view;
mod virtual_hosts;
mod warm;
mod watched;
mod wildcard;
mod wildcard_sites;
mod zone_transfer;

pub use context::{ArtifactSink, Context, StageContext};
use context::{DnsContext, ScannerContext, WebContext};
#[allow(deprecated)]
pub use deprecated::*;
pub use dispatch::TaskBudget;
pub use memory::{PreviousAsset, PreviousVersion, ReferenceTargets};
pub use output::TaskOutput;
pub use parts::{count_parts, list_parts, note_if_idle};
pub(crate) use retest::retest;
pub use seed::{aim, recheck, seed};
pub use task::{PortSet, Task};
pub use task_result::TaskResult;
