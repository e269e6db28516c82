use std::sync::LazyLock;

use regex::Regex;

use crate::checks::pages::{head, landing, shown};
use crate::checks::review::Review;
use crate::checks::{Check, Failure, Run, SiteSubject, Verdict, Visit};
use crate::model::Severity;
use crate::model::text::{clean, pattern};

pub(super) const CHECK: Check = Check {
    id: "defaced_page",
    title: "The front page looks defaced",
    severity: Severity::Critical,
    cwe: 506,
    tests: "The title or main heading of a front page with few links begins with an intruder's signature, such as \"Hacked by\".",
    traffic: "None.",
    remedy: "Treat the server as breached: keep its logs, rebuild it from a clean source, and change its credentials.",
    intrusive: false,
    run: Run::Site(|subject| Box::pin(run(subject))),
};

async fn run(subject: &SiteSubject<'_>) -> Verdict {
    let mut review = Review::of_front(subject);
    if let Some(front) = landing(subject).filter(|front| front.page.links.len() <= MAX_LINKS)
        && let Some(signature) = signature(front)
    {
        review.fail(Failure::shown_by("url", shown(&front.response.url)).and("signature", signature));
    }
    review.verdict().await
}

fn signature(front: &Visit) -> Option<String> {
    static HEADING: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)<h1[^>]*>(?:\s*<[^>]+>)*([^<]+)"));
    static SIGNED: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i)^\W*((this |your )?(web ?)?site (has been |was |is )?)?(h[a4]ck[e3]d|defaced|pwn[e3]d|0wn[e3]d) by\b",
        )
    });
    let markup = head(&front.response);
    let heading = HEADING
        .captures(&markup)
        .and_then(|found| found.get(1))
        .map(|text| clean(&crate::model::secrets::mask(text.as_str()), 80));
    front.page.title.clone().into_iter().chain(heading).find(|text| SIGNED.is_match(text))
}

/// A page with more is a site's own, such as a news page.
const MAX_LINKS: usize = 10;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::testing_site::*;

    #[tokio::test]
    async fn a_signature_fails_and_a_headline_does_not() {
        let signed = over_http(&CHECK, |_| Reply::html("<h1><b>.:: HaCk3d By Someone ::.</b></h1>")).await;
        assert_eq!(only_failure(signed).evidence["signature"], ".:: HaCk3d By Someone ::.");
        let news = |_: &Asked| Reply::html("<title>Bank hacked by its own staff</title><h1>Owned by farmers</h1>");
        assert_eq!(over_http(&CHECK, news).await, Verdict::Pass);
    }
}
