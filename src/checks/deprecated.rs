//! The former names of renamed items, kept so that existing programs still compile.

use serde::Serialize;

use super::{CatchAllBaseline, CheckFn, PathPresence, SiteSubject, Verdict, Violation};
use crate::model::Severity;
use crate::net::NetError;
use crate::net::http::Response;

#[deprecated(note = "renamed to `Violation`")]
pub type Failure = Violation;

#[deprecated(note = "renamed to `CheckFn`")]
pub type Run = CheckFn;

#[deprecated(note = "renamed to `PathPresence`")]
pub type Look = PathPresence;

#[deprecated(note = "renamed to `CatchAllBaseline`")]
pub type Control<'a> = CatchAllBaseline<'a>;

#[deprecated(note = "renamed to `account_for_session`")]
pub fn mind_session(subject: &SiteSubject<'_>, verdict: Verdict) -> Verdict {
    super::account_for_session(subject, verdict)
}

impl Verdict {
    #[deprecated(note = "renamed to `could_not_tell`")]
    pub fn unsure(reason: &'static str) -> Self {
        Self::could_not_tell(reason)
    }

    #[deprecated(note = "renamed to `violations`")]
    pub fn failures(&self) -> &[Violation] {
        self.violations()
    }

    #[deprecated(note = "renamed to `violations_mut`")]
    pub fn failures_mut(&mut self) -> &mut [Violation] {
        self.violations_mut()
    }
}

impl Violation {
    #[deprecated(note = "renamed to `from_evidence`")]
    pub fn shown_by(name: &str, value: impl Serialize) -> Self {
        Self::from_evidence(name, value)
    }

    #[deprecated(note = "renamed to `with_severity`")]
    #[must_use]
    pub fn rated(self, severity: Severity) -> Self {
        self.with_severity(severity)
    }

    #[deprecated(note = "renamed to `with_title`")]
    #[must_use]
    pub fn titled(self, title: impl Into<String>) -> Self {
        self.with_title(title)
    }
}

impl CatchAllBaseline<'_> {
    #[deprecated(note = "renamed to `classify`")]
    pub async fn judge(&self, response: Response) -> PathPresence {
        self.classify(response).await
    }

    #[deprecated(note = "renamed to `classify_anonymous`")]
    pub async fn judge_anonymous(&self, response: Response) -> PathPresence {
        self.classify_anonymous(response).await
    }

    #[deprecated(note = "renamed to `redirects_off_site`")]
    pub async fn forwards(&self, folder: &str) -> bool {
        self.redirects_off_site(folder).await
    }

    #[deprecated(note = "renamed to `random_sibling`")]
    pub async fn beside(&self, path: &str) -> Result<Response, NetError> {
        self.random_sibling(path).await
    }
}
