//! The logic of the versioned graph, on top of the store's queries.
//!
//! It has three parts:
//! - Writing goes through an [`Edit`] of the current version. `publish` turns a run's draft into a
//!   version, and `seeds`, `reinstate` and `restore` make the other changes. [`ledger`] tracks
//!   findings, and [`versions`] keeps the counts and drops old versions.
//! - Reading uses a [`Selection`] of [`Condition`]s on [`fields`], which `predicates` passes to the
//!   store's index. `walk` follows edges, and `evidence` traces a discovery. [`diff`] compares two
//!   versions, and ignores the noise that `volatile_text` recognises.
//! - Output is in [`export`], [`formats`] and the Neo4j [`mirror`].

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
mod predicates;
mod publish;
mod reinstate;
mod restore;
mod seeds;
mod selection;
#[cfg(test)]
mod tests;
pub mod versions;
mod volatile_text;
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
