use super::forms::{is_sent_in_clear, on_pages, takes_password};
use crate::checks::pages::{root, shown};
use crate::checks::review::{Review, on_page};
use crate::checks::{Check, Failure, Run, SiteSubject, Verdict};
use crate::inspect::html::Page;
use crate::model::{Scheme, Severity};
use crate::net::http::Response;

pub(super) const CHECK: Check = Check {
    id: "login_without_tls",
    title: "A password form is served or sent without TLS",
    severity: Severity::High,
    cwe: 319,
    tests: "A form with a password field is on a page served over plain HTTP, or is sent to an `http://` address. A page that redirects to HTTPS does not count.",
    traffic: "On a plain HTTP site where the crawl met no such form: GET of `/login`, `/signin` and `/admin/`.",
    remedy: "Serve the form and take its answer over HTTPS only, redirect HTTP to it, and send HSTS.",
    intrusive: false,
    run: Run::Site(|subject| Box::pin(run(subject))),
};

async fn run(subject: &SiteSubject<'_>) -> Verdict {
    let mut review = Review::of_crawl(subject);
    let plain = subject.client.site().scheme == Scheme::Http;
    for (visit, form) in on_pages(subject) {
        if takes_password(form) && (plain || is_sent_in_clear(form)) {
            review.fail(on_page(&visit.response.url).and("action", shown(&form.action)));
        }
    }
    let has_form = |answer: &Response| Page::read(answer).forms.iter().any(takes_password);
    for path in USUAL_PLACES {
        if plain
            && !review.has_failed("")
            && let Some(answer) = review.probe(&format!("{}{path}", root(subject)), &has_form).await
        {
            review.fail(Failure::shown_by("url", shown(&answer.url)));
        }
    }
    review.verdict().await
}

const USUAL_PLACES: [&str; 3] = ["login", "signin", "admin/"];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::testing_site::*;

    fn form(action: &str) -> Reply {
        Reply::html(format!("<form method=post action='{action}'><input type=PASSWORD name=pw></form>"))
    }

    #[tokio::test]
    async fn a_linked_or_unlinked_form_over_http_fails() {
        let linked = serving([("/", Reply::html("<a href=/in.html>In</a>")), ("/in.html", form("https://acme.test/"))]);
        assert_eq!(only_failure(over_http(&CHECK, linked).await).evidence["action"], "https://acme.test/");
        only_failure(over_http(&CHECK, serving([("/login", form(""))])).await);
    }

    #[tokio::test]
    async fn over_https_only_a_form_that_is_sent_in_the_clear_fails() {
        only_failure(over_https(&CHECK, serving([("/", form("http://acme.test/in"))])).await);
        assert_eq!(over_https(&CHECK, serving([("/", form("/in"))])).await, Verdict::Pass);
    }

    #[tokio::test]
    async fn a_form_in_the_body_of_a_redirect_is_not_served() {
        let moved =
            Reply::new(301, "text/html", "<form><input type=password></form>").header("location", "https://acme.test/");
        assert_eq!(over_http(&CHECK, serving([("/", moved)])).await, Verdict::Pass);
    }
}
