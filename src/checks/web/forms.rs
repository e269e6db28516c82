//! The forms that a visitor is shown.

use crate::checks::pages::visits;
use crate::checks::{SiteSubject, Visit};
use crate::inspect::html::Form;

/// Each form with its page. A browser never shows the body of a redirect.
pub fn on_pages<'a>(subject: &SiteSubject<'a>) -> Vec<(&'a Visit, &'a Form)> {
    let shown = visits(subject).into_iter().filter(|visit| visit.response.location().is_none());
    shown.flat_map(|visit| visit.page.forms.iter().map(move |form| (visit, form))).collect()
}

pub fn takes_password(form: &Form) -> bool {
    form.fields.iter().any(|(_, kind)| kind == "password")
}

/// Whether the form's content would cross a network without TLS.
pub fn is_sent_in_clear(form: &Form) -> bool {
    form.action.scheme() == "http" && !matches!(form.action.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
}
