//! Reports the HTTP security headers that a site's front page lacks, as one finding.

use super::csp::ContentSecurityPolicy;
use crate::checks::audit::SiteAudit;
use crate::checks::pages::{evidence_url, landing_page};
use crate::checks::{Check, CheckFn, SiteSubject, Verdict, Violation};
use crate::inspect::html::Page;
use crate::model::{Finding, Severity};
use crate::net::http::Response;

pub(super) const CHECK: Check = Check {
    id: "missing_security_headers",
    title: "HTTP security headers are missing",
    severity: Severity::Low,
    cwe: 693,
    tests: "The front page responds with a 2xx and breaks one or more of the header rules. All \
        broken rules make one finding, which has the highest severity among them.",
    impact: "Browsers leave some defences off, which makes cross-site scripting, clickjacking and \
        downgrades to HTTP easier to exploit.",
    traffic: "None.",
    remedy: "Send the headers that the evidence lists, preferably from the proxy or web server in \
        front of the application.",
    reference: "https://cheatsheetseries.owasp.org/cheatsheets/HTTP_Headers_Cheat_Sheet.html",
    intrusive: false,
    run: CheckFn::Site(|subject| Box::pin(run(subject))),
};

/// One security header that a site should send.
pub struct HeaderRule {
    /// The id that switches this rule off in the `checks_off` setting.
    pub id: &'static str,
    /// What the rule requires, as shown in the evidence and on the reference page.
    pub wants: &'static str,
    pub severity: Severity,
    applies_to: AppliesTo,
    is_met: fn(&Response) -> bool,
}

/// The responses on which a header has an effect.
enum AppliesTo {
    All,
    /// HTTPS responses for a host name, not for an IP address.
    SecureNames,
    /// HTML pages.
    Pages,
    /// HTML pages served over HTTPS.
    SecurePages,
}

async fn run(subject: &SiteSubject<'_>) -> Verdict {
    let mut audit = SiteAudit::for_front_page(subject);
    let front = landing_page(subject).map(|visit| &visit.response);
    // A page that now requires a password may be unchanged, so its finding stays open.
    let mut stays_open = front.is_some_and(|page| page.status == 401);
    if let Some(page) = front.filter(|page| page.is_success()) {
        let off = &subject.gate.policy().settings.checks_off;
        let is_broken = |rule: &&HeaderRule| rule.applies_to.covers(page) && !(rule.is_met)(page);
        let (broken, switched_off): (Vec<_>, Vec<_>) = RULES
            .iter()
            .filter(is_broken)
            .partition(|rule| off.iter().all(|id| id != rule.id));
        // Switching a rule off does not fix it, so a rule that was reported before is carried over
        // in the evidence.
        let was_reported = |id: &&str| {
            subject
                .earlier
                .iter()
                .any(|finding| records_rule(finding, id))
        };
        let carried: Vec<&str> = switched_off
            .iter()
            .map(|rule| rule.id)
            .filter(was_reported)
            .collect();
        stays_open = !carried.is_empty();
        if let Some(severity) = broken.iter().map(|rule| rule.severity).max() {
            let missing: serde_json::Map<_, _> = broken
                .iter()
                .map(|rule| (rule.id.into(), rule.wants.into()))
                .collect();
            let violation = Violation::from_evidence("url", evidence_url(&page.url))
                .and("missing", missing)
                .with_severity(severity);
            audit.report(if carried.is_empty() {
                violation
            } else {
                violation.and("switched_off", carried)
            });
        }
    }
    audit
        .verdict()
        .await
        .leaving_open(subject.earlier.iter().filter(|_| stays_open))
}

/// Returns whether a finding records the rule `id` as broken.
fn records_rule(finding: &Finding, id: &str) -> bool {
    let carried = finding
        .evidence
        .get("switched_off")
        .and_then(serde_json::Value::as_array);
    finding
        .evidence
        .get("missing")
        .is_some_and(|missing| missing.get(id).is_some())
        || carried.is_some_and(|carried| carried.iter().any(|rule| rule == id))
}

impl AppliesTo {
    fn covers(&self, page: &Response) -> bool {
        let (secure, html) = (
            page.url.scheme() == "https",
            page.media_type().contains("html"),
        );
        match self {
            Self::All => true,
            Self::SecureNames => secure && page.url.domain().is_some(),
            Self::Pages => html,
            Self::SecurePages => secure && html,
        }
    }
}

/// Returns whether the header contains one of these words. The empty word matches any value.
fn header_contains(page: &Response, name: &str, words: &[&str]) -> bool {
    page.headers_named(name)
        .any(|value| words.iter().any(|word| value.to_lowercase().contains(word)))
}

fn has_hsts(page: &Response) -> bool {
    let value = page
        .header("strict-transport-security")
        .unwrap_or_default()
        .to_lowercase()
        .replace(['"', ' '], "");
    let mut ages = value
        .split([';', ','])
        .filter_map(|part| part.strip_prefix("max-age=")?.parse::<u64>().ok());
    ages.next().is_some_and(|seconds| seconds > 0)
}

fn limits_framing(page: &Response) -> bool {
    header_contains(page, "x-frame-options", &["deny", "sameorigin"])
        || ContentSecurityPolicy::in_headers(page)
            .iter()
            .filter_map(|policy| policy.sources("frame-ancestors"))
            .any(|sources| !sources.contains(&"*"))
}

fn has_referrer_policy(page: &Response) -> bool {
    header_contains(page, "referrer-policy", &[""])
        || Page::read(page)
            .meta
            .iter()
            .any(|(name, _)| name == "referrer")
}

pub(crate) const RULES: &[HeaderRule] = &[
    HeaderRule {
        id: "missing_hsts",
        wants: "Strict-Transport-Security with a max-age above zero",
        severity: Severity::Low,
        applies_to: AppliesTo::SecureNames,
        is_met: has_hsts,
    },
    HeaderRule {
        id: "missing_csp",
        wants: "An enforced Content-Security-Policy",
        severity: Severity::Low,
        applies_to: AppliesTo::Pages,
        is_met: |page| !ContentSecurityPolicy::all(page).is_empty(),
    },
    HeaderRule {
        id: "missing_frame_protection",
        wants: "X-Frame-Options, or frame-ancestors in the policy",
        severity: Severity::Low,
        applies_to: AppliesTo::Pages,
        is_met: limits_framing,
    },
    HeaderRule {
        id: "missing_nosniff",
        wants: "X-Content-Type-Options: nosniff",
        severity: Severity::Low,
        applies_to: AppliesTo::All,
        is_met: |page| header_contains(page, "x-content-type-options", &["nosniff"]),
    },
    HeaderRule {
        id: "missing_referrer_policy",
        wants: "Referrer-Policy",
        severity: Severity::Low,
        applies_to: AppliesTo::Pages,
        is_met: has_referrer_policy,
    },
    HeaderRule {
        id: "missing_permissions_policy",
        wants: "Permissions-Policy",
        severity: Severity::Low,
        applies_to: AppliesTo::SecurePages,
        is_met: |page| header_contains(page, "permissions-policy", &[""]),
    },
    HeaderRule {
        id: "missing_coop",
        wants: "Cross-Origin-Opener-Policy",
        severity: Severity::Info,
        applies_to: AppliesTo::SecurePages,
        is_met: |page| header_contains(page, "cross-origin-opener-policy", &[""]),
    },
    HeaderRule {
        id: "missing_corp",
        wants: "Cross-Origin-Resource-Policy",
        severity: Severity::Info,
        applies_to: AppliesTo::SecurePages,
        is_met: |page| header_contains(page, "cross-origin-resource-policy", &[""]),
    },
    HeaderRule {
        id: "missing_coep",
        wants: "Cross-Origin-Embedder-Policy",
        severity: Severity::Info,
        applies_to: AppliesTo::SecurePages,
        is_met: |page| header_contains(page, "cross-origin-embedder-policy", &[""]),
    },
    HeaderRule {
        id: "cache_control_missing",
        wants: "Cache-Control with no-store, no-cache or private",
        severity: Severity::Info,
        applies_to: AppliesTo::Pages,
        is_met: |page| header_contains(page, "cache-control", &["no-store", "no-cache", "private"]),
    },
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_site::*;

    fn missing(verdict: Verdict) -> Vec<String> {
        only_violation(verdict).evidence["missing"]
            .as_object()
            .unwrap()
            .keys()
            .cloned()
            .collect()
    }

    #[tokio::test]
    async fn all_that_is_missing_makes_one_finding() {
        let lapsed = |_: &RecordedRequest| {
            StubResponse::html("Shop").header("strict-transport-security", "max-age=0")
        };
        assert_eq!(missing(over_https(&CHECK, lapsed).await).len(), RULES.len());
    }

    #[tokio::test]
    async fn a_header_is_wanted_only_where_it_has_an_effect() {
        assert_eq!(
            missing(over_http(&CHECK, |_| StubResponse::new(200, "application/json", "{}")).await),
            ["missing_nosniff"]
        );
    }

    #[tokio::test]
    async fn each_rule_has_its_own_switch() {
        let site = TestSite::start(true, serving([])).await;
        let others = RULES
            .iter()
            .map(|rule| rule.id.to_owned())
            .filter(|id| id != "missing_coop");
        site.bench
            .change(|policy| policy.settings.checks_off = others.collect());
        assert_eq!(
            only_violation(site.verdict(&CHECK).await).severity,
            Some(Severity::Info)
        );
        site.bench
            .change(|policy| policy.settings.checks_off.push("missing_coop".to_owned()));
        assert_eq!(site.verdict(&CHECK).await, Verdict::Pass);
    }
}
