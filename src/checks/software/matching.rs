//! Matches software versions against the vulnerability feeds.
//!
//! A previous finding is fixed only when the scan sees a version that the feed places outside the
//! affected range. A version that is merely hidden fixes nothing.

use std::collections::HashSet;

use crate::checks::{Verdict, Violation, previous};
use crate::feeds::{self, Feed, FeedError, Feeds};
use crate::inspect::technologies::SeenIn;
use crate::model::{Advisory, Finding};

/// One version of one product on an asset.
pub(super) struct Software<'a> {
    /// The product's name. It goes into titles, so it must come from our own tables.
    pub(super) name: &'a str,
    pub(super) version: &'a str,
    pub(super) cpe: Option<&'a str>,
    pub(super) npm: Option<&'a str>,
    /// Where the version was read, or `None` for a service's banner.
    pub(super) seen_in: Option<SeenIn>,
}

/// Reports the known vulnerabilities of these versions. Each previous finding that the versions do
/// not rule out stays open.
pub(super) fn match_versions(
    feeds: &Feeds,
    software: &[Software<'_>],
    earlier: &[&Finding],
) -> Verdict {
    let (mut violations, mut feed_error) = (Vec::new(), None);
    for (feed, outcome) in software.iter().flat_map(|software| software.look_up(feeds)) {
        match outcome {
            Ok(found) => violations.extend(found),
            // A missing feed is reported once, as a coverage gap of the whole run.
            Err(error @ (FeedError::Damaged(_) | FeedError::Io(_)))
                if !feeds.missing().contains(&feed) =>
            {
                feed_error = Some(error);
            }
            Err(_) => {}
        }
    }
    let violations = keep_worst(violations, earlier);
    if let Some(feed_error) = feed_error.filter(|_| violations.is_empty()) {
        return Verdict::CouldNotTell(feed_error.to_string());
    }
    let is_ruled_out = |finding: &Finding| {
        let mut versions = software
            .iter()
            .filter(|software| software.is_subject_of(finding))
            .peekable();
        versions.peek().is_some()
            && versions.all(|software| software.is_unaffected_by(feeds, finding))
    };
    Verdict::of(violations).leaving_open(
        earlier
            .iter()
            .copied()
            .filter(|finding| !is_ruled_out(finding)),
    )
}

/// Removes duplicates and keeps the worst `MAX_LISTED` violations, with known exploited and severe
/// ones first. Those that were reported before are kept beyond that limit.
fn keep_worst(mut violations: Vec<Violation>, earlier: &[&Finding]) -> Vec<Violation> {
    let mut instances = HashSet::new();
    violations.retain(|violation| instances.insert(violation.instance.clone()));
    let priority = |violation: &Violation| {
        let is_exploited = violation
            .advisory
            .as_ref()
            .is_some_and(|advisory| advisory.kev == Some(true));
        (is_exploited, violation.severity)
    };
    let cvss = |violation: &Violation| {
        violation
            .advisory
            .as_ref()
            .and_then(|advisory| advisory.cvss)
            .unwrap_or(0.0)
    };
    let epss = |violation: &Violation| {
        violation
            .advisory
            .as_ref()
            .and_then(|advisory| advisory.epss)
            .unwrap_or(0.0)
    };
    violations.sort_by(|one, other| {
        priority(other)
            .cmp(&priority(one))
            .then(cvss(other).total_cmp(&cvss(one)))
            .then(epss(other).total_cmp(&epss(one)))
    });
    let mut rest = violations.split_off(violations.len().min(MAX_LISTED));
    violations.extend(rest.extract_if(.., |violation| {
        earlier
            .iter()
            .any(|known| known.instance == violation.instance)
    }));
    match rest.len() {
        0 => violations,
        unlisted => violations
            .into_iter()
            .map(|violation| violation.and("lesser_matches_not_listed", unlisted))
            .collect(),
    }
}

impl Software<'_> {
    /// Returns whether the finding is about this product.
    pub(super) fn is_subject_of(&self, finding: &Finding) -> bool {
        previous::evidence_text(finding, "product").eq_ignore_ascii_case(self.name)
    }

    /// Looks the version up in each feed. OSV comes first, because its ranges are the package's own
    /// and so are preferred where both feeds know a CVE.
    fn look_up(&self, feeds: &Feeds) -> Vec<(Feed, Result<Vec<Violation>, FeedError>)> {
        let osv = self.npm.map(|package| {
            let found = feeds.advisories(package, self.version);
            (
                Feed::Osv,
                found.map(|all| {
                    all.into_iter()
                        .map(|advisory| self.violation(Feed::Osv, advisory))
                        .collect()
                }),
            )
        });
        let nvd = self.cpe.map(|cpe| {
            let found = feeds.vulnerabilities(cpe, self.version);
            let undisputed = found.map(|all| all.into_iter().filter(|cve| !cve.disputed));
            (
                Feed::Nvd,
                undisputed.map(|all| {
                    all.map(|cve| self.violation(Feed::Nvd, cve.into()))
                        .collect()
                }),
            )
        });
        osv.into_iter().chain(nvd).collect()
    }

    /// Returns whether the finding's feed places this version outside the affected range.
    fn is_unaffected_by(&self, feeds: &Feeds, finding: &Finding) -> bool {
        let record = previous::evidence_text(finding, "record");
        match previous::evidence_text(finding, "feed").parse() {
            Ok(Feed::Osv) => self
                .npm
                .is_some_and(|package| feeds.rules_out_advisory(package, self.version, record)),
            Ok(Feed::Nvd) => self
                .cpe
                .is_some_and(|cpe| feeds.rules_out_cve(cpe, self.version, record)),
            _ => false,
        }
    }

    fn violation(&self, feed: Feed, known: feeds::FeedAdvisory) -> Violation {
        // Using the CVE id keeps the finding the same, whichever feed reports it.
        let id = known.cves.iter().min().unwrap_or(&known.id);
        let violation = Violation::from_evidence("product", self.name)
            .and("version", self.version)
            .and("seen_in", self.seen_in.map_or("banner", SeenIn::as_str))
            .and("feed", feed)
            .and("record", &known.id)
            .and("summary", &known.summary)
            .and("fixed_in", &known.fixed_in)
            .instance(format!("{} {id}", self.name.to_lowercase()))
            .with_title(format!("{} version is affected by {id}", self.name))
            .with_severity(known.severity);
        let advisory = Advisory {
            cves: known.cves,
            cwes: known.cwes,
            cvss: known.cvss,
            kev: known.exploitation.known_exploited,
            epss: known.exploitation.epss,
            unproven: self.seen_in != Some(SeenIn::Script),
        };
        Violation {
            advisory: Some(advisory),
            ..violation
        }
    }
}

const MAX_LISTED: usize = 50;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::software::CHECKS;
    use crate::checks::test_site::finding_of;
    use crate::model::Severity;

    fn violation(number: usize, severity: Severity, kev: bool) -> Violation {
        let advisory = Some(Advisory {
            kev: Some(kev),
            ..Advisory::default()
        });
        Violation {
            advisory,
            ..Violation::default()
                .instance(number)
                .with_severity(severity)
        }
    }

    #[test]
    fn the_cap_keeps_the_exploited_and_what_was_reported_before() {
        let mut all: Vec<Violation> = (0..60)
            .map(|number| violation(number, Severity::High, false))
            .collect();
        all.extend([
            violation(60, Severity::Low, true),
            violation(61, Severity::Low, false),
            all[0].clone(),
        ]);
        let listed = keep_worst(
            all,
            &[&finding_of(&CHECKS[0], violation(61, Severity::Low, false))],
        );
        assert_eq!(
            (
                listed.len(),
                listed[0].instance.as_str(),
                listed[50].instance.as_str()
            ),
            (51, "60", "61")
        );
        assert_eq!(listed[0].evidence["lesser_matches_not_listed"], 11);
    }
}
