//! Reports known vulnerabilities in the frameworks and libraries that a site uses.

use super::matching::{Software, match_versions};
use crate::checks::pages::landing_page;
use crate::checks::web::direct_ip::UNDECIDED;
use crate::checks::{Check, CheckFn, SiteSubject, Verdict, previous};
use crate::feeds::cpe_of;
use crate::inspect::crawl_summary::Completeness;
use crate::inspect::technologies::SeenIn;
use crate::model::{Finding, Severity};

pub(super) const CHECK: Check = Check {
    id: "vulnerable_component",
    title: "A site uses a component with a known vulnerability",
    severity: Severity::Medium,
    cwe: 1395,
    tests: "The NVD or OSV lists the version of one of the site's technologies or libraries as \
        affected. Each CVE or advisory is one finding, with its own severity. A finding is marked \
        unproven unless the version was read from served code. The web server that the port itself \
        announces is left to `vulnerable_service`.",
    impact: "The flaw is public, so an attacker can look it up from the version, and an exploit \
        may already exist. The advisory says what it allows.",
    traffic: "None.",
    remedy: "Upgrade to the fixed version in the evidence, or a later one, and stop serving the \
        old copy. Hiding the version fixes nothing.",
    reference: "https://cheatsheetseries.owasp.org/cheatsheets/Vulnerable_Dependency_Management_Cheat_Sheet.html",
    intrusive: false,
    run: CheckFn::Site(|subject| Box::pin(async { run(subject) })),
};

fn run(subject: &SiteSubject<'_>) -> Verdict {
    if landing_page(subject).is_none() {
        return UNDECIDED;
    }
    let survey = subject.survey;
    let port_cpe = survey.server.product.as_deref().and_then(cpe_of);
    let seen = survey.versions.iter().filter_map(|found| {
        let (cpe, npm, seen_in) = (
            found.cpe.as_deref(),
            found.npm.as_deref(),
            Some(found.seen_in),
        );
        let software = Software {
            name: &found.name,
            version: found.version.as_deref()?,
            cpe,
            npm,
            seen_in,
        };
        // A fingerprint captures only the numbers, while the header may go on, as in
        // `9.4.51.v20230217`.
        let rest = survey
            .server
            .version
            .as_deref()
            .and_then(|version| version.strip_prefix(software.version));
        let is_port_server = cpe.is_some()
            && cpe == port_cpe.as_deref()
            && rest.is_some_and(|rest| !rest.starts_with(|next: char| next.is_ascii_digit()));
        // The port's own server is left to `vulnerable_service`, unless this check reported it
        // before.
        (!is_port_server
            || subject
                .earlier
                .iter()
                .any(|finding| software.is_subject_of(finding)))
        .then_some(software)
    });
    let earlier: Vec<&Finding> = subject.earlier.iter().collect();
    // The old copy of a library may be among the scripts that were not read.
    let is_unread = |finding: &&Finding| {
        previous::evidence_text(finding, "seen_in") == SeenIn::Script.as_str()
            && survey.secrets.extent != Completeness::Whole
    };
    match_versions(subject.feeds, &seen.collect::<Vec<_>>(), &earlier)
        .leaving_open(earlier.into_iter().filter(is_unread))
}
