//! Helpers for checks on a registered domain, which is where SPF, DMARC and DNSSEC are set up.

use std::borrow::Cow;

use crate::checks::{NameSubject, Verdict};
use crate::model::public_suffix;
use crate::net::dns::{DnsAnswer, RecordType};

/// Returns `Ok` if the name is a registered domain. Otherwise returns the verdict for a check that
/// needs one: `DoesNotApply`, or `CouldNotTell` if a lookup failed.
pub(super) fn require_registered(subject: &NameSubject<'_>) -> Result<(), Verdict> {
    if subject.name.registrable().as_ref() != Some(subject.name) {
        return Err(Verdict::DoesNotApply);
    }
    // The Public Suffix List also makes a name such as `acme.github.io` registrable, but its
    // records belong to the hosting provider unless it has its own name servers.
    let tenant = public_suffix::suffix(subject.name.as_str())
        .is_some_and(|suffix| suffix.typ() == Some(psl::Type::Private));
    if !tenant || subject.ns.is_positive() {
        Ok(())
    } else if subject.ns.is_known() {
        Err(Verdict::DoesNotApply)
    } else {
        Err(lookup_failed())
    }
}

/// Returns the name's SPF records. For a registered domain it follows a CNAME, as mail receivers
/// do.
pub(super) async fn spf(subject: &NameSubject<'_>) -> Result<Vec<String>, Verdict> {
    let mut txt = Cow::Borrowed(subject.txt);
    if !subject.resolution.aliases().is_empty() && require_registered(subject).is_ok() {
        txt = Cow::Owned(subject.gate.lookup(subject.name, RecordType::TXT).await);
    }
    spf_in(&txt).ok_or_else(lookup_failed)
}

/// Returns the SPF records among TXT records, or `None` if the lookup failed.
pub(super) fn spf_in(txt: &DnsAnswer) -> Option<Vec<String>> {
    let is_spf = |text: &&str| {
        text.split(' ')
            .next()
            .is_some_and(|version| version.eq_ignore_ascii_case("v=spf1"))
    };
    txt.is_known()
        .then(|| txt.texts().filter(is_spf).map(str::to_owned).collect())
}

/// Returns the DMARC records of a registered domain.
pub(super) async fn dmarc(subject: &NameSubject<'_>) -> Result<Vec<String>, Verdict> {
    require_registered(subject)?;
    let owner = subject.name.child("_dmarc").ok_or(Verdict::DoesNotApply)?;
    let txt = subject.gate.lookup(&owner, RecordType::TXT).await;
    let is_dmarc = |text: &&str| {
        text.split(';').next().is_some_and(|version| {
            version
                .replace([' ', '\t'], "")
                .eq_ignore_ascii_case("v=DMARC1")
        })
    };
    if !txt.is_known() {
        return Err(lookup_failed());
    }
    Ok(txt.texts().filter(is_dmarc).map(str::to_owned).collect())
}

pub(super) fn lookup_failed() -> Verdict {
    Verdict::could_not_tell("a DNS lookup failed")
}
