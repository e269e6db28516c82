//! Reports front pages that carry an attacker's signature.

use std::sync::LazyLock;

use regex::Regex;

use crate::checks::audit::SiteAudit;
use crate::checks::pages::{body_prefix, evidence_url, landing_page};
use crate::checks::{Check, CheckFn, SiteSubject, Verdict, Violation, Visit};
use crate::model::Severity;
use crate::model::text::{clean, pattern};

pub(super) const CHECK: Check = Check {
    id: "defaced_page",
    title: "The front page appears to be defaced",
    severity: Severity::Critical,
    cwe: 506,
    tests: "The front page has few links, and its title or main heading begins with an attacker's \
        signature, such as \"Hacked by\".",
    impact: "Someone can already change the site's content, and may also have its data or be \
        serving malware to visitors.",
    traffic: "None.",
    remedy: "Treat the server as breached: keep its logs, rebuild it from a clean source, and \
        change its credentials.",
    reference: "https://cwe.mitre.org/data/definitions/506.html",
    intrusive: false,
    run: CheckFn::Site(|subject| Box::pin(run(subject))),
};

async fn run(subject: &SiteSubject<'_>) -> Verdict {
    let mut audit = SiteAudit::for_front_page(subject);
    if let Some(front) = landing_page(subject).filter(|front| front.page.links.len() <= MAX_LINKS)
        && let Some(signature) = signature(front)
    {
        audit.report(
            Violation::from_evidence("url", evidence_url(&front.response.url))
                .and("signature", signature),
        );
    }
    audit.verdict().await
}

/// Returns the page's title or first heading if it reads like an attacker's signature.
fn signature(front: &Visit) -> Option<String> {
    static HEADING: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)<h1[^>]*>(?:\s*<[^>]+>)*([^<]+)"));
    static SIGNED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i)^\W*((this |your )?(web ?)?site (has been |was |is )?)?(h[a4]ck[e3]d|defaced|pwn[e3]d|0wn[e3]d) by\b",
        )
    });
    let markup = body_prefix(&front.response);
    let heading = HEADING
        .captures(&markup)
        .and_then(|found| found.get(1))
        .map(|text| clean(&crate::model::secrets::mask(text.as_str()), 80));
    front
        .page
        .title
        .clone()
        .into_iter()
        .chain(heading)
        .find(|text| SIGNED.is_match(text))
}

/// A page with more links is assumed to be the site's real content, such as a news page.
const MAX_LINKS: usize = 10;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_site::*;

    #[tokio::test]
    async fn a_signature_fails_and_a_headline_does_not() {
        let signed = over_http(&CHECK, |_| {
            StubResponse::html("<h1><b>.:: HaCk3d By Someone ::.</b></h1>")
        })
        .await;
        assert_eq!(
            only_violation(signed).evidence["signature"],
            ".:: HaCk3d By Someone ::."
        );
        let news = |_: &RecordedRequest| {
            StubResponse::html(
                "<title>Bank hacked by its own staff</title><h1>Owned by farmers</h1>",
            )
        };
        assert_eq!(over_http(&CHECK, news).await, Verdict::Pass);
    }
}
