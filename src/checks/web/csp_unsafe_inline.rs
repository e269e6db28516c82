use super::policy::Policy;
use crate::checks::pages::{landing, shown};
use crate::checks::review::Review;
use crate::checks::{Check, Failure, Run, SiteSubject, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "csp_unsafe_inline",
    title: "The Content Security Policy allows inline scripts",
    severity: Severity::Medium,
    cwe: 693,
    tests: "Every enforced policy of the front page that governs scripts allows `'unsafe-inline'`, with no nonce, hash or `'strict-dynamic'` to cancel it. Inline styles do not count.",
    traffic: "None.",
    remedy: "Give inline scripts a nonce or a hash, or move them into files, and remove `'unsafe-inline'`.",
    intrusive: false,
    run: Run::Site(|subject| Box::pin(run(subject))),
};

async fn run(subject: &SiteSubject<'_>) -> Verdict {
    let mut review = Review::of_front(subject);
    if let Some(page) = landing(subject).map(|visit| &visit.response)
        && page.is_success()
        && page.media_type().contains("html")
    {
        let allowed: Vec<bool> = Policy::all(page).iter().filter_map(allows_inline).collect();
        if !allowed.is_empty() && !allowed.contains(&false) {
            review.fail(Failure::shown_by("url", shown(&page.url)));
        }
    }
    // Behind a password the page is as it was.
    let is_hidden = landing(subject).is_some_and(|visit| visit.response.status == 401);
    review.verdict().await.leaving_open(subject.earlier.iter().filter(|_| is_hidden))
}

/// `None` if the policy says nothing of scripts.
fn allows_inline(policy: &Policy) -> Option<bool> {
    let sources = ["script-src-elem", "script-src", "default-src"].iter().find_map(|name| policy.sources(name))?;
    let cancelled = sources.iter().any(|source| CANCELLING.iter().any(|start| source.starts_with(start)));
    Some(sources.contains(&"'unsafe-inline'") && !cancelled)
}

const CANCELLING: [&str; 5] = ["'nonce-", "'sha256-", "'sha384-", "'sha512-", "'strict-dynamic'"];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::testing_site::*;

    async fn under(policy: &'static str) -> Verdict {
        over_http(&CHECK, move |_| Reply::html("Shop").header("content-security-policy", policy)).await
    }

    #[tokio::test]
    async fn a_header_or_a_meta_element_that_allows_inline_scripts_fails() {
        only_failure(under("default-src 'self' 'UNSAFE-INLINE', frame-ancestors 'none'").await);
        let meta = r#"<meta content="script-src 'unsafe-inline'" http-equiv="Content-Security-Policy">"#;
        only_failure(over_http(&CHECK, move |_| Reply::html(meta)).await);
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
