//! The stages of a scan. A stage takes a [`Task`] and returns a [`TaskOutput`]: observations,
//! coverage gaps and further tasks. It never writes SQL; the orchestrator stores its output.
//!
//! The stages have no fixed order. Each discovery queues the tasks that follow from it, a run
//! executes each [`Task::key`] once, and it ends when no task is left.
//!
//! # Which stage follows which
//!
//! | Module | Queued by | Work |
//! |---|---|---|
//! | `seed` | the start of the run | Turns the approved scope into the first tasks. |
//! | `sources` | `seed` | Asks passive sources for names and archived URLs. |
//! | `guess` | `seed`, `resolve` | Tries a word list under a domain. |
//! | `resolve` | any stage that finds a name | Looks up the name's records and addresses. |
//! | `permute` | `resolve` | Tries variations of a name. |
//! | `zone_transfer` | `resolve` | Tries AXFR on a zone's name servers. |
//! | `reverse` | `resolve`, `seed` | Looks up the PTR record of an address. |
//! | `ports` | `resolve`, `seed` | Finds and identifies open ports. |
//! | `intel`, `registry` | `resolve`, `seed`, `ports` | Ask providers about addresses and owners. |
//! | `sites` | the same as `ports`, which it waits for | Fetches certificates and front pages. |
//! | `crawl` | `sites`, `virtual_hosts` | Crawls a site and runs its checks. |
//! | `virtual_hosts` | `sites` | Guesses host names that are not in DNS. |
//! | `origins` | `sites` and `crawl` together | Looks for the server behind a CDN or WAF. |
//! | `checks` | `ports`, `sites` | Runs service and TLS checks; other checks run inline. |
//! | `scanners` | `seed`, `ports`, `sites` | Runs external scanners. |
//!
//! # Supporting modules
//!
//! - Tasks: `task`, `output` and `task_result` define the data, and `dispatch` calls the stage.
//! - Network trouble: `monitored` repeats a task if `network_health` saw an outage meanwhile.
//! - Inputs: `context` holds what tasks share, and `previous_version` what the last run found.
//! - Next tasks: `leads` filters discovered names, and `follow_up` queues other work.
//! - Results of two tasks: `shared_state` pairs the facts that `shared_fact` defines.
//! - For `resolve`: `resolver_choice`, `wildcard`, `wildcard_sites`, `addresses` and `rotation`.
//! - For `ports`: `identify`, `open_port`, `service_identity` and `closed_ports`.
//! - For `sites`: `certificate`, `recognition`, `connection_cache` and `model_hooks`.
//! - For `crawl`: `url_source`, `shared_scripts` and `substages`.
//! - For retests: `retest` adds the starting tasks that a lookup of the host would not reach.
//!
//! # Terms
//!
//! - A *branch* is a domain name that may have subdomains.
//! - A *lead* is a name or asset that something mentions, and that no probe has confirmed yet.
//! - A *denial* is evidence that an asset of the previous version is gone. It needs a `Proof`.
//! - A *doubt* is a reason to distrust such a proof, such as a block page or an outage.
//! - A *control* is a probe with a known result, which shows that the probes beside it got through.

mod addresses;
mod certificate;
mod checks;
mod closed_ports;
mod connection_cache;
mod context;
mod crawl;
mod deprecated;
mod dispatch;
mod follow_up;
mod guess;
mod identify;
mod intel;
mod leads;
mod model_hooks;
mod monitored;
mod network_health;
mod open_port;
mod origins;
mod output;
mod permute;
mod ports;
mod previous_version;
mod recognition;
mod registry;
mod resolve;
mod resolver_choice;
mod retest;
mod reverse;
mod rotation;
mod scanners;
mod seed;
mod service_identity;
mod shared_fact;
mod shared_scripts;
mod shared_state;
mod sites;
mod sources;
mod substages;
mod task;
mod task_result;
#[cfg(test)]
mod testing;
mod url_source;
mod virtual_hosts;
mod wildcard;
mod wildcard_sites;
mod zone_transfer;

pub use context::{ArtifactSink, Context, StageContext};
use context::{DnsContext, ScannerContext, WebContext};
#[allow(deprecated)]
pub use deprecated::*;
pub use dispatch::TaskBudget;
pub use output::TaskOutput;
pub use previous_version::{PreviousAsset, PreviousVersion, ReferenceTargets};
pub(crate) use retest::retest;
pub use seed::{recheck, seed, seed_host};
pub use substages::{count_substages, list_substages, report_if_idle};
pub use task::{PortSet, Task};
pub use task_result::TaskResult;
