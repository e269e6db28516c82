//! Reports source maps that disclose a site's own source code.

use crate::checks::{Check, CheckFn, SiteSubject, Verdict, Violation};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "source_map_exposed",
    title: "Source maps expose the site's source code",
    severity: Severity::Low,
    cwe: 540,
    tests: "The site serves a source map that lists its own files, not only those of published \
        packages.",
    impact: "An attacker can read the original code with its comments, which makes hidden \
        endpoints and flaws easier to find.",
    traffic: "None.",
    remedy: "Leave source maps out of the deployed files, or serve them only to your error \
        tracker.",
    reference: "https://cwe.mitre.org/data/definitions/540.html",
    intrusive: false,
    run: CheckFn::Site(|subject| Box::pin(async { run(subject) })),
};

/// Reports one finding for the whole site, because the maps' names change with every build.
fn run(subject: &SiteSubject<'_>) -> Verdict {
    let maps = &subject.survey.source_maps;
    let violation = maps
        .items
        .iter()
        .max_by_key(|map| map.own_files)
        .map(|largest| {
            Violation::from_evidence("path", &largest.path)
                .and("files", largest.own_files)
                .and("first_files", &largest.first_files)
        });
    super::verdict_by_location(subject, violation, maps.extent)
}

#[cfg(test)]
mod tests {
    use super::super::testing::{run_check, whole};
    use super::*;
    use crate::inspect::crawl_summary::{CrawlSummary, ExposedSourceMap};

    #[tokio::test]
    async fn many_maps_are_one_finding_and_none_is_a_pass() {
        let map = |own_files| ExposedSourceMap {
            path: format!("/{own_files}.js.map"),
            own_files,
            first_files: Vec::new(),
        };
        let found = run_check(
            &CHECK,
            CrawlSummary {
                source_maps: whole(vec![map(9), map(2)]),
                ..CrawlSummary::default()
            },
        )
        .await;
        assert_eq!(
            found
                .violations()
                .iter()
                .map(|violation| &violation.evidence["path"])
                .collect::<Vec<_>>(),
            ["/9.js.map"]
        );
        assert_eq!(
            run_check(
                &CHECK,
                CrawlSummary {
                    source_maps: whole(Vec::new()),
                    ..CrawlSummary::default()
                }
            )
            .await,
            Verdict::Pass
        );
    }
}
