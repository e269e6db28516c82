//! Reports known vulnerabilities in the product and version that a port announces.

use super::matching::{Software, match_versions};
use crate::checks::{Check, CheckFn, ServiceSubject, Verdict, previous};
use crate::feeds::cpe_of;
use crate::model::{Finding, Severity};

pub(super) const CHECK: Check = Check {
    id: "vulnerable_service",
    title: "A service announces a version with a known vulnerability",
    severity: Severity::Medium,
    cwe: 1395,
    tests: "The NVD lists the product and version in the port's banner or `Server` header as \
        affected. Each CVE is one finding, with its own severity. Findings are marked unproven, \
        because vendors backport patches without changing the version. Disputed CVEs are \
        ignored.",
    impact: "The flaw is public, and attackers scan the internet for affected versions. The CVE \
        says what it allows.",
    traffic: "None.",
    remedy: "Upgrade to the fixed version in the evidence, or a later one. If your vendor has \
        patched this version, mark the finding as a false positive. Hiding the version fixes \
        nothing.",
    reference: "https://cwe.mitre.org/data/definitions/1395.html",
    intrusive: false,
    run: CheckFn::Service(|subject| Box::pin(async { run(subject) })),
};

fn run(subject: &ServiceSubject<'_>) -> Verdict {
    let identity = subject.identity;
    let name = identity.product.as_deref().unwrap_or_default().trim();
    let cpe = cpe_of(name);
    let version = identity.version.as_deref().filter(|_| cpe.is_some());
    let software = version.map(|version| Software {
        name,
        version,
        cpe: cpe.as_deref(),
        npm: None,
        seen_in: None,
    });
    // A finding no longer applies if another product has taken the port. That does not hold for
    // HTTP, where the new server may only be a proxy in front of the old one.
    let is_replaced = |finding: &Finding| {
        cpe.is_some()
            && identity.protocol.as_deref() != Some("http")
            && !previous::evidence_text(finding, "product").eq_ignore_ascii_case(name)
    };
    let earlier: Vec<&Finding> = subject
        .earlier
        .iter()
        .filter(|finding| !is_replaced(finding))
        .collect();
    match_versions(subject.feeds, software.as_slice(), &earlier)
}
