//! Reports Content Security Policies that allow `'unsafe-inline'` scripts.

use super::csp::ContentSecurityPolicy;
use crate::checks::audit::SiteAudit;
use crate::checks::pages::{evidence_url, landing_page};
use crate::checks::{Check, CheckFn, SiteSubject, Verdict, Violation};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "csp_unsafe_inline",
    title: "The Content Security Policy allows inline scripts",
    severity: Severity::Medium,
    cwe: 693,
    tests: "Every enforced policy of the front page that governs scripts allows `'unsafe-inline'`, \
        with no nonce, hash or `'strict-dynamic'` to override it. Inline styles are not \
        reported.",
    impact: "The policy does not stop cross-site scripting: a script that an attacker injects into \
        the page will run.",
    traffic: "None.",
    remedy: "Give inline scripts a nonce or a hash, or move them into files, and remove \
        `'unsafe-inline'`.",
    reference: "https://cheatsheetseries.owasp.org/cheatsheets/Content_Security_Policy_Cheat_Sheet.html",
    intrusive: false,
    run: CheckFn::Site(|subject| Box::pin(run(subject))),
};

async fn run(subject: &SiteSubject<'_>) -> Verdict {
    let mut audit = SiteAudit::for_front_page(subject);
    if let Some(page) = landing_page(subject).map(|visit| &visit.response)
        && page.is_success()
        && page.media_type().contains("html")
    {
        let allowed: Vec<bool> = ContentSecurityPolicy::all(page)
            .iter()
            .filter_map(allows_inline)
            .collect();
        if !allowed.is_empty() && !allowed.contains(&false) {
            audit.report(Violation::from_evidence("url", evidence_url(&page.url)));
        }
    }
    // A page that now requires a password may be unchanged, so its finding stays open.
    let is_hidden = landing_page(subject).is_some_and(|visit| visit.response.status == 401);
    audit
        .verdict()
        .await
        .leaving_open(subject.earlier.iter().filter(|_| is_hidden))
}

/// Returns whether the policy allows inline scripts, or `None` if it does not govern scripts.
fn allows_inline(policy: &ContentSecurityPolicy) -> Option<bool> {
    let sources = ["script-src-elem", "script-src", "default-src"]
        .iter()
        .find_map(|name| policy.sources(name))?;
    let cancelled = sources
        .iter()
        .any(|source| CANCELLING.iter().any(|start| source.starts_with(start)));
    Some(sources.contains(&"'unsafe-inline'") && !cancelled)
}

/// The sources that make a browser ignore `'unsafe-inline'`.
const CANCELLING: [&str; 5] = [
    "'nonce-",
    "'sha256-",
    "'sha384-",
    "'sha512-",
    "'strict-dynamic'",
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_site::*;

    async fn under(policy: &'static str) -> Verdict {
        over_http(&CHECK, move |_| {
            StubResponse::html("Shop").header("content-security-policy", policy)
        })
        .await
    }

    #[tokio::test]
    async fn a_header_or_a_meta_element_that_allows_inline_scripts_fails() {
        only_violation(under("default-src 'self' 'UNSAFE-INLINE', frame-ancestors 'none'").await);
        let meta =
            r#"<meta content="script-src 'unsafe-inline'" http-equiv="Content-Security-Policy">"#;
        only_violation(over_http(&CHECK, move |_| StubResponse::html(meta)).await);
    }

    #[tokio::test]
    async fn what_a_browser_ignores_passes() {
        for policy in [
            "script-src 'unsafe-inline' 'nonce-abc'",
            "script-src 'unsafe-inline' 'sha256-abc='",
            "script-src 'unsafe-inline' 'strict-dynamic'",
            "default-src 'unsafe-inline'; script-src 'self'",
            "default-src 'self'; style-src 'unsafe-inline'",
            "script-src 'unsafe-inline', script-src 'self'",
        ] {
            assert_eq!(under(policy).await, Verdict::Pass, "{policy}");
        }
    }
}
