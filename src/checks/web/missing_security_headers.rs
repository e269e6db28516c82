use super::policy::Policy;
use crate::checks::pages::{landing, shown};
use crate::checks::review::Review;
use crate::checks::{Check, Failure, Run, SiteSubject, Verdict};
use crate::inspect::html::Page;
use crate::model::{Finding, Severity};
use crate::net::http::Response;

pub(super) const CHECK: Check = Check {
    id: "missing_security_headers",
    title: "Hardening headers are missing",
    severity: Severity::Low,
    cwe: 693,
    tests: "The front page answers 2xx and breaks one or more of the header rules. They make one finding, with the highest severity among them.",
    traffic: "None.",
    remedy: "Send the headers that the evidence lists, best from the proxy or server in front of the application.",
    intrusive: false,
    run: Run::Site(|subject| Box::pin(run(subject))),
};

/// One header that a site should send.
pub struct HeaderRule {
    /// Switches this rule off in `checks_off`.
    pub id: &'static str,
    pub wants: &'static str,
    pub severity: Severity,
    binds: Binds,
    is_met: fn(&Response) -> bool,
}

/// The answers on which a header has an effect.
enum Binds {
    All,
    /// Those of a name, over HTTPS.
    SecureNames,
    Pages,
    SecurePages,
}

async fn run(subject: &SiteSubject<'_>) -> Verdict {
    let mut review = Review::of_front(subject);
    let front = landing(subject).map(|visit| &visit.response);
    // Behind a password the page is as it was.
    let mut is_unjudged = front.is_some_and(|page| page.status == 401);
    if let Some(page) = front.filter(|page| page.is_success()) {
        let off = &subject.gate.policy().settings.checks_off;
        let is_broken = |rule: &&HeaderRule| rule.binds.covers(page) && !(rule.is_met)(page);
        let (broken, switched_off): (Vec<_>, Vec<_>) =
            RULES.iter().filter(is_broken).partition(|rule| off.iter().all(|id| id != rule.id));
        let was_reported = |id: &&str| subject.earlier.iter().any(|finding| lists(finding, id));
        let carried: Vec<&str> = switched_off.iter().map(|rule| rule.id).filter(was_reported).collect();
        is_unjudged = !carried.is_empty();
        if let Some(severity) = broken.iter().map(|rule| rule.severity).max() {
            let missing: serde_json::Map<_, _> =
                broken.iter().map(|rule| (rule.id.into(), rule.wants.into())).collect();
            let failure = Failure::shown_by("url", shown(&page.url)).and("missing", missing).rated(severity);
            review.fail(if carried.is_empty() { failure } else { failure.and("switched_off", carried) });
        }
    }
    review.verdict().await.leaving_open(subject.earlier.iter().filter(|_| is_unjudged))
}

/// Whether a finding holds that this rule is broken.
fn lists(finding: &Finding, id: &str) -> bool {
    let carried = finding.evidence.get("switched_off").and_then(serde_json::Value::as_array);
    finding.evidence.get("missing").is_some_and(|missing| missing.get(id).is_some())
        || carried.is_some_and(|carried| carried.iter().any(|rule| rule == id))
}

impl Binds {
    fn covers(&self, page: &Response) -> bool {
        let (secure, html) = (page.url.scheme() == "https", page.media_type().contains("html"));
        match self {
            Self::All => true,
            Self::SecureNames => secure && page.url.domain().is_some(),
            Self::Pages => html,
            Self::SecurePages => secure && html,
        }
    }
}

/// Whether a header holds one of these words. The empty word stands for any value.
fn has(page: &Response, name: &str, words: &[&str]) -> bool {
    page.headers_named(name).any(|value| words.iter().any(|word| value.to_lowercase().contains(word)))
}

fn has_hsts(page: &Response) -> bool {
    let value = page.header("strict-transport-security").unwrap_or_default().to_lowercase().replace(['"', ' '], "");
    let mut ages = value.split([';', ',']).filter_map(|part| part.strip_prefix("max-age=")?.parse::<u64>().ok());
    ages.next().is_some_and(|seconds| seconds > 0)
}

fn limits_framing(page: &Response) -> bool {
    has(page, "x-frame-options", &["deny", "sameorigin"])
        || Policy::in_headers(page)
            .iter()
            .filter_map(|policy| policy.sources("frame-ancestors"))
            .any(|sources| !sources.contains(&"*"))
}

fn has_referrer_policy(page: &Response) -> bool {
    has(page, "referrer-policy", &[""]) || Page::read(page).meta.iter().any(|(name, _)| name == "referrer")
}

pub const RULES: &[HeaderRule] = &[
    HeaderRule {
        id: "missing_hsts",
        wants: "Strict-Transport-Security with a max-age above zero",
        severity: Severity::Low,
        binds: Binds::SecureNames,
        is_met: has_hsts,
    },
    HeaderRule {
        id: "missing_csp",
        wants: "An enforced Content-Security-Policy",
        severity: Severity::Low,
        binds: Binds::Pages,
        is_met: |page| !Policy::all(page).is_empty(),
    },
    HeaderRule {
        id: "missing_frame_protection",
        wants: "X-Frame-Options, or frame-ancestors in the policy",
        severity: Severity::Low,
        binds: Binds::Pages,
        is_met: limits_framing,
    },
    HeaderRule {
        id: "missing_nosniff",
        wants: "X-Content-Type-Options: nosniff",
        severity: Severity::Low,
        binds: Binds::All,
        is_met: |page| has(page, "x-content-type-options", &["nosniff"]),
    },
    HeaderRule {
        id: "missing_referrer_policy",
        wants: "Referrer-Policy",
        severity: Severity::Low,
        binds: Binds::Pages,
        is_met: has_referrer_policy,
    },
    HeaderRule {
        id: "missing_permissions_policy",
        wants: "Permissions-Policy",
        severity: Severity::Low,
        binds: Binds::SecurePages,
        is_met: |page| has(page, "permissions-policy", &[""]),
    },
    HeaderRule {
        id: "missing_coop",
        wants: "Cross-Origin-Opener-Policy",
        severity: Severity::Info,
        binds: Binds::SecurePages,
        is_met: |page| has(page, "cross-origin-opener-policy", &[""]),
    },
    HeaderRule {
        id: "missing_corp",
        wants: "Cross-Origin-Resource-Policy",
        severity: Severity::Info,
        binds: Binds::SecurePages,
        is_met: |page| has(page, "cross-origin-resource-policy", &[""]),
    },
    HeaderRule {
        id: "missing_coep",
        wants: "Cross-Origin-Embedder-Policy",
        severity: Severity::Info,
        binds: Binds::SecurePages,
        is_met: |page| has(page, "cross-origin-embedder-policy", &[""]),
    },
    HeaderRule {
        id: "cache_control_missing",
        wants: "Cache-Control with no-store, no-cache or private",
        severity: Severity::Info,
        binds: Binds::Pages,
        is_met: |page| has(page, "cache-control", &["no-store", "no-cache", "private"]),
    },
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::testing_site::*;

    fn missing(verdict: Verdict) -> Vec<String> {
        only_failure(verdict).evidence["missing"].as_object().unwrap().keys().cloned().collect()
    }

    #[tokio::test]
    async fn all_that_is_missing_makes_one_finding() {
        let lapsed = |_: &Asked| Reply::html("Shop").header("strict-transport-security", "max-age=0");
        assert_eq!(missing(over_https(&CHECK, lapsed).await).len(), RULES.len());
    }

    #[tokio::test]
    async fn a_header_is_wanted_only_where_it_has_an_effect() {
        assert_eq!(
            missing(over_http(&CHECK, |_| Reply::new(200, "application/json", "{}")).await),
            ["missing_nosniff"]
        );
    }

    #[tokio::test]
    async fn each_rule_has_its_own_switch() {
        let site = TestSite::start(true, serving([])).await;
        let others = RULES.iter().map(|rule| rule.id.to_owned()).filter(|id| id != "missing_coop");
        site.bench.change(|policy| policy.settings.checks_off = others.collect());
        assert_eq!(only_failure(site.verdict(&CHECK).await).severity, Some(Severity::Info));
        site.bench.change(|policy| policy.settings.checks_off.push("missing_coop".to_owned()));
        assert_eq!(site.verdict(&CHECK).await, Verdict::Pass);
    }
}
