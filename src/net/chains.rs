//! Verifies certificate chains. Thousands of names often share a chain, so the results are cached.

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

/// Verdicts, keyed by the digests of a chain's certificates and by the current minute, because
/// validity depends on the time.
#[derive(Debug, Default)]
pub(super) struct ChainCache(Mutex<HashMap<Vec<u8>, ChainVerdict>>);

/// The result of verifying a chain.
#[derive(Clone, Debug, Default)]
pub(super) struct ChainVerdict {
    /// The server's own certificate.
    pub(super) certificate: Option<Certificate>,
    /// Why the chain is not trusted, or `None` if it is.
    pub(super) distrust: Option<String>,
}

impl ChainCache {
    /// Verifies `chain`, which starts with the server's own certificate, against [`roots`].
    pub(super) fn verify(&self, chain: &[X509]) -> ChainVerdict {
        let Ok(key) = cache_key(chain) else {
            return ChainVerdict::of(chain);
        };
        if let Some(cached) = self.0.lock().get(&key) {
            return cached.clone();
        }
        let verdict = ChainVerdict::of(chain);
        let mut cached = self.0.lock();
        if cached.len() >= MAX_CACHED_CHAINS {
            cached.clear();
        }
        cached.insert(key, verdict.clone());
        verdict
    }
}

impl ChainVerdict {
    fn of(chain: &[X509]) -> Self {
        let distrust = system_verification_error(chain)
            .unwrap_or_else(|_| Some("the chain could not be checked".to_owned()));
        Self {
            certificate: chain.first().map(|leaf| Certificate::read(leaf)),
            distrust,
        }
    }
}

/// Returns the trust roots in DER: those in `SSL_CERT_FILE` if it is set, or else the system's.
pub fn roots() -> &'static [Vec<u8>] {
    static ROOTS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
        rustls_native_certs::load_native_certs()
            .certs
            .iter()
            .map(|root| root.to_vec())
            .collect()
    });
    &ROOTS
}

fn cache_key(chain: &[X509]) -> Result<Vec<u8>, ErrorStack> {
    let mut key = (Timestamp::now().as_second() / 60).to_be_bytes().to_vec();
    for certificate in chain {
        key.extend_from_slice(&certificate.digest(MessageDigest::sha256())?);
    }
    Ok(key)
}

/// Returns whether `chain` is valid and ends at one of `roots`.
pub(super) fn is_trusted_by(chain: &[X509], roots: &[X509]) -> bool {
    trust_store(roots.iter().cloned())
        .and_then(|store| verification_error(chain, &store))
        .is_ok_and(|distrust| distrust.is_none())
}

fn system_verification_error(chain: &[X509]) -> Result<Option<String>, ErrorStack> {
    static STORE: LazyLock<Result<X509Store, ErrorStack>> =
        LazyLock::new(|| trust_store(roots().iter().filter_map(|root| X509::from_der(root).ok())));
    verification_error(chain, STORE.as_ref().map_err(Clone::clone)?)
}

fn trust_store(mut roots: impl Iterator<Item = X509>) -> Result<X509Store, ErrorStack> {
    let mut store = X509StoreBuilder::new()?;
    store.set_purpose(X509PurposeId::SSL_SERVER)?;
    roots.try_for_each(|root| store.add_cert(root))?;
    Ok(store.build())
}

/// Returns OpenSSL's reason for rejecting `chain`, or `None` if it has none.
fn verification_error(chain: &[X509], store: &X509Store) -> Result<Option<String>, ErrorStack> {
    let Some((leaf, others)) = chain.split_first() else {
        return Ok(None);
    };
    let mut issuers = Stack::new()?;
    others
        .iter()
        .try_for_each(|issuer| issuers.push(issuer.clone()))?;
    X509StoreContext::new()?.init(store, leaf, &issuers, |check| {
        Ok((!check.verify_cert()?).then(|| check.error().error_string().to_owned()))
    })
}

const MAX_CACHED_CHAINS: usize = 128;
