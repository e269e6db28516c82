//! Versions of the graph: how a draft becomes one, how two differ, and how one is searched.

mod clues;
mod deprecated;
pub mod diff;
mod edit;
mod evidence;
pub mod export;
pub mod fields;
mod filter;
pub mod formats;
pub mod ledger;
pub mod mirror;
mod publish;
mod reinstate;
mod restore;
mod seeds;
mod selection;
mod steady;
#[cfg(test)]
mod tests;
pub mod versions;
mod walk;

#[allow(deprecated)]
pub use deprecated::{Ending, Link, Step, Walked, amend};
pub use edit::Edit;
pub use evidence::{EvidenceLink, evidence};
pub use filter::{Condition, Operator, field};
pub(crate) use publish::accept_removals;
pub use publish::{Published, RunCoverage, amend_version, publish};
pub use reinstate::reinstate;
pub use restore::restore;
pub use seeds::reseed;
pub use selection::Selection;
pub use walk::{DeadEnd, MAX_FRONTIER, WalkError, WalkResult, WalkStep, behind, group, sort, walk};
