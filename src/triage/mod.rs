//! What becomes of a finding once it is found: its status, its risk, and whether it is muted. No I/O.

pub mod lifecycle;
pub mod mute;
mod risk;

pub use risk::{Basis, Criticality, Priority, Risk, RiskFactors};
