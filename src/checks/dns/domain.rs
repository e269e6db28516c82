//! The registered domain, where mail policies and signatures belong, and the policies that it publishes.

use std::borrow::Cow;

use crate::checks::{NameSubject, Verdict};
use crate::net::dns::{Answer, RecordType};

/// Whether the name is a registered domain. If not, or if that is unclear, the verdict of a check that needs one.
pub(super) fn require_registered(subject: &NameSubject<'_>) -> Result<(), Verdict> {
    if subject.name.registrable().as_ref() != Some(subject.name) {
        return Err(Verdict::DoesNotApply);
    }
    // A tenant's name at a hosting provider counts as registered too, but its records are the provider's.
    let tenant =
        psl::suffix(subject.name.as_str().as_bytes()).is_some_and(|suffix| suffix.typ() == Some(psl::Type::Private));
    match tenant && !subject.ns.is_positive() {
        true if subject.ns.is_known() => Err(Verdict::DoesNotApply),
        true => Err(lookup_failed()),
        false => Ok(()),
    }
}

/// The name's SPF records. Receivers follow an alias, and so does this for a registered domain.
pub(super) async fn spf(subject: &NameSubject<'_>) -> Result<Vec<String>, Verdict> {
    let mut txt = Cow::Borrowed(subject.txt);
    if !subject.resolution.aliases().is_empty() && require_registered(subject).is_ok() {
        txt = Cow::Owned(subject.gate.lookup(subject.name, RecordType::TXT).await);
    }
    spf_in(&txt).ok_or_else(lookup_failed)
}

/// `None` if the lookup failed.
pub(super) fn spf_in(txt: &Answer) -> Option<Vec<String>> {
    let is_spf = |text: &&str| text.split(' ').next().is_some_and(|version| version.eq_ignore_ascii_case("v=spf1"));
    txt.is_known().then(|| txt.texts().filter(is_spf).map(str::to_owned).collect())
}

/// The DMARC records of a registered domain.
pub(super) async fn dmarc(subject: &NameSubject<'_>) -> Result<Vec<String>, Verdict> {
    require_registered(subject)?;
    let owner = subject.name.child("_dmarc").ok_or(Verdict::DoesNotApply)?;
    let txt = subject.gate.lookup(&owner, RecordType::TXT).await;
    let is_dmarc = |text: &&str| {
        text.split(';').next().is_some_and(|version| version.replace([' ', '\t'], "").eq_ignore_ascii_case("v=DMARC1"))
    };
    txt.is_known().then(|| txt.texts().filter(is_dmarc).map(str::to_owned).collect()).ok_or_else(lookup_failed)
}

pub(super) fn lookup_failed() -> Verdict {
    Verdict::unsure("a lookup failed")
}
