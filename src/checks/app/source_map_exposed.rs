use crate::checks::{Check, Failure, Run, SiteSubject, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "source_map_exposed",
    title: "Source maps give away the site's code",
    severity: Severity::Low,
    cwe: 540,
    tests: "A source map is served that lists files of the site's own, and not only those of published packages.",
    traffic: "None.",
    remedy: "Leave source maps out of the deployed files, or serve them only to your error tracker.",
    intrusive: false,
    run: Run::Site(|subject| Box::pin(async { run(subject) })),
};

/// One finding a site, since the maps' names change with every build.
fn run(subject: &SiteSubject<'_>) -> Verdict {
    let maps = &subject.survey.source_maps;
    let failure = maps.items.iter().max_by_key(|map| map.own_files).map(|largest| {
        Failure::shown_by("path", &largest.path)
            .and("files", largest.own_files)
            .and("first_files", &largest.first_files)
    });
    super::verdict_by_place(subject, failure, maps.extent)
}

#[cfg(test)]
mod tests {
    use super::super::testing::{judged, whole};
    use super::*;
    use crate::inspect::survey::{ExposedMap, Survey};

    #[tokio::test]
    async fn many_maps_are_one_finding_and_none_is_a_pass() {
        let map = |own_files| ExposedMap { path: format!("/{own_files}.js.map"), own_files, first_files: Vec::new() };
        let found = judged(&CHECK, Survey { source_maps: whole(vec![map(9), map(2)]), ..Survey::default() }).await;
        assert_eq!(found.failures().iter().map(|failure| &failure.evidence["path"]).collect::<Vec<_>>(), ["/9.js.map"]);
        assert_eq!(judged(&CHECK, Survey { source_maps: whole(Vec::new()), ..Survey::default() }).await, Verdict::Pass);
    }
}
