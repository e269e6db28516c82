//! Checks that could change state on the target, and so run only if the operator has set
//! `intrusive_checks`.
//!
//! `cache` has the helpers that the cache checks share. Every other module is one check.

mod cache;
mod cache_deception;
mod cache_purge_exposed;
mod cache_unkeyed_header;
mod no_rate_limiting;

use super::Check;

pub(super) const CHECKS: &[Check] = &[
    cache_deception::CHECK,
    cache_purge_exposed::CHECK,
    cache_unkeyed_header::CHECK,
    no_rate_limiting::CHECK,
];
