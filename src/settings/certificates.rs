//! Certificates that are given as the value of a setting.

use std::fmt;
use std::str::FromStr;

use openssl::x509::X509;

/// One or more certificates, kept with the text that they were read from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PemCertificates {
    text: String,
    pub(crate) certificates: Vec<X509>,
}

impl FromStr for PemCertificates {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.contains("PRIVATE KEY") {
            return Err("it holds a private key; give only the certificates");
        }
        let certificates = X509::stack_from_pem(text.as_bytes())
            .ok()
            .filter(|certificates| !certificates.is_empty());
        let certificates = certificates
            .ok_or("give the text of a PEM file, as in session_ca=\"$(cat ca.pem)\"")?;
        Ok(Self {
            text: text.to_owned(),
            certificates,
        })
    }
}

impl fmt::Display for PemCertificates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

crate::model::stored_as_text!(PemCertificates);
