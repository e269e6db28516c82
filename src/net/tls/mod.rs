//! TLS from 1.0 up. A broken certificate is read, not refused. Only a session waits for a sound one.

mod hello;
pub mod suites;

use std::net::IpAddr;
use std::pin::Pin;
use std::sync::LazyLock;

pub use hello::{Choice, Hello};
use openssl::error::ErrorStack;
pub use openssl::ssl::SslVersion;
use openssl::ssl::{Ssl, SslContext, SslMethod, SslOptions, SslRef, SslVerifyMode};
use openssl::x509::{X509, X509Ref};
use serde::{Deserialize, Serialize};
use tokio_openssl::SslStream;

pub use super::certificate::Certificate;
pub use super::chains::roots;
use super::chains::{Chains, Judged, leads_to};
use super::{NetError, Stream};
use crate::model::{DomainName, Host};
use crate::settings::PemCertificates;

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
        let policy = self.gate.policy();
        let has_proved_name = handshake.proves(host, secured.ssl(), policy.settings.session_ca.as_ref());
        Ok((Self { transport: Box::new(secured), has_proved_name, ..self }, handshake))
    }
}

impl Handshake {
    /// Whether the certificate is this host's, by the word of a public CA or of the private one.
    fn proves(&self, host: &Host, session: &SslRef, private: Option<&PemCertificates>) -> bool {
        let Some((certificate, leaf)) = self.certificate.as_ref().zip(session.peer_certificate()) else { return false };
        let is_named = match host {
            Host::Name(name) => certificate.covers(name),
            Host::Address(address) => {
                let octets = match address {
                    IpAddr::V4(address) => address.octets().to_vec(),
                    IpAddr::V6(address) => address.octets().to_vec(),
                };
                leaf.subject_alt_names().into_iter().flatten().any(|name| name.ipaddress() == Some(&octets))
            }
        };
        is_named && (self.distrust.is_none() || private.is_some_and(|ca| leads_to(&chain(session), &ca.certificates)))
    }

    fn of(session: &SslRef, chains: &Chains) -> Self {
        let Judged { certificate, distrust } = chains.judge(&chain(session));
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

fn chain(session: &SslRef) -> Vec<X509> {
    session.peer_cert_chain().into_iter().flatten().map(X509Ref::to_owned).collect()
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

/// OpenSSL's option for servers that predate secure renegotiation.
const LEGACY_SERVER_CONNECT: u64 = 0x4;
