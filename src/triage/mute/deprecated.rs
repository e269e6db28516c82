//! The former names of renamed items, kept so that programs that use them still compile.

use super::{MuteEvaluator, MuteTrigger};

#[deprecated(note = "renamed to `MuteEvaluator`")]
pub type Sweep = MuteEvaluator;

#[deprecated(note = "renamed to `MuteTrigger`")]
pub type Occasion = MuteTrigger;
