//! An OAuth issuer on loopback. It writes its JWTs with OpenSSL alone, so that it shares no code
//! with what checks them.

use openssl::bn::BigNumContext;
use openssl::ec::{EcGroup, EcKey, PointConversionForm};
use openssl::ecdsa::EcdsaSig;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::rsa::{Padding, Rsa};
use openssl::sign::{RsaPssSaltlen, Signer};
use serde_json::{Value, json};
use vedette::loopback::{StubResponse, WebServer};
use vedette::model::Permission;

pub(super) const NAME: &str = "https://id.acme.test";
pub(super) const RESOURCE: &str = "https://vedette.acme.test/mcp";

pub(super) struct Issuer {
    pub web: WebServer,
    pub rsa: PKey<Private>,
    pub ec: PKey<Private>,
    pub ed: PKey<Private>,
    /// An RSA key that is published, but too short to be trusted.
    pub short: PKey<Private>,
}

impl Issuer {
    pub(super) async fn new() -> Self {
        let [rsa, short] = [2048, 1024].map(|bits| Rsa::generate(bits).unwrap());
        let (ec, ed) = (ec_key(), PKey::generate_ed25519().unwrap());
        let (curve, mut context) = (ec.ec_key().unwrap(), BigNumContext::new().unwrap());
        let point = curve
            .public_key()
            .to_bytes(
                curve.group(),
                PointConversionForm::UNCOMPRESSED,
                &mut context,
            )
            .unwrap();
        let of_rsa = |id, key: &Rsa<Private>| {
            json!({
                "kid": id,
                "kty": "RSA",
                "n": encode(&key.n().to_vec()),
                "e": encode(&key.e().to_vec())
            })
        };
        let keys = json!({ "keys": [
            of_rsa("rsa", &rsa),
            of_rsa("short", &short),
            {
                "kid": "ec",
                "kty": "EC",
                "crv": "P-256",
                "x": encode(&point[1..33]),
                "y": encode(&point[33..])
            },
            {
                "kid": "ed",
                "kty": "OKP",
                "crv": "Ed25519",
                "x": encode(&ed.raw_public_key().unwrap())
            },
            { "kid": "shared", "kty": "oct", "k": encode(b"published") },
            { "kid": "future", "kty": "unheard-of" },
        ] });
        let web = WebServer::start(None, move |_| {
            StubResponse::new(200, "application/json", keys.to_string())
        })
        .await
        .unwrap();
        Self {
            web,
            rsa: PKey::from_rsa(rsa).unwrap(),
            short: PKey::from_rsa(short).unwrap(),
            ec,
            ed,
        }
    }

    pub(super) fn toml(&self) -> String {
        let keys = format!("http://127.0.0.1:{}/keys", self.web.port);
        format!("[server.oauth]\nissuer = '{NAME}'\njwks_url = '{keys}'\nresource = '{RESOURCE}'")
    }

    /// Returns a valid token with every scope, with `changes` applied to its claims. `null` removes
    /// a claim.
    pub(super) fn token(&self, subject: &str, changes: Value) -> String {
        jwt("RS256", "rsa", &self.rsa, &claims(subject, changes))
    }
}

pub(super) fn claims(subject: &str, changes: Value) -> Value {
    let scope = Permission::ALL
        .iter()
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(" ");
    let mut claims = json!({
        "iss": NAME,
        "aud": RESOURCE,
        "sub": subject,
        "exp": now() + 3600,
        "scope": scope
    });
    claims
        .as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    claims
        .as_object_mut()
        .unwrap()
        .retain(|_, value| !value.is_null());
    claims
}

pub(super) fn jwt(algorithm: &str, key_id: &str, key: &PKey<Private>, claims: &Value) -> String {
    let header = json!({ "typ": "JWT", "alg": algorithm, "kid": key_id });
    let message = format!(
        "{}.{}",
        encode(header.to_string().as_bytes()),
        encode(claims.to_string().as_bytes())
    );
    let mut signer = match algorithm {
        "EdDSA" => Signer::new_without_digest(key),
        "RS512" | "HS512" => Signer::new(MessageDigest::sha512(), key),
        _ if algorithm.eq_ignore_ascii_case("none") => return format!("{message}."),
        _ => Signer::new(MessageDigest::sha256(), key),
    }
    .unwrap();
    if algorithm == "PS256" {
        signer.set_rsa_padding(Padding::PKCS1_PSS).unwrap();
        signer
            .set_rsa_pss_saltlen(RsaPssSaltlen::DIGEST_LENGTH)
            .unwrap();
    }
    let mut signature = signer.sign_oneshot_to_vec(message.as_bytes()).unwrap();
    if algorithm == "ES256" {
        let pair = EcdsaSig::from_der(&signature).unwrap();
        signature = [pair.r(), pair.s()]
            .map(|half| half.to_vec_padded(32).unwrap())
            .concat();
    }
    format!("{message}.{}", encode(&signature))
}

pub(super) fn ec_key() -> PKey<Private> {
    PKey::from_ec_key(
        EcKey::generate(&EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap()).unwrap(),
    )
    .unwrap()
}

pub(super) fn encode(bytes: &[u8]) -> String {
    openssl::base64::encode_block(bytes)
        .replace('+', "-")
        .replace('/', "_")
        .replace('=', "")
}

pub(super) fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}
