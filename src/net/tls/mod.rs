//! TLS from 1.0 up. A broken certificate is read, not refused: nothing secret depends on it.

mod chains;
mod hello;
pub mod suites;

use std::pin::Pin;
use std::sync::LazyLock;

pub(super) use chains::Chains;
use chains::Judged;
pub use chains::roots;
pub use hello::{Choice, Hello};
use jiff::Timestamp;
use openssl::asn1::{Asn1Time, Asn1TimeRef};
use openssl::error::ErrorStack;
use openssl::nid::Nid;
use openssl::pkey::Id;
pub use openssl::ssl::SslVersion;
use openssl::ssl::{Ssl, SslContext, SslMethod, SslOptions, SslRef, SslVerifyMode};
use openssl::x509::{X509, X509NameRef, X509Ref};
use serde::{Deserialize, Serialize};
use tokio_openssl::SslStream;

use super::{NetError, Stream};
use crate::model::{DomainName, Host, sha256};

/// What to offer in a handshake. The default offers everything, and no application protocol.
#[derive(Clone, Copy, Debug, Default)]
pub struct Offer {
    pub newest: Option<SslVersion>,
    /// In OpenSSL's notation, for TLS 1.2 and older.
    pub ciphers: Option<&'static str>,
    /// ALPN protocols, each behind its length.
    pub protocols: &'static [u8],
}

/// What a handshake showed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Handshake {
    /// As in `TLSv1.3`.
    pub version: String,
    pub cipher: String,
    pub http2: bool,
    pub certificate: Option<Certificate>,
    /// Why the chain does not lead to a trusted root, in OpenSSL's words. The name is not part of this.
    pub distrust: Option<String>,
    /// Made to learn what the port speaks, under whichever name led to the address first.
    #[serde(default)]
    pub incidental: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Certificate {
    pub sha256: String,
    pub subject: String,
    pub issuer: String,
    /// The alternative names, or the common name where there are none. As the certificate spells them.
    pub names: Vec<String>,
    pub not_before: Option<Timestamp>,
    pub not_after: Option<Timestamp>,
    pub self_signed: bool,
    /// `RSA`, `DSA` or `EC`: the kinds whose strength varies with their length.
    #[serde(default)]
    pub key_kind: Option<String>,
    pub key_bits: u32,
    pub signature: String,
}

impl Stream {
    /// Starts TLS on this connection, asking for `host`.
    pub async fn secure(self, host: &Host, offer: Offer) -> Result<(Self, Handshake), NetError> {
        self.gate.policy().rules.check_not_excluded(host)?;
        let session = session(host.name(), offer).map_err(|_| NetError::Protocol)?;
        let mut secured = SslStream::new(session, self.transport).map_err(|_| NetError::Protocol)?;
        tokio::time::timeout(self.gate.connect_timeout(), Pin::new(&mut secured).connect()).await?.map_err(
            |error| {
                let reasons = error
                    .ssl_error()
                    .map(ErrorStack::errors)
                    .unwrap_or_default()
                    .iter()
                    .filter_map(|error| error.reason());
                match reasons.collect::<String>() {
                    reason
                        if ["alert", "unrecognized name", "unsupported protocol"]
                            .iter()
                            .any(|word| reason.contains(word)) =>
                    {
                        NetError::TlsRefused
                    }
                    reason if reason.is_empty() || reason.contains("eof") => NetError::Broken,
                    _ => NetError::Protocol,
                }
            },
        )?;
        let handshake = Handshake::of(secured.ssl(), &self.gate.chains);
        Ok((Self { transport: Box::new(secured), ..self }, handshake))
    }
}

impl Handshake {
    fn of(session: &SslRef, chains: &Chains) -> Self {
        let chain: Vec<X509> = session.peer_cert_chain().into_iter().flatten().map(X509Ref::to_owned).collect();
        let Judged { certificate, distrust } = chains.judge(&chain);
        Self {
            version: session.version_str().to_owned(),
            cipher: session.current_cipher().map(|cipher| cipher.name().to_owned()).unwrap_or_default(),
            http2: session.selected_alpn_protocol() == Some(b"h2"),
            certificate,
            distrust,
            incidental: false,
        }
    }
}

impl Certificate {
    fn read(certificate: &X509Ref) -> Self {
        let alternatives = certificate.subject_alt_names().into_iter().flatten();
        let mut names: Vec<String> = alternatives.filter_map(|name| name.dnsname().map(str::to_owned)).collect();
        if names.is_empty() {
            names.extend(
                certificate
                    .subject_name()
                    .entries_by_nid(Nid::COMMONNAME)
                    .filter_map(|entry| entry.data().to_string().ok()),
            );
        }
        let (subject, issuer) = (distinguished(certificate.subject_name()), distinguished(certificate.issuer_name()));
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
            not_before: moment(certificate.not_before()),
            not_after: moment(certificate.not_after()),
            key_kind: key_kind.map(str::to_owned),
            key_bits: key.map_or(0, |key| key.bits()),
            signature: certificate.signature_algorithm().object().nid().long_name().unwrap_or_default().to_owned(),
        }
    }

    /// Whether it is valid for a name, exactly or by a wildcard over one label.
    pub fn covers(&self, name: &DomainName) -> bool {
        let wildcard = name.parent().map(|parent| format!("*.{parent}")).unwrap_or_default();
        self.names.iter().any(|own| own.eq_ignore_ascii_case(name.as_str()) || own.eq_ignore_ascii_case(&wildcard))
    }
}

fn session(name: Option<&DomainName>, offer: Offer) -> Result<Ssl, ErrorStack> {
    let mut session = Ssl::new(context()?)?;
    session.set_max_proto_version(offer.newest)?;
    if let Some(name) = name {
        session.set_hostname(name.as_str())?;
    }
    if let Some(ciphers) = offer.ciphers {
        session.set_cipher_list(ciphers)?;
    }
    if !offer.protocols.is_empty() {
        session.set_alpn_protos(offer.protocols)?;
    }
    Ok(session)
}

fn context() -> Result<&'static SslContext, ErrorStack> {
    static CONTEXT: LazyLock<Result<SslContext, ErrorStack>> = LazyLock::new(|| {
        let mut context = SslContext::builder(SslMethod::tls_client())?;
        context.set_security_level(0);
        context.set_min_proto_version(Some(SslVersion::TLS1))?;
        context.set_cipher_list("ALL:!aNULL:@SECLEVEL=0")?;
        // Post-quantum key shares make a hello so long that old servers and middleboxes drop it.
        context.set_groups_list("X25519:P-256:P-384:P-521")?;
        context.set_options(SslOptions::ALL | SslOptions::from_bits_retain(LEGACY_SERVER_CONNECT));
        // It has no roots, so it verifies no chain: `Chains` does.
        context.set_verify(SslVerifyMode::NONE);
        context.set_read_ahead(true);
        Ok(context.build())
    });
    CONTEXT.as_ref().map_err(Clone::clone)
}

fn distinguished(name: &X509NameRef) -> String {
    let part = |entry: &openssl::x509::X509NameEntryRef| {
        Some(format!("{}={}", entry.object().nid().short_name().ok()?, entry.data().to_string().ok()?))
    };
    name.entries().filter_map(part).collect::<Vec<_>>().join(", ")
}

fn moment(time: &Asn1TimeRef) -> Option<Timestamp> {
    let since_epoch = Asn1Time::from_unix(0).ok()?.diff(time).ok()?;
    let second = i64::from(since_epoch.days) * 86_400 + i64::from(since_epoch.secs);
    // "No expiry" is written as the last second of 9999, just past what a timestamp holds.
    Timestamp::from_second(second.min(Timestamp::MAX.as_second())).ok()
}

/// OpenSSL's option for servers that predate secure renegotiation.
const LEGACY_SERVER_CONNECT: u64 = 0x4;
