//! From versions to findings, and back: a finding is fixed only by a version that the feed places outside its range.

use std::collections::HashSet;

use crate::checks::{Failure, Verdict, earlier};
use crate::feeds::{self, Feed, FeedError, Feeds};
use crate::inspect::technologies::SeenIn;
use crate::model::{Advisory, Finding};

/// One version of one product on an asset.
pub(super) struct Software<'a> {
    /// From our own tables, since it goes into titles.
    pub(super) name: &'a str,
    pub(super) version: &'a str,
    pub(super) cpe: Option<&'a str>,
    pub(super) npm: Option<&'a str>,
    /// `None` for a service's banner.
    pub(super) seen_in: Option<SeenIn>,
}

/// Fails for what is known of these versions. It leaves open each earlier finding that they do not rule out.
pub(super) fn judge(feeds: &Feeds, software: &[Software<'_>], earlier: &[&Finding]) -> Verdict {
    let (mut failures, mut fault) = (Vec::new(), None);
    for (feed, outcome) in software.iter().flat_map(|software| software.look_up(feeds)) {
        match outcome {
            Ok(found) => failures.extend(found),
            // A feed that is missing is one gap of the whole run.
            Err(error @ (FeedError::Damaged(_) | FeedError::Io(_))) if !feeds.missing().contains(&feed) => {
                fault = Some(error);
            }
            Err(_) => {}
        }
    }
    let failures = worst(failures, earlier);
    if let Some(fault) = fault.filter(|_| failures.is_empty()) {
        return Verdict::CouldNotTell(fault.to_string());
    }
    let is_ruled_out = |finding: &Finding| {
        let mut versions = software.iter().filter(|software| software.is_subject_of(finding)).peekable();
        versions.peek().is_some() && versions.all(|software| software.is_clear_of(feeds, finding))
    };
    Verdict::of(failures).leaving_open(earlier.iter().copied().filter(|finding| !is_ruled_out(finding)))
}

/// Each instance once, the exploited and the severe first. What was reported before is kept beyond the cap.
fn worst(mut failures: Vec<Failure>, earlier: &[&Finding]) -> Vec<Failure> {
    let mut instances = HashSet::new();
    failures.retain(|failure| instances.insert(failure.instance.clone()));
    let rank = |failure: &Failure| {
        let advisory = failure.advisory.clone().unwrap_or_default();
        (advisory.kev == Some(true), failure.severity, advisory.cvss, advisory.epss)
    };
    failures.sort_by(|one, other| {
        let (one, other) = (rank(one), rank(other));
        let score = |one: Option<f64>, other: Option<f64>| other.unwrap_or(0.0).total_cmp(&one.unwrap_or(0.0));
        (other.0, other.1).cmp(&(one.0, one.1)).then(score(one.2, other.2)).then(score(one.3, other.3))
    });
    let mut rest = failures.split_off(failures.len().min(MAX_LISTED));
    failures.extend(rest.extract_if(.., |failure| earlier.iter().any(|known| known.instance == failure.instance)));
    match rest.len() {
        0 => failures,
        unlisted => failures.into_iter().map(|failure| failure.and("lesser_matches_not_listed", unlisted)).collect(),
    }
}

impl Software<'_> {
    pub(super) fn is_subject_of(&self, finding: &Finding) -> bool {
        earlier::text(finding, "product").eq_ignore_ascii_case(self.name)
    }

    /// OSV goes first: where both know a CVE, its ranges are the package's own.
    fn look_up(&self, feeds: &Feeds) -> Vec<(Feed, Result<Vec<Failure>, FeedError>)> {
        let osv = self.npm.map(|package| {
            let found = feeds.advisories(package, self.version);
            (Feed::Osv, found.map(|all| all.into_iter().map(|it| self.failure(Feed::Osv, it)).collect()))
        });
        let nvd = self.cpe.map(|cpe| {
            let found = feeds.vulnerabilities(cpe, self.version);
            let undisputed = found.map(|all| all.into_iter().filter(|cve| !cve.disputed));
            (Feed::Nvd, undisputed.map(|all| all.map(|cve| self.failure(Feed::Nvd, cve.into())).collect()))
        });
        osv.into_iter().chain(nvd).collect()
    }

    fn is_clear_of(&self, feeds: &Feeds, finding: &Finding) -> bool {
        let record = earlier::text(finding, "record");
        match earlier::text(finding, "feed").parse() {
            Ok(Feed::Osv) => self.npm.is_some_and(|package| feeds.rules_out_advisory(package, self.version, record)),
            Ok(Feed::Nvd) => self.cpe.is_some_and(|cpe| feeds.rules_out_cve(cpe, self.version, record)),
            _ => false,
        }
    }

    fn failure(&self, feed: Feed, known: feeds::Advisory) -> Failure {
        // Under its CVE a fault is the same finding, whichever feed knows of it.
        let id = known.cves.iter().min().unwrap_or(&known.id);
        let failure = Failure::shown_by("product", self.name)
            .and("version", self.version)
            .and("seen_in", self.seen_in.map_or("banner", SeenIn::as_str))
            .and("feed", feed)
            .and("record", &known.id)
            .and("summary", &known.summary)
            .and("fixed_in", &known.fixed_in)
            .instance(format!("{} {id}", self.name.to_lowercase()))
            .titled(format!("{} has a version that {id} affects", self.name))
            .rated(known.severity);
        let advisory = Advisory {
            cves: known.cves,
            cwes: known.cwes,
            cvss: known.cvss,
            kev: known.exploitation.known_exploited,
            epss: known.exploitation.epss,
            unproven: self.seen_in != Some(SeenIn::Script),
        };
        Failure { advisory: Some(advisory), ..failure }
    }
}

const MAX_LISTED: usize = 50;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::software::CHECKS;
    use crate::checks::testing_site::finding_of;
    use crate::model::Severity;

    fn failure(number: usize, severity: Severity, kev: bool) -> Failure {
        let advisory = Some(Advisory { kev: Some(kev), ..Advisory::default() });
        Failure { advisory, ..Failure::default().instance(number).rated(severity) }
    }

    #[test]
    fn the_cap_keeps_the_exploited_and_what_was_reported_before() {
        let mut all: Vec<Failure> = (0..60).map(|number| failure(number, Severity::High, false)).collect();
        all.extend([failure(60, Severity::Low, true), failure(61, Severity::Low, false), all[0].clone()]);
        let listed = worst(all, &[&finding_of(&CHECKS[0], failure(61, Severity::Low, false))]);
        assert_eq!((listed.len(), listed[0].instance.as_str(), listed[50].instance.as_str()), (51, "60", "61"));
        assert_eq!(listed[0].evidence["lesser_matches_not_listed"], 11);
    }
}
