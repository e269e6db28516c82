//! Generates throwaway server certificates: one for each scanner proxy, and those of the servers in
//! `loopback`.

use jiff::Timestamp;
use openssl::asn1::Asn1Time;
use openssl::bn::BigNum;
use openssl::ec::{EcGroup, EcKey};
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::rsa::Rsa;
use openssl::ssl::{SslContext, SslContextBuilder, SslMethod};
use openssl::x509::extension::SubjectAlternativeName;
use openssl::x509::{X509, X509Name};

/// The description of a certificate to generate. No client trusts the result by default.
#[derive(Clone, Debug)]
pub struct CertificateSpec {
    /// The DNS names for the subject alternative names. The first is also the common name.
    pub names: Vec<String>,
    /// The days until it expires. A negative number gives an expired certificate.
    pub days_left: i64,
    /// The issuer's common name, or `None` for a self-signed certificate. The issuer's key is
    /// generated and discarded, so nothing trusts it.
    pub issuer: Option<String>,
    /// The length of the whole validity period, in days.
    pub days_valid: i64,
    /// The size of an RSA key, or `None` for a P-256 key.
    pub rsa_bits: Option<u32>,
    /// Whether the certificate is signed with SHA-1 instead of SHA-256.
    pub sha1: bool,
}

impl CertificateSpec {
    /// Describes a currently valid certificate for `names`, with a P-256 key.
    pub fn new(names: &[&str]) -> Self {
        let names = names.iter().map(|name| (*name).to_owned()).collect();
        Self {
            names,
            days_left: 80,
            issuer: Some("Loopback CA".to_owned()),
            days_valid: 90,
            rsa_bits: None,
            sha1: false,
        }
    }

    /// Generates the key and the certificate, and returns a TLS server context that presents them.
    pub fn tls(&self) -> Result<SslContextBuilder, ErrorStack> {
        let key = self.rsa_bits.map_or_else(generate_p256_key, |bits| {
            PKey::from_rsa(Rsa::generate(bits)?)
        })?;
        let subject = self.names.first().map_or("localhost", String::as_str);
        let end = Timestamp::now().as_second() + self.days_left * SECONDS_PER_DAY;
        let mut certificate = X509::builder()?;
        certificate.set_version(2)?;
        certificate.set_serial_number(&*BigNum::from_u32(rand::random())?.to_asn1_integer()?)?;
        certificate.set_subject_name(&*common_name(subject)?)?;
        certificate.set_issuer_name(&*common_name(self.issuer.as_deref().unwrap_or(subject))?)?;
        certificate.set_not_before(&*Asn1Time::from_unix(
            end - self.days_valid * SECONDS_PER_DAY,
        )?)?;
        certificate.set_not_after(&*Asn1Time::from_unix(end)?)?;
        certificate.set_pubkey(&key)?;
        let mut names = SubjectAlternativeName::new();
        for name in &self.names {
            names.dns(name);
        }
        certificate.append_extension(names.build(&certificate.x509v3_context(None, None))?)?;
        let signer = if self.issuer.is_some() {
            generate_p256_key()?
        } else {
            key.clone()
        };
        certificate.sign(
            &signer,
            if self.sha1 {
                MessageDigest::sha1()
            } else {
                MessageDigest::sha256()
            },
        )?;
        let mut context = SslContext::builder(SslMethod::tls_server())?;
        if self.sha1 || self.rsa_bits.is_some() {
            // OpenSSL refuses to serve a weak key or signature at its default security level.
            context.set_security_level(0);
        }
        context.set_certificate(&certificate.build())?;
        context.set_private_key(&key)?;
        Ok(context)
    }
}

fn generate_p256_key() -> Result<PKey<Private>, ErrorStack> {
    PKey::from_ec_key(EcKey::generate(&*EcGroup::from_curve_name(
        Nid::X9_62_PRIME256V1,
    )?)?)
}

fn common_name(text: &str) -> Result<X509Name, ErrorStack> {
    let mut name = X509Name::builder()?;
    name.append_entry_by_nid(Nid::COMMONNAME, text)?;
    Ok(name.build())
}

const SECONDS_PER_DAY: i64 = 86_400;
