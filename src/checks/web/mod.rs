//! Checks on what a site's own pages and headers show.

use super::Check;

pub(super) const CHECKS: &[Check] = &[];
