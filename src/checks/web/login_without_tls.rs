//! Reports password forms that are served or submitted over plain HTTP.

use super::forms::{is_sent_in_clear, on_pages, takes_password};
use crate::checks::audit::{SiteAudit, violation_on_page};
use crate::checks::pages::{evidence_url, root_path};
use crate::checks::{Check, CheckFn, SiteSubject, Verdict, Violation};
use crate::inspect::html::Page;
use crate::model::{Scheme, Severity};
use crate::net::http::Response;

pub(super) const CHECK: Check = Check {
    id: "login_without_tls",
    title: "A login form is served or submitted without TLS",
    severity: Severity::High,
    cwe: 319,
    tests: "A form with a password field is on a page served over plain HTTP, or submits to an \
        `http://` URL. A page that redirects to HTTPS is not reported.",
    impact: "Anyone on the network path can read the password, or alter the form so that it is \
        sent to them.",
    traffic: "If the crawl of a plain HTTP site found no such form, GET requests go to `/login`, \
        `/signin` and `/admin/`.",
    remedy: "Serve and submit the form over HTTPS only, redirect HTTP to HTTPS, and send HSTS.",
    reference: "https://cheatsheetseries.owasp.org/cheatsheets/Authentication_Cheat_Sheet.html",
    intrusive: false,
    run: CheckFn::Site(|subject| Box::pin(run(subject))),
};

async fn run(subject: &SiteSubject<'_>) -> Verdict {
    let mut audit = SiteAudit::for_crawled_pages(subject);
    let plain = subject.client.site().scheme == Scheme::Http;
    for (visit, form) in on_pages(subject) {
        if takes_password(form) && (plain || is_sent_in_clear(form)) {
            audit.report(
                violation_on_page(&visit.response.url).and("action", evidence_url(&form.action)),
            );
        }
    }
    let has_form = |response: &Response| Page::read(response).forms.iter().any(takes_password);
    for path in LOGIN_PATHS {
        if plain
            && !audit.has_reported("")
            && let Some(response) = audit
                .probe(&format!("{}{path}", root_path(subject)), &has_form)
                .await
        {
            audit.report(Violation::from_evidence("url", evidence_url(&response.url)));
        }
    }
    audit.verdict().await
}

const LOGIN_PATHS: [&str; 3] = ["login", "signin", "admin/"];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_site::*;

    fn form(action: &str) -> StubResponse {
        StubResponse::html(format!(
            "<form method=post action='{action}'><input type=PASSWORD name=pw></form>"
        ))
    }

    #[tokio::test]
    async fn a_linked_or_unlinked_form_over_http_fails() {
        let linked = serving([
            ("/", StubResponse::html("<a href=/in.html>In</a>")),
            ("/in.html", form("https://acme.test/")),
        ]);
        assert_eq!(
            only_violation(over_http(&CHECK, linked).await).evidence["action"],
            "https://acme.test/"
        );
        only_violation(over_http(&CHECK, serving([("/login", form(""))])).await);
    }

    #[tokio::test]
    async fn over_https_only_a_form_that_is_sent_in_the_clear_fails() {
        only_violation(over_https(&CHECK, serving([("/", form("http://acme.test/in"))])).await);
        assert_eq!(
            over_https(&CHECK, serving([("/", form("/in"))])).await,
            Verdict::Pass
        );
    }

    #[tokio::test]
    async fn a_form_in_the_body_of_a_redirect_is_not_served() {
        let moved = StubResponse::new(301, "text/html", "<form><input type=password></form>")
            .header("location", "https://acme.test/");
        assert_eq!(
            over_http(&CHECK, serving([("/", moved)])).await,
            Verdict::Pass
        );
    }
}
