//! Checks on what the crawl finds in scripts, APIs and origins.

use super::Check;

pub(super) const CHECKS: &[Check] = &[];
