//! Helpers for checks on the HTML forms of crawled pages.

use crate::checks::pages::unblocked_visits;
use crate::checks::{SiteSubject, Visit};
use crate::inspect::html::Form;

/// Returns each form with its page. Forms in redirects are skipped, because a browser never shows
/// their body.
pub(crate) fn on_pages<'a>(subject: &SiteSubject<'a>) -> Vec<(&'a Visit, &'a Form)> {
    let evidence_url = unblocked_visits(subject)
        .into_iter()
        .filter(|visit| visit.response.location().is_none());
    evidence_url
        .flat_map(|visit| visit.page.forms.iter().map(move |form| (visit, form)))
        .collect()
}

pub(crate) fn takes_password(form: &Form) -> bool {
    form.fields.iter().any(|(_, kind)| kind == "password")
}

/// Returns whether submitting the form would send its data over a network without TLS.
pub(crate) fn is_sent_in_clear(form: &Form) -> bool {
    form.action.scheme() == "http"
        && !matches!(
            form.action.host_str(),
            Some("localhost" | "127.0.0.1" | "[::1]")
        )
}
