//! Checks on what the crawl finds in scripts, APIs and origins.

mod ai_surface_open;
mod graphql_introspection;
mod secret_in_script;
mod serialized_object;
mod source_map_exposed;
#[cfg(test)]
mod testing;
mod waf_bypass;

use super::{Check, Failure, Verdict};
use crate::inspect::survey::Extent;

pub(super) const CHECKS: &[Check] = &[
    ai_surface_open::CHECK,
    graphql_introspection::CHECK,
    secret_in_script::CHECK,
    serialized_object::CHECK,
    source_map_exposed::CHECK,
    waf_bypass::CHECK,
];

/// Only a look at everything can pass, and so fix an earlier finding.
fn verdict(failures: impl IntoIterator<Item = Failure>, extent: Extent) -> Verdict {
    let failures: Vec<Failure> = failures.into_iter().collect();
    match extent {
        Extent::Whole => Verdict::of(failures),
        Extent::Lost if failures.is_empty() => Verdict::unsure("errors, blocks or limits hid a part of the site"),
        Extent::Lost | Extent::Part => Verdict::FailAtLeast(failures),
    }
}
