//! Mute rules, which hide findings that a project does not want to see.
//!
//! [`MuteRules`] is the stored document. Each of its rules has conditions (`condition`) on the
//! fields of a finding (`field`). [`MuteEvaluator`] compiles the document once, and gives a
//! [`Decision`] for each finding. See docs/reference/findings.md#mute-rules.

mod condition;
mod deprecated;
mod document;
mod evaluator;
mod field;
#[cfg(test)]
mod tests;

pub use condition::Condition;
pub use deprecated::*;
pub use document::{Action, Exemption, InvalidRules, Kind, Mode, MuteRules, Rule};
pub use evaluator::{Decision, MuteEvaluator, MuteTrigger};
pub use field::{Facts, Field, MuteState, Operator};
