use crate::checks::pages::visits;
use crate::checks::review::{Review, on_page};
use crate::checks::{Check, Run, SiteSubject, Verdict};
use crate::model::{Scheme, Severity};
use crate::net::http::Response;

pub(super) const CHECK: Check = Check {
    id: "basic_auth_no_tls",
    title: "A password is asked for by Basic authentication without TLS",
    severity: Severity::High,
    cwe: 319,
    tests: "A page served over plain HTTP answers 401 with a `Basic` challenge.",
    traffic: "None.",
    remedy: "Redirect to HTTPS before asking for credentials, and change the passwords that were used here.",
    intrusive: false,
    run: Run::Site(|subject| Box::pin(run(subject))),
};

async fn run(subject: &SiteSubject<'_>) -> Verdict {
    if subject.client.site().scheme == Scheme::Https {
        return Verdict::DoesNotApply;
    }
    let mut review = Review::of_crawl(subject);
    if let Some(visit) = visits(subject).into_iter().find(|visit| asks_for_basic(&visit.response)) {
        review.fail(on_page(&visit.response.url));
    }
    review.verdict().await
}

fn asks_for_basic(response: &Response) -> bool {
    let is_basic =
        |challenge: &str| challenge.split_whitespace().next().is_some_and(|word| word.eq_ignore_ascii_case("basic"));
    response.status == 401 && response.headers_named("www-authenticate").any(|line| line.split(',').any(is_basic))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::testing_site::*;

    fn asking(challenge: &'static str) -> impl Fn(&Asked) -> Reply {
        move |_| Reply::new(401, "text/html", "").header("www-authenticate", challenge)
    }

    #[tokio::test]
    async fn only_basic_over_plain_http_fails() {
        assert_eq!(over_http(&CHECK, asking("Negotiate, basic realm=\"Staff\"")).await.failures().len(), 1);
        assert_eq!(over_http(&CHECK, asking("Bearer realm=\"basic\"")).await, Verdict::Pass);
        assert_eq!(over_https(&CHECK, asking("Basic realm=\"Staff\"")).await, Verdict::DoesNotApply);
    }
}
