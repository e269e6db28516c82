//! The shape of a check, and of its verdict.

use futures_util::future::BoxFuture;
use serde::Serialize;

use super::{NameSubject, ServiceSubject, SiteSubject, TlsSubject, ZoneSubject};
use crate::model::{Advisory, AssetKey, Attributes, Finding, Host, Severity};
use crate::net::NetError;

pub struct Check {
    pub id: &'static str,
    /// The title of its findings.
    pub title: &'static str,
    pub severity: Severity,
    pub cwe: u32,
    /// What makes it fire.
    pub tests: &'static str,
    /// What it sends, beyond what the scan sends anyway.
    pub traffic: &'static str,
    pub remedy: &'static str,
    /// Runs only where the operator has allowed intrusive checks.
    pub intrusive: bool,
    pub run: Run,
}

/// A check's logic, by what it looks at.
#[derive(Clone, Copy)]
pub enum Run {
    Name(for<'a> fn(&'a NameSubject<'a>) -> BoxFuture<'a, Verdict>),
    Zone(for<'a> fn(&'a ZoneSubject<'a>) -> BoxFuture<'a, Verdict>),
    Service(for<'a> fn(&'a ServiceSubject<'a>) -> BoxFuture<'a, Verdict>),
    Tls(for<'a> fn(&'a TlsSubject<'a>) -> BoxFuture<'a, Verdict>),
    Site(for<'a> fn(&'a SiteSubject<'a>) -> BoxFuture<'a, Verdict>),
}

/// Unless its variant says otherwise, a verdict fixes the check's earlier findings on the asset that it does not repeat.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Pass,
    Fail(Vec<Failure>),
    /// These stand, but not everything could be looked at, so no other finding is fixed.
    FailAtLeast(Vec<Failure>),
    /// These stand, and the earlier findings of the `open` instances could not be looked at again.
    Partly {
        failures: Vec<Failure>,
        open: Vec<String>,
    },
    DoesNotApply,
    /// Fixes nothing. The reason is in our own words.
    CouldNotTell(String),
}

/// One fault, with its proof.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Failure {
    /// Tells it from the check's other failures on the same asset. It must be the same in every run.
    pub instance: String,
    /// In place of the check's.
    pub severity: Option<Severity>,
    /// In place of the check's. Never text from the target.
    pub title: Option<String>,
    pub evidence: Attributes,
    pub advisory: Option<Advisory>,
}

impl Check {
    pub fn finding(&self, asset: &AssetKey, host: &Host, failure: Failure) -> Finding {
        Finding {
            check: self.id.to_owned(),
            host: host.clone(),
            asset: asset.clone(),
            instance: failure.instance,
            title: failure.title.unwrap_or_else(|| self.title.to_owned()),
            severity: failure.severity.unwrap_or(self.severity),
            evidence: failure.evidence,
            advisory: failure.advisory,
        }
    }
}

impl Verdict {
    /// Passes if there is no failure.
    pub fn of(failures: impl IntoIterator<Item = Failure>) -> Self {
        let failures: Vec<Failure> = failures.into_iter().collect();
        if failures.is_empty() { Self::Pass } else { Self::Fail(failures) }
    }

    pub fn unsure(reason: &'static str) -> Self {
        Self::CouldNotTell(reason.to_owned())
    }

    pub fn failures(&self) -> &[Failure] {
        match self {
            Self::Fail(failures) | Self::FailAtLeast(failures) | Self::Partly { failures, .. } => failures,
            _ => &[],
        }
    }

    pub fn failures_mut(&mut self) -> &mut [Failure] {
        match self {
            Self::Fail(failures) | Self::FailAtLeast(failures) | Self::Partly { failures, .. } => failures,
            _ => &mut [],
        }
    }

    /// The same verdict, except that it does not fix these earlier findings.
    #[must_use]
    pub fn leaving_open<'a>(self, unseen: impl IntoIterator<Item = &'a Finding>) -> Self {
        let mut open: Vec<String> = unseen.into_iter().map(|finding| finding.instance.clone()).collect();
        open.retain(|instance| self.failures().iter().all(|failure| failure.instance != *instance));
        match self {
            _ if open.is_empty() => self,
            Self::Pass | Self::DoesNotApply => Self::Partly { failures: Vec::new(), open },
            Self::Fail(failures) => Self::Partly { failures, open },
            Self::Partly { failures, open: before } => Self::Partly { failures, open: [before, open].concat() },
            Self::FailAtLeast(_) | Self::CouldNotTell(_) => self,
        }
    }
}

impl From<NetError> for Verdict {
    fn from(error: NetError) -> Self {
        Self::CouldNotTell(error.to_string())
    }
}

impl Failure {
    /// A failure with its first piece of evidence.
    pub fn shown_by(name: &str, value: impl Serialize) -> Self {
        Self::default().and(name, value)
    }

    #[must_use]
    pub fn and(mut self, name: &str, value: impl Serialize) -> Self {
        self.evidence.insert(name.to_owned(), serde_json::to_value(value).unwrap_or_default());
        self
    }

    #[must_use]
    pub fn instance(self, instance: impl ToString) -> Self {
        Self { instance: instance.to_string(), ..self }
    }

    #[must_use]
    pub fn rated(self, severity: Severity) -> Self {
        Self { severity: Some(severity), ..self }
    }

    #[must_use]
    pub fn titled(self, title: impl Into<String>) -> Self {
        Self { title: Some(title.into()), ..self }
    }
}
