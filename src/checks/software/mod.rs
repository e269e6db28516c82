//! Checks that hold the versions which were seen against the local feeds. They send nothing.

mod matching;
mod vulnerable_component;
mod vulnerable_service;

use super::Check;

pub(super) const CHECKS: &[Check] = &[vulnerable_component::CHECK, vulnerable_service::CHECK];
