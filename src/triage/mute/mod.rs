//! Mute rules: a project's document, and what it decides for each finding. See docs/mute-rules.md.

mod condition;
mod document;
mod field;
mod sweep;
#[cfg(test)]
mod tests;

pub use condition::Condition;
pub use document::{Action, Exemption, InvalidRules, Kind, Mode, MuteRules, Rule};
pub use field::{Facts, Field, MuteState, Operator};
pub use sweep::{Decision, Occasion, Sweep};
