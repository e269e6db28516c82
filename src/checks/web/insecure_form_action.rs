//! Reports forms on HTTPS pages that submit to an `http://` URL.

use super::forms::{is_sent_in_clear, on_pages, takes_password};
use crate::checks::audit::{SiteAudit, violation_on_page};
use crate::checks::pages::evidence_url;
use crate::checks::{Check, CheckFn, SiteSubject, Verdict};
use crate::inspect::html::Form;
use crate::model::{Scheme, Severity};

pub(super) const CHECK: Check = Check {
    id: "insecure_form_action",
    title: "A form on an HTTPS page submits over plain HTTP",
    severity: Severity::High,
    cwe: 319,
    tests: "A form on an HTTPS page has an `http://` action. The severity is low if every such \
        form uses GET and has no password field, as a search box does.",
    impact: "Anyone on the network path can read or change what the visitor submits, although the \
        page looks secure.",
    traffic: "None.",
    remedy: "Make the form's action an `https://` URL or a relative one.",
    reference: "https://cheatsheetseries.owasp.org/cheatsheets/Transport_Layer_Security_Cheat_Sheet.html",
    intrusive: false,
    run: CheckFn::Site(|subject| Box::pin(run(subject))),
};

async fn run(subject: &SiteSubject<'_>) -> Verdict {
    if subject.client.site().scheme == Scheme::Http {
        return Verdict::DoesNotApply;
    }
    let mut audit = SiteAudit::for_crawled_pages(subject);
    let is_minor = |form: &Form| form.method == "GET" && !takes_password(form);
    let in_clear = on_pages(subject)
        .into_iter()
        .filter(|(_, form)| is_sent_in_clear(form));
    if let Some((visit, form)) = in_clear.min_by_key(|(_, form)| is_minor(form)) {
        let violation =
            violation_on_page(&visit.response.url).and("action", evidence_url(&form.action));
        audit.report(if is_minor(form) {
            violation.with_severity(Severity::Low)
        } else {
            violation
        });
    }
    audit.verdict().await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_site::*;

    async fn with(markup: &str) -> Verdict {
        over_https(&CHECK, serving([("/", StubResponse::html(markup))])).await
    }

    #[tokio::test]
    async fn the_worst_form_is_shown_without_its_query() {
        let forms = "<form action=http://acme.test/find></form><form method=post action=http://acme.test/pay?key=1></form>";
        let violation = only_violation(with(forms).await);
        assert_eq!(
            (&violation.evidence["action"], violation.severity),
            (&"http://acme.test/pay".into(), None)
        );
    }

    #[tokio::test]
    async fn relative_and_scripted_actions_pass() {
        assert_eq!(
            with("<form action=//acme.test/pay></form><form action='javascript:go()'></form>")
                .await,
            Verdict::Pass
        );
    }
}
