//! The names of the attributes that Vedette writes on assets.
//!
//! The names are stored and appear in results, so a variant may be added but never respelt.

use serde_json::Value;

use super::Attributes;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, strum::Display, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Attribute {
    A,
    Aaaa,
    AcceptsAllPorts,
    Advisory,
    AiProducts,
    Api,
    Asn,
    Banner,
    Behind,
    Certificate,
    Check,
    Cname,
    ContentType,
    DeclaredMethods,
    Evidence,
    Forms,
    Gone,
    Headers,
    Holder,
    Http2,
    In,
    Internal,
    Issuer,
    KeyBits,
    Libraries,
    Method,
    Mx,
    Name,
    Names,
    Network,
    NotAfter,
    NotBefore,
    Ns,
    PageType,
    Port,
    Product,
    Protocol,
    Provider,
    Ptr,
    RedirectsTo,
    Registration,
    Requested,
    Resolves,
    Rotating,
    SecondHand,
    Seed,
    SelfSigned,
    Signature,
    Status,
    StatusCode,
    Subject,
    Technologies,
    Title,
    Tls,
    TlsDistrust,
    TlsVersion,
    Txt,
    Unanswered,
    Unchecked,
    Version,
    Versions,
    VirtualHost,
    WafSuspected,
    Wildcard,
}

/// Reads and removes attributes by their typed names.
pub(crate) trait AttributeMap {
    fn value(&self, name: Attribute) -> Option<&Value>;

    fn has(&self, name: Attribute) -> bool {
        self.value(name).is_some()
    }

    fn unset(&mut self, name: Attribute);
}

impl Attribute {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

impl AttributeMap for Attributes {
    fn value(&self, name: Attribute) -> Option<&Value> {
        self.get(name.as_str())
    }

    fn unset(&mut self, name: Attribute) {
        self.shift_remove(name.as_str());
    }
}
