//! TLS 1.0 and later through the gate.
//!
//! An invalid certificate is recorded, not rejected, because reporting it is the point. Only the
//! sending of a [`Session`](super::Session) requires a valid one. This file makes handshakes with
//! OpenSSL, `hello` probes for what OpenSSL cannot speak, and [`suites`] lists the weak ciphers.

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
use super::chains::{ChainCache, ChainVerdict, is_trusted_by};
use super::{NetError, Stream};
use crate::model::{DomainName, Host};
use crate::settings::PemCertificates;

/// What to offer in a handshake. The default offers every version and cipher, and no ALPN protocol.
#[derive(Clone, Copy, Debug, Default)]
pub struct Offer {
    /// The highest version to offer.
    pub newest: Option<SslVersion>,
    /// The ciphers for TLS 1.2 and older, in OpenSSL's notation.
    pub ciphers: Option<&'static str>,
    /// The ALPN protocols, each prefixed with its length.
    pub protocols: &'static [u8],
}

/// The result of a TLS handshake.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Handshake {
    /// The protocol version, such as `TLSv1.3`.
    pub version: String,
    pub cipher: String,
    pub http2: bool,
    pub certificate: Option<Certificate>,
    /// OpenSSL's reason why the chain does not lead to a trusted root. The host name is not part of
    /// this check.
    pub distrust: Option<String>,
    /// Whether the handshake was made only to identify the port's protocol, using whichever name
    /// first resolved to the address.
    #[serde(default)]
    pub incidental: bool,
}

impl Stream {
    /// Starts TLS on this connection, with `host` as the SNI if it is a name.
    pub async fn start_tls(self, host: &Host, offer: Offer) -> Result<(Self, Handshake), NetError> {
        self.gate.policy().rules.check_not_excluded(host)?;
        let ssl = new_ssl(host.name(), offer).map_err(|_| NetError::Protocol)?;
        let mut tls_stream = SslStream::new(ssl, self.transport).map_err(|_| NetError::Protocol)?;
        let connecting = Pin::new(&mut tls_stream).connect();
        tokio::time::timeout(self.gate.connect_timeout(), connecting)
            .await?
            .map_err(|error| classify(&error))?;
        let handshake = Handshake::of(tls_stream.ssl(), &self.gate.chains);
        let policy = self.gate.policy();
        let is_name_verified =
            handshake.verifies_host(host, tls_stream.ssl(), policy.settings.session_ca.as_ref());
        Ok((
            Self {
                transport: Box::new(tls_stream),
                is_name_verified,
                ..self
            },
            handshake,
        ))
    }
}

impl Handshake {
    /// Returns whether the certificate names `host`, and is trusted by a public CA or by
    /// `private_ca`.
    fn verifies_host(
        &self,
        host: &Host,
        ssl: &SslRef,
        private_ca: Option<&PemCertificates>,
    ) -> bool {
        let Some((certificate, leaf)) = self.certificate.as_ref().zip(ssl.peer_certificate())
        else {
            return false;
        };
        let is_named = match host {
            Host::Name(name) => certificate.covers(name),
            Host::Address(address) => {
                let octets = match address {
                    IpAddr::V4(address) => address.octets().to_vec(),
                    IpAddr::V6(address) => address.octets().to_vec(),
                };
                leaf.subject_alt_names()
                    .into_iter()
                    .flatten()
                    .any(|name| name.ipaddress() == Some(&octets))
            }
        };
        is_named
            && (self.distrust.is_none()
                || private_ca.is_some_and(|ca| is_trusted_by(&chain(ssl), &ca.certificates)))
    }

    fn of(ssl: &SslRef, chains: &ChainCache) -> Self {
        let ChainVerdict {
            certificate,
            distrust,
        } = chains.verify(&chain(ssl));
        Self {
            version: ssl.version_str().to_owned(),
            cipher: ssl
                .current_cipher()
                .map(|cipher| cipher.name().to_owned())
                .unwrap_or_default(),
            http2: ssl.selected_alpn_protocol() == Some(b"h2"),
            certificate,
            distrust,
            incidental: false,
        }
    }
}

/// Tells a server's rejection of the handshake from a broken connection and from another protocol.
fn classify(error: &openssl::ssl::Error) -> NetError {
    let errors = error
        .ssl_error()
        .map(ErrorStack::errors)
        .unwrap_or_default();
    let reasons: String = errors.iter().filter_map(|error| error.reason()).collect();
    if ["alert", "unrecognized name", "unsupported protocol"]
        .iter()
        .any(|word| reasons.contains(word))
    {
        NetError::TlsRefused
    } else if reasons.is_empty() || reasons.contains("eof") {
        NetError::Broken
    } else {
        NetError::Protocol
    }
}

fn chain(ssl: &SslRef) -> Vec<X509> {
    ssl.peer_cert_chain()
        .into_iter()
        .flatten()
        .map(X509Ref::to_owned)
        .collect()
}

fn new_ssl(name: Option<&DomainName>, offer: Offer) -> Result<Ssl, ErrorStack> {
    let mut ssl = Ssl::new(context()?)?;
    ssl.set_max_proto_version(offer.newest)?;
    if let Some(name) = name {
        ssl.set_hostname(name.as_str())?;
    }
    if let Some(ciphers) = offer.ciphers {
        ssl.set_cipher_list(ciphers)?;
    }
    if !offer.protocols.is_empty() {
        ssl.set_alpn_protos(offer.protocols)?;
    }
    Ok(ssl)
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
        // This context has no trust roots. `ChainCache` verifies the chain after the handshake.
        context.set_verify(SslVerifyMode::NONE);
        context.set_read_ahead(true);
        Ok(context.build())
    });
    CONTEXT.as_ref().map_err(Clone::clone)
}

/// OpenSSL's option for servers that predate secure renegotiation.
const LEGACY_SERVER_CONNECT: u64 = 0x4;
