//! Signs and checks JWTs. jsonwebtoken reads them and judges their claims; OpenSSL, which is linked anyway, does the sums.

use jsonwebtoken::crypto::{CryptoProvider, JwtSigner, JwtVerifier, KeyUtils};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::signature::{self, Signer, Verifier};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, DecodingKeyKind, EncodingKey, Header, Validation};
use openssl::bn::{BigNum, BigNumContext};
use openssl::ec::{EcGroup, EcKey, EcPoint};
use openssl::ecdsa::EcdsaSig;
use openssl::error::ErrorStack;
use openssl::hash::{MessageDigest, hash};
use openssl::nid::Nid;
use openssl::pkey::{Id, PKey};
use openssl::rsa::{Padding, Rsa};
use openssl::sign::{self, RsaPssSaltlen};

use crate::model::hmac;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// What a token must show to be taken.
pub(super) struct Expected<'a> {
    pub algorithm: Algorithm,
    pub key: &'a DecodingKey,
    pub issuer: &'a str,
    pub audience: &'a str,
    /// Seconds by which the issuer's clock may differ.
    pub leeway: u64,
}

/// With HS256.
pub(super) fn sign(claims: &impl Serialize, secret: &[u8]) -> jsonwebtoken::errors::Result<String> {
    install();
    jsonwebtoken::encode(&Header::new(Algorithm::HS256), claims, &EncodingKey::from_secret(secret)?)
}

pub(super) fn verify<T: DeserializeOwned>(token: &str, expected: &Expected<'_>) -> Option<T> {
    install();
    let mut validation = Validation::new(expected.algorithm);
    validation.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
    validation.set_issuer(&[expected.issuer]);
    validation.set_audience(&[expected.audience]);
    (validation.leeway, validation.validate_nbf) = (expected.leeway, true);
    let decoded = jsonwebtoken::decode(token, expected.key, &validation);
    decoded.inspect_err(|error| tracing::debug!(%error, "a JWT was refused")).ok().map(|data| data.claims)
}

fn install() {
    static PROVIDER: CryptoProvider = CryptoProvider {
        signer_factory: |algorithm, key| match (algorithm, key.family()) {
            (Algorithm::HS256, AlgorithmFamily::Hmac) => Ok(Box::new(Secret(key.as_bytes().to_vec()))),
            _ => Err(ErrorKind::InvalidAlgorithm.into()),
        },
        // The family must be the key's own, or a public key could be passed off as a shared secret.
        verifier_factory: |algorithm, key| match key.family().algorithms().contains(algorithm) {
            true => Ok(Box::new(Check(*algorithm, key.clone()))),
            false => Err(ErrorKind::InvalidAlgorithm.into()),
        },
        // These turn keys into JWKs, which is never asked for.
        key_utils: KeyUtils::new_unimplemented(),
    };
    // It fails only if it was done before.
    let _ = PROVIDER.install_default();
}

struct Secret(Vec<u8>);

impl Signer<Vec<u8>> for Secret {
    fn try_sign(&self, message: &[u8]) -> Result<Vec<u8>, signature::Error> {
        hmac(&self.0, message).map_err(|_| signature::Error::new())
    }
}

impl JwtSigner for Secret {
    fn algorithm(&self) -> Algorithm {
        Algorithm::HS256
    }
}

struct Check(Algorithm, DecodingKey);

impl Verifier<Vec<u8>> for Check {
    fn verify(&self, message: &[u8], signature: &Vec<u8>) -> Result<(), signature::Error> {
        self.holds(message, signature).unwrap_or(false).then_some(()).ok_or_else(signature::Error::new)
    }
}

impl JwtVerifier for Check {
    fn algorithm(&self) -> Algorithm {
        self.0
    }
}

impl Check {
    fn holds(&self, message: &[u8], signature: &[u8]) -> Result<bool, ErrorStack> {
        use Algorithm::{ES256, ES384, EdDSA, HS256, PS256, PS384, PS512, RS256, RS384, RS512};
        let digest = match self.0 {
            RS384 | PS384 | ES384 => MessageDigest::sha384(),
            RS512 | PS512 => MessageDigest::sha512(),
            _ => MessageDigest::sha256(),
        };
        match (self.0, self.1.kind()) {
            (HS256, DecodingKeyKind::SecretOrDer(secret)) => {
                let right = hmac(secret, message)?;
                Ok(right.len() == signature.len() && openssl::memcmp::eq(&right, signature))
            }
            (RS256 | RS384 | RS512 | PS256 | PS384 | PS512, DecodingKeyKind::RsaModulusExponent { n, e }) => {
                let key = PKey::from_rsa(Rsa::from_public_components(BigNum::from_slice(n)?, BigNum::from_slice(e)?)?)?;
                let mut verifier = sign::Verifier::new(digest, &key)?;
                if matches!(self.0, PS256 | PS384 | PS512) {
                    verifier.set_rsa_padding(Padding::PKCS1_PSS)?;
                    verifier.set_rsa_pss_saltlen(RsaPssSaltlen::DIGEST_LENGTH)?;
                }
                Ok(key.bits() >= MIN_RSA_BITS && verifier.verify_oneshot(signature, message)?)
            }
            (ES256 | ES384, DecodingKeyKind::SecretOrDer(point)) if signature.len() == 2 * digest.size() => {
                let curve =
                    EcGroup::from_curve_name(if self.0 == ES256 { Nid::X9_62_PRIME256V1 } else { Nid::SECP384R1 })?;
                let mut context = BigNumContext::new()?;
                let point = EcPoint::from_bytes(&curve, point, &mut context)?;
                let key = EcKey::from_public_key(&curve, &point)?;
                let (r, s) = signature.split_at(digest.size());
                EcdsaSig::from_private_components(BigNum::from_slice(r)?, BigNum::from_slice(s)?)?
                    .verify(&hash(digest, message)?, &key)
            }
            (EdDSA, DecodingKeyKind::SecretOrDer(point)) => {
                let key = PKey::public_key_from_raw_bytes(point, Id::ED25519)?;
                sign::Verifier::new_without_digest(&key)?.verify_oneshot(signature, message)
            }
            _ => Ok(false),
        }
    }
}

const MIN_RSA_BITS: u32 = 2048;
