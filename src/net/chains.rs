//! Judges certificate chains. Thousands of names often share one, so each is read and verified once.

use std::collections::HashMap;
use std::sync::LazyLock;

use jiff::Timestamp;
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::stack::Stack;
use openssl::x509::store::{X509Store, X509StoreBuilder};
use openssl::x509::{X509, X509PurposeId, X509StoreContext};
use parking_lot::Mutex;

use super::certificate::Certificate;

/// By the digests of a chain's certificates and the minute, since trust changes with time.
#[derive(Debug, Default)]
pub(super) struct Chains(Mutex<HashMap<Vec<u8>, Judged>>);

#[derive(Clone, Debug, Default)]
pub(super) struct Judged {
    pub(super) certificate: Option<Certificate>,
    pub(super) distrust: Option<String>,
}

impl Chains {
    /// `chain` begins with the server's own certificate.
    pub(super) fn judge(&self, chain: &[X509]) -> Judged {
        let Ok(key) = key(chain) else { return Judged::of(chain) };
        if let Some(known) = self.0.lock().get(&key) {
            return known.clone();
        }
        let judged = Judged::of(chain);
        let mut known = self.0.lock();
        if known.len() >= MOST_KEPT {
            known.clear();
        }
        known.insert(key, judged.clone());
        judged
    }
}

impl Judged {
    fn of(chain: &[X509]) -> Self {
        let distrust = distrust(chain).unwrap_or_else(|_| Some("the chain could not be checked".to_owned()));
        Self { certificate: chain.first().map(|leaf| Certificate::read(leaf)), distrust }
    }
}

/// The trust roots, in DER: those of `SSL_CERT_FILE`, or else the system's.
pub fn roots() -> &'static [Vec<u8>] {
    static ROOTS: LazyLock<Vec<Vec<u8>>> =
        LazyLock::new(|| rustls_native_certs::load_native_certs().certs.iter().map(|root| root.to_vec()).collect());
    &ROOTS
}

fn key(chain: &[X509]) -> Result<Vec<u8>, ErrorStack> {
    let mut key = (Timestamp::now().as_second() / 60).to_be_bytes().to_vec();
    for certificate in chain {
        key.extend_from_slice(&certificate.digest(MessageDigest::sha256())?);
    }
    Ok(key)
}

/// Whether a chain is valid and leads to one of these roots.
pub(super) fn leads_to(chain: &[X509], roots: &[X509]) -> bool {
    store(roots.iter().cloned()).and_then(|store| verify(chain, &store)).is_ok_and(|distrust| distrust.is_none())
}

fn distrust(chain: &[X509]) -> Result<Option<String>, ErrorStack> {
    static STORE: LazyLock<Result<X509Store, ErrorStack>> =
        LazyLock::new(|| store(roots().iter().filter_map(|root| X509::from_der(root).ok())));
    verify(chain, STORE.as_ref().map_err(Clone::clone)?)
}

fn store(mut roots: impl Iterator<Item = X509>) -> Result<X509Store, ErrorStack> {
    let mut store = X509StoreBuilder::new()?;
    store.set_purpose(X509PurposeId::SSL_SERVER)?;
    roots.try_for_each(|root| store.add_cert(root))?;
    Ok(store.build())
}

fn verify(chain: &[X509], store: &X509Store) -> Result<Option<String>, ErrorStack> {
    let Some((leaf, others)) = chain.split_first() else { return Ok(None) };
    let mut issuers = Stack::new()?;
    others.iter().try_for_each(|issuer| issuers.push(issuer.clone()))?;
    X509StoreContext::new()?.init(store, leaf, &issuers, |check| {
        Ok((!check.verify_cert()?).then(|| check.error().error_string().to_owned()))
    })
}

const MOST_KEPT: usize = 128;
