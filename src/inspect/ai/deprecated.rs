//! The former names of renamed items, kept so that existing programs still compile.

#[deprecated(note = "renamed to `AiProbe`")]
pub type Probe = super::AiProbe;
