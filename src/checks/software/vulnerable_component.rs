use super::matching::{Software, judge};
use crate::checks::pages::landing;
use crate::checks::web::bare::UNDECIDED;
use crate::checks::{Check, Run, SiteSubject, Verdict, earlier};
use crate::feeds::cpe_of;
use crate::inspect::survey::Extent;
use crate::inspect::technologies::SeenIn;
use crate::model::{Finding, Severity};

pub(super) const CHECK: Check = Check {
    id: "vulnerable_component",
    title: "A site uses a component with a known vulnerability",
    severity: Severity::Medium,
    cwe: 1395,
    tests: "The NVD or OSV lists the version of one of the site's technologies or libraries as affected. One finding \
        a CVE or advisory, with its severity. It is unproven unless the version was read from served code. The web \
        server that the port itself announces is left to `vulnerable_service`.",
    traffic: "None.",
    remedy: "Upgrade to the version that the evidence gives, or a later one, and stop serving the old copy. Hiding \
        the version fixes nothing.",
    intrusive: false,
    run: Run::Site(|subject| Box::pin(async { run(subject) })),
};

fn run(subject: &SiteSubject<'_>) -> Verdict {
    if landing(subject).is_none() {
        return UNDECIDED;
    }
    let survey = subject.survey;
    let port_cpe = survey.server.product.as_deref().and_then(cpe_of);
    let seen = survey.versions.iter().filter_map(|found| {
        let (cpe, npm, seen_in) = (found.cpe.as_deref(), found.npm.as_deref(), Some(found.seen_in));
        let software = Software { name: &found.name, version: found.version.as_deref()?, cpe, npm, seen_in };
        // A fingerprint reads the numbers alone, where the header may go on: `9.4.51.v20230217`.
        let rest = survey.server.version.as_deref().and_then(|version| version.strip_prefix(software.version));
        let is_the_ports = cpe.is_some()
            && cpe == port_cpe.as_deref()
            && rest.is_some_and(|rest| !rest.starts_with(|next: char| next.is_ascii_digit()));
        (!is_the_ports || subject.earlier.iter().any(|finding| software.is_subject_of(finding))).then_some(software)
    });
    let earlier: Vec<&Finding> = subject.earlier.iter().collect();
    // The old copy of a library may be among the scripts that were not read.
    let is_unread = |finding: &&Finding| {
        earlier::text(finding, "seen_in") == SeenIn::Script.as_str() && survey.secrets.extent != Extent::Whole
    };
    judge(subject.feeds, &seen.collect::<Vec<_>>(), &earlier).leaving_open(earlier.into_iter().filter(is_unread))
}
