//! Checks that wait for the operator's switch.

use super::Check;

pub(super) const CHECKS: &[Check] = &[];
