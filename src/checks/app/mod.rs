//! Checks on what the crawl finds in scripts, APIs and origins.

mod ai_surface_open;
mod graphql_introspection;
mod secret_in_script;
mod serialized_object;
mod source_map_exposed;
#[cfg(test)]
mod testing;
mod waf_bypass;

use super::{Check, Failure, SiteSubject, Verdict, earlier};
use crate::checks::pages::visits;
use crate::inspect::shape;
use crate::inspect::survey::Extent;

pub(super) const CHECKS: &[Check] = &[
    ai_surface_open::CHECK,
    graphql_introspection::CHECK,
    secret_in_script::CHECK,
    serialized_object::CHECK,
    source_map_exposed::CHECK,
    waf_bypass::CHECK,
];

/// As [`verdict`], for what lies in a file or a page. An earlier finding is fixed if its place was read again, or is
/// gone from a site that was read to its end: a new build puts the same code under another name.
fn verdict_by_place(subject: &SiteSubject<'_>, failures: impl IntoIterator<Item = Failure>, extent: Extent) -> Verdict {
    let is_covered = |path: &String| {
        let mut answers = visits(subject).into_iter().map(|visit| &visit.response);
        let was_read = answers.any(|answer| answer.status < 400 && shape::stored(answer.url.path()) == *path);
        match shape::is_template(path) {
            // It stands for many pages, of which only a few are read.
            true => was_read && !subject.survey.capped && (shape::is_script(path) || shape::extension(path) == "map"),
            false => was_read || !subject.survey.capped,
        }
    };
    let unseen = subject.earlier.iter().filter(|finding| !earlier::places(&finding.evidence).iter().all(is_covered));
    verdict(failures, extent).leaving_open(unseen)
}

/// Only a look at everything can pass, and so fix an earlier finding.
fn verdict(failures: impl IntoIterator<Item = Failure>, extent: Extent) -> Verdict {
    let failures: Vec<Failure> = failures.into_iter().collect();
    match extent {
        Extent::Whole => Verdict::of(failures),
        Extent::Lost if failures.is_empty() => Verdict::unsure("errors, blocks or limits hid a part of the site"),
        Extent::Lost | Extent::Part => Verdict::FailAtLeast(failures),
    }
}
