//! Checks on the application behind a site: its scripts, APIs and origin servers.
//!
//! The crawl collects the evidence in a `CrawlSummary`, so most of these checks send nothing. The
//! functions here turn their violations into a verdict, according to how complete the crawl was.

mod ai_surface_open;
mod graphql_introspection;
mod secret_in_script;
mod serialized_object;
mod source_map_exposed;
#[cfg(test)]
mod testing;
mod waf_bypass;

use super::{Check, SiteSubject, Verdict, Violation, previous};
use crate::checks::pages::unblocked_visits;
use crate::inspect::crawl_summary::Completeness;
use crate::inspect::shape;

pub(super) const CHECKS: &[Check] = &[
    ai_surface_open::CHECK,
    graphql_introspection::CHECK,
    secret_in_script::CHECK,
    serialized_object::CHECK,
    source_map_exposed::CHECK,
    waf_bypass::CHECK,
];

/// Does the same as [`verdict`], for findings that are located in a file or a page.
///
/// A previous finding is fixed if its file was read again, or if the file is gone from a site that
/// was crawled to the end. A missing file alone proves nothing, because a new build puts the same
/// code under another name.
fn verdict_by_location(
    subject: &SiteSubject<'_>,
    violations: impl IntoIterator<Item = Violation>,
    extent: Completeness,
) -> Verdict {
    let is_covered = |path: &String| {
        let mut responses = unblocked_visits(subject)
            .into_iter()
            .map(|visit| &visit.response);
        let was_read = responses
            .any(|response| response.status < 400 && shape::stored(response.url.path()) == *path);
        if shape::is_template(path) {
            // A template stands for many pages, of which the crawl reads only a few.
            was_read
                && !subject.survey.capped
                && (shape::is_script(path) || shape::extension(path) == "map")
        } else {
            was_read || !subject.survey.capped
        }
    };
    let unseen = subject.earlier.iter().filter(|finding| {
        !previous::evidence_paths(&finding.evidence)
            .iter()
            .all(is_covered)
    });
    verdict(violations, extent).leaving_open(unseen)
}

/// Builds a verdict from the violations. Only a complete crawl can pass, and so fix a previous
/// finding.
fn verdict(violations: impl IntoIterator<Item = Violation>, extent: Completeness) -> Verdict {
    let violations: Vec<Violation> = violations.into_iter().collect();
    match extent {
        Completeness::Whole => Verdict::of(violations),
        Completeness::Lost if violations.is_empty() => {
            Verdict::could_not_tell("errors, blocks or limits hid a part of the site")
        }
        Completeness::Lost | Completeness::Part => Verdict::FailAtLeast(violations),
    }
}
