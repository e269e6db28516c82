//! The declaration of a check, and the verdict that it returns.

use futures_util::future::BoxFuture;
use serde::Serialize;

use super::{NameSubject, ServiceSubject, SiteSubject, TlsSubject, ZoneSubject};
use crate::model::{Advisory, AssetKey, Attributes, Finding, Host, Severity};
use crate::net::NetError;

/// One security check: its description for people, and the function that runs it.
pub struct Check {
    /// The stable identifier. It is stored in findings, and named in the `checks_off` setting.
    pub id: &'static str,
    /// The title of its findings, unless a [`Violation`] has a more specific one.
    pub title: &'static str,
    /// The severity of its findings, unless a [`Violation`] has its own.
    pub severity: Severity,
    /// The number of the weakness in MITRE's Common Weakness Enumeration.
    pub cwe: u32,
    /// The condition under which it reports a finding. Reports quote the first sentence alone.
    pub tests: &'static str,
    /// Why the finding matters: what an attacker gains, in one or two sentences.
    pub impact: &'static str,
    /// The traffic that it sends in addition to the rest of the scan.
    pub traffic: &'static str,
    /// How to fix the finding.
    pub remedy: &'static str,
    /// The URL of an RFC, an OWASP or vendor guide, or a CWE entry that explains the weakness.
    pub reference: &'static str,
    /// Whether it could change state on the target. If so, it runs only where the operator has
    /// allowed intrusive checks.
    pub intrusive: bool,
    pub run: CheckFn,
}

/// The function that runs a check. The variant says which kind of subject it examines.
#[derive(Clone, Copy)]
pub enum CheckFn {
    Name(for<'a> fn(&'a NameSubject<'a>) -> BoxFuture<'a, Verdict>),
    Zone(for<'a> fn(&'a ZoneSubject<'a>) -> BoxFuture<'a, Verdict>),
    Service(for<'a> fn(&'a ServiceSubject<'a>) -> BoxFuture<'a, Verdict>),
    Tls(for<'a> fn(&'a TlsSubject<'a>) -> BoxFuture<'a, Verdict>),
    Site(for<'a> fn(&'a SiteSubject<'a>) -> BoxFuture<'a, Verdict>),
}

/// The result of one check on one asset.
///
/// Unless the variant says otherwise, a verdict marks as fixed each of the check's previous
/// findings on the asset that it does not report again.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// The check examined the asset and found nothing wrong.
    Pass,
    /// The check examined the asset and found exactly these violations.
    Fail(Vec<Violation>),
    /// The check found these violations but could not examine everything, so no previous finding is
    /// fixed.
    FailAtLeast(Vec<Violation>),
    /// The check found `failures`, and could not retest the previous findings whose instances are
    /// in `open`. Those stay open.
    Partly {
        failures: Vec<Violation>,
        open: Vec<String>,
    },
    /// The asset is not of the kind that the check examines.
    DoesNotApply,
    /// The check reached no conclusion, so no previous finding is fixed. The reason is shown to
    /// people, and must not contain text from the target.
    CouldNotTell(String),
}

/// One problem that a check found, with its evidence. [`Check::finding`] turns it into a finding.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Violation {
    /// Distinguishes it from the check's other violations on the same asset. It must be the same in
    /// every run, because the finding's id derives from it.
    pub instance: String,
    /// Overrides the check's severity.
    pub severity: Option<Severity>,
    /// Overrides the check's title. It must never contain text from the target.
    pub title: Option<String>,
    pub evidence: Attributes,
    /// The CVEs and their scores, if the violation is a known vulnerability.
    pub advisory: Option<Advisory>,
}

impl Check {
    /// Builds the finding for a violation. The title and severity default to the check's.
    pub fn finding(&self, asset: &AssetKey, host: &Host, violation: Violation) -> Finding {
        Finding {
            check: self.id.to_owned(),
            host: host.clone(),
            asset: asset.clone(),
            instance: violation.instance,
            title: violation.title.unwrap_or_else(|| self.title.to_owned()),
            severity: violation.severity.unwrap_or(self.severity),
            evidence: violation.evidence,
            advisory: violation.advisory,
        }
    }
}

impl Verdict {
    /// Returns `Fail` with these violations, or `Pass` if there are none.
    pub fn of(violations: impl IntoIterator<Item = Violation>) -> Self {
        let violations: Vec<Violation> = violations.into_iter().collect();
        if violations.is_empty() {
            Self::Pass
        } else {
            Self::Fail(violations)
        }
    }

    pub fn could_not_tell(reason: &'static str) -> Self {
        Self::CouldNotTell(reason.to_owned())
    }

    /// Returns the violations that were found, whatever the variant.
    pub fn violations(&self) -> &[Violation] {
        match self {
            Self::Fail(violations)
            | Self::FailAtLeast(violations)
            | Self::Partly {
                failures: violations,
                ..
            } => violations,
            _ => &[],
        }
    }

    pub fn violations_mut(&mut self) -> &mut [Violation] {
        match self {
            Self::Fail(violations)
            | Self::FailAtLeast(violations)
            | Self::Partly {
                failures: violations,
                ..
            } => violations,
            _ => &mut [],
        }
    }

    /// Returns the same verdict, except that the previous findings in `unseen` are not fixed.
    #[must_use]
    pub fn leaving_open<'a>(self, unseen: impl IntoIterator<Item = &'a Finding>) -> Self {
        let mut open: Vec<String> = unseen
            .into_iter()
            .map(|finding| finding.instance.clone())
            .collect();
        open.retain(|instance| {
            self.violations()
                .iter()
                .all(|violation| violation.instance != *instance)
        });
        match self {
            _ if open.is_empty() => self,
            Self::Pass | Self::DoesNotApply => Self::Partly {
                failures: Vec::new(),
                open,
            },
            Self::Fail(violations) => Self::Partly {
                failures: violations,
                open,
            },
            Self::Partly {
                failures: violations,
                open: before,
            } => Self::Partly {
                failures: violations,
                open: [before, open].concat(),
            },
            Self::FailAtLeast(_) | Self::CouldNotTell(_) => self,
        }
    }
}

impl From<NetError> for Verdict {
    fn from(error: NetError) -> Self {
        Self::CouldNotTell(error.to_string())
    }
}

impl Violation {
    /// Creates a violation with its first piece of evidence.
    pub fn from_evidence(name: &str, value: impl Serialize) -> Self {
        Self::default().and(name, value)
    }

    /// Adds another piece of evidence.
    #[must_use]
    pub fn and(mut self, name: &str, value: impl Serialize) -> Self {
        self.evidence.insert(
            name.to_owned(),
            serde_json::to_value(value).unwrap_or_default(),
        );
        self
    }

    #[must_use]
    pub fn instance(self, instance: impl ToString) -> Self {
        Self {
            instance: instance.to_string(),
            ..self
        }
    }

    #[must_use]
    pub fn with_severity(self, severity: Severity) -> Self {
        Self {
            severity: Some(severity),
            ..self
        }
    }

    #[must_use]
    pub fn with_title(self, title: impl Into<String>) -> Self {
        Self {
            title: Some(title.into()),
            ..self
        }
    }
}
