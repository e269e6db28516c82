//! Reports HTTP Basic authentication on sites without TLS.

use crate::checks::audit::{SiteAudit, violation_on_page};
use crate::checks::pages::unblocked_visits;
use crate::checks::{Check, CheckFn, SiteSubject, Verdict};
use crate::model::{Scheme, Severity};
use crate::net::http::Response;

pub(super) const CHECK: Check = Check {
    id: "basic_auth_no_tls",
    title: "HTTP Basic authentication is used without TLS",
    severity: Severity::High,
    cwe: 319,
    tests: "A page served over plain HTTP responds with 401 and a `Basic` challenge.",
    impact: "The password is sent in cleartext with every request, so anyone on the network path \
        can read it.",
    traffic: "None.",
    remedy: "Redirect to HTTPS before asking for credentials, and change the passwords that were \
        used here.",
    reference: "https://www.rfc-editor.org/rfc/rfc7617#section-4",
    intrusive: false,
    run: CheckFn::Site(|subject| Box::pin(run(subject))),
};

async fn run(subject: &SiteSubject<'_>) -> Verdict {
    if subject.client.site().scheme == Scheme::Https {
        return Verdict::DoesNotApply;
    }
    let mut audit = SiteAudit::for_crawled_pages(subject);
    if let Some(visit) = unblocked_visits(subject)
        .into_iter()
        .find(|visit| asks_for_basic(&visit.response))
    {
        audit.report(violation_on_page(&visit.response.url));
    }
    audit.verdict().await
}

fn asks_for_basic(response: &Response) -> bool {
    let is_basic = |challenge: &str| {
        challenge
            .split_whitespace()
            .next()
            .is_some_and(|word| word.eq_ignore_ascii_case("basic"))
    };
    response.status == 401
        && response
            .headers_named("www-authenticate")
            .any(|line| line.split(',').any(is_basic))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_site::*;

    fn asking(challenge: &'static str) -> impl Fn(&RecordedRequest) -> StubResponse {
        move |_| StubResponse::new(401, "text/html", "").header("www-authenticate", challenge)
    }

    #[tokio::test]
    async fn only_basic_over_plain_http_fails() {
        assert_eq!(
            over_http(&CHECK, asking("Negotiate, basic realm=\"Staff\""))
                .await
                .violations()
                .len(),
            1
        );
        assert_eq!(
            over_http(&CHECK, asking("Bearer realm=\"basic\"")).await,
            Verdict::Pass
        );
        assert_eq!(
            over_https(&CHECK, asking("Basic realm=\"Staff\"")).await,
            Verdict::DoesNotApply
        );
    }
}
