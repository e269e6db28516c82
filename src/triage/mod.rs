//! Decides what happens to a finding after it is found. Nothing here does I/O.
//!
//! [`lifecycle`] governs its status, [`Risk`] and [`Priority`] rank it, and [`mute`] decides
//! whether a project's rules hide it.

pub mod lifecycle;
pub mod mute;
mod risk;

pub use risk::{Basis, Criticality, Priority, Risk, RiskFactors};
