//! Checks on open ports that are not web servers.

use super::Check;

pub(super) const CHECKS: &[Check] = &[];
