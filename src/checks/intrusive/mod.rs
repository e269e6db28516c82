//! Checks that wait for the operator's switch.

mod cache;
mod cache_deception;
mod cache_purge_exposed;
mod cache_unkeyed_header;
mod no_rate_limiting;

use super::Check;

pub(super) const CHECKS: &[Check] =
    &[cache_deception::CHECK, cache_purge_exposed::CHECK, cache_unkeyed_header::CHECK, no_rate_limiting::CHECK];
