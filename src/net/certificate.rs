//! Reads the fields of an X.509 certificate. Whether it is trusted is decided in `chains`.

use jiff::Timestamp;
use openssl::asn1::{Asn1Time, Asn1TimeRef};
use openssl::nid::Nid;
use openssl::pkey::Id;
use openssl::x509::{X509NameRef, X509Ref};
use serde::{Deserialize, Serialize};

use crate::model::{DomainName, sha256};

/// The fields of a server's certificate that checks and the inventory use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Certificate {
    pub sha256: String,
    pub subject: String,
    pub issuer: String,
    /// The subject alternative names, or the common name if there are none, spelt as in the
    /// certificate.
    pub names: Vec<String>,
    pub not_before: Option<Timestamp>,
    pub not_after: Option<Timestamp>,
    pub self_signed: bool,
    /// `RSA`, `DSA` or `EC`, the key types whose strength depends on their length. Any other type
    /// gives `None`.
    #[serde(default)]
    pub key_kind: Option<String>,
    pub key_bits: u32,
    pub signature: String,
}

impl Certificate {
    pub(super) fn read(certificate: &X509Ref) -> Self {
        let alternatives = certificate.subject_alt_names().into_iter().flatten();
        let mut names: Vec<String> = alternatives
            .filter_map(|name| name.dnsname().map(str::to_owned))
            .collect();
        if names.is_empty() {
            let common_names = certificate.subject_name().entries_by_nid(Nid::COMMONNAME);
            names = common_names
                .filter_map(|entry| entry.data().to_string().ok())
                .collect();
        }
        let (subject, issuer) = (
            distinguished_name(certificate.subject_name()),
            distinguished_name(certificate.issuer_name()),
        );
        let key = certificate.public_key().ok();
        let key_kind = key.as_ref().and_then(|key| match key.id() {
            Id::RSA | Id::RSA_PSS => Some("RSA"),
            Id::DSA => Some("DSA"),
            Id::EC => Some("EC"),
            _ => None,
        });
        Self {
            sha256: sha256(&certificate.to_der().unwrap_or_default()),
            self_signed: subject == issuer,
            subject,
            issuer,
            names,
            not_before: timestamp(certificate.not_before()),
            not_after: timestamp(certificate.not_after()),
            key_kind: key_kind.map(str::to_owned),
            key_bits: key.map_or(0, |key| key.bits()),
            signature: certificate
                .signature_algorithm()
                .object()
                .nid()
                .long_name()
                .unwrap_or_default()
                .to_owned(),
        }
    }

    /// Returns whether the certificate names `name`, exactly or by a wildcard for one label.
    pub fn covers(&self, name: &DomainName) -> bool {
        let wildcard = name
            .parent()
            .map(|parent| format!("*.{parent}"))
            .unwrap_or_default();
        self.names.iter().any(|own| {
            own.eq_ignore_ascii_case(name.as_str()) || own.eq_ignore_ascii_case(&wildcard)
        })
    }
}

fn distinguished_name(name: &X509NameRef) -> String {
    let part = |entry: &openssl::x509::X509NameEntryRef| {
        Some(format!(
            "{}={}",
            entry.object().nid().short_name().ok()?,
            entry.data().to_string().ok()?
        ))
    };
    name.entries()
        .filter_map(part)
        .collect::<Vec<_>>()
        .join(", ")
}

fn timestamp(time: &Asn1TimeRef) -> Option<Timestamp> {
    let since_epoch = Asn1Time::from_unix(0).ok()?.diff(time).ok()?;
    let second = i64::from(since_epoch.days) * 86_400 + i64::from(since_epoch.secs);
    // "No expiry" is encoded as the last second of 9999, which is just past `Timestamp::MAX`.
    Timestamp::from_second(second.min(Timestamp::MAX.as_second())).ok()
}
