use super::matching::{Software, judge};
use crate::checks::{Check, Run, ServiceSubject, Verdict, earlier};
use crate::feeds::cpe_of;
use crate::model::{Finding, Severity};

pub(super) const CHECK: Check = Check {
    id: "vulnerable_service",
    title: "A service announces a version with a known vulnerability",
    severity: Severity::Medium,
    cwe: 1395,
    tests: "The NVD lists the product and version of the port's banner or `Server` header as affected. One finding a \
        CVE, with that CVE's severity, and unproven, since vendors patch without changing the number. Disputed CVEs \
        do not count.",
    traffic: "None.",
    remedy: "Upgrade to the version that the evidence gives, or a later one. If your vendor has patched this version, \
        mark the finding as a false positive. Hiding the version fixes nothing.",
    intrusive: false,
    run: Run::Service(|subject| Box::pin(async { run(subject) })),
};

fn run(subject: &ServiceSubject<'_>) -> Verdict {
    let identity = subject.identity;
    let name = identity.product.as_deref().unwrap_or_default().trim();
    let cpe = cpe_of(name);
    let version = identity.version.as_deref().filter(|_| cpe.is_some());
    let software = version.map(|version| Software { name, version, cpe: cpe.as_deref(), npm: None, seen_in: None });
    // Another program has taken the port. A web server may only have been put in front of the one before.
    let is_replaced = |finding: &Finding| {
        cpe.is_some()
            && identity.protocol.as_deref() != Some("http")
            && !earlier::text(finding, "product").eq_ignore_ascii_case(name)
    };
    let earlier: Vec<&Finding> = subject.earlier.iter().filter(|finding| !is_replaced(finding)).collect();
    judge(subject.feeds, software.as_slice(), &earlier)
}
