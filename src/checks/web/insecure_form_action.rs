use super::forms::{is_sent_in_clear, on_pages, takes_password};
use crate::checks::pages::shown;
use crate::checks::review::{Review, on_page};
use crate::checks::{Check, Run, SiteSubject, Verdict};
use crate::inspect::html::Form;
use crate::model::{Scheme, Severity};

pub(super) const CHECK: Check = Check {
    id: "insecure_form_action",
    title: "A form on an HTTPS page is sent over plain HTTP",
    severity: Severity::High,
    cwe: 319,
    tests: "A form on an HTTPS page has an `http://` action. Low if every such form is a GET without a password, such as a search box.",
    traffic: "None.",
    remedy: "Make the form's action an `https://` or a relative address.",
    intrusive: false,
    run: Run::Site(|subject| Box::pin(run(subject))),
};

async fn run(subject: &SiteSubject<'_>) -> Verdict {
    if subject.client.site().scheme == Scheme::Http {
        return Verdict::DoesNotApply;
    }
    let mut review = Review::of_crawl(subject);
    let is_minor = |form: &Form| form.method == "GET" && !takes_password(form);
    let in_clear = on_pages(subject).into_iter().filter(|(_, form)| is_sent_in_clear(form));
    if let Some((visit, form)) = in_clear.min_by_key(|(_, form)| is_minor(form)) {
        let failure = on_page(&visit.response.url).and("action", shown(&form.action));
        review.fail(if is_minor(form) { failure.rated(Severity::Low) } else { failure });
    }
    review.verdict().await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::testing_site::*;

    async fn with(markup: &str) -> Verdict {
        over_https(&CHECK, serving([("/", Reply::html(markup))])).await
    }

    #[tokio::test]
    async fn the_worst_form_is_shown_without_its_query() {
        let forms =
            "<form action=http://acme.test/find></form><form method=post action=http://acme.test/pay?key=1></form>";
        let failure = only_failure(with(forms).await);
        assert_eq!((&failure.evidence["action"], failure.severity), (&"http://acme.test/pay".into(), None));
    }

    #[tokio::test]
    async fn relative_and_scripted_actions_pass() {
        assert_eq!(
            with("<form action=//acme.test/pay></form><form action='javascript:go()'></form>").await,
            Verdict::Pass
        );
    }
}
