//! Checks for files, pages and consoles that should not be public.

use super::Check;

pub(super) const CHECKS: &[Check] = &[];
