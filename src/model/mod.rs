//! The types that every layer shares. This module does no I/O.
//!
//! - Identities: `name`, `site`, `ports` and `id`.
//!
//! - The graph: `asset`, `attribute`, `flags` and `finding`.
//!
//! - What runs report: `run`, `observation`, `evidence`, `coverage` and `file`.
//!
//! - Access control: `permission` and `role`.
//!
//! - Handling untrusted input: [`text`], [`secrets`] and `json`.

mod asset;
mod attribute;
mod coverage;
mod deprecated;
mod evidence;
mod file;
mod finding;
mod flags;
mod id;
pub(crate) mod json;
mod name;
mod observation;
mod pairs;
mod permission;
mod ports;
pub(crate) mod public_suffix;
mod role;
mod run;
pub mod secrets;
mod site;
pub mod text;

pub use asset::{Asset, AssetKey, AssetStatus, AssetType, Attributes, Edge, Relation};
pub use attribute::Attribute;
pub(crate) use attribute::AttributeMap;
pub use coverage::{Gap, GapKind};
#[allow(deprecated)]
pub use deprecated::*;
pub use evidence::{Answers, Places, Proof};
pub(crate) use evidence::{Evidence, is_mass_loss};
pub use file::NewFile;
pub use finding::{Advisory, Finding, FindingStatus, Severity};
pub(crate) use flags::Flags;
pub use id::{OrgId, ProjectId, RunId, VersionId};
pub use name::{DomainName, Host, NameError};
pub use observation::{CompleteEdgeSet, Direction, Observation, Observations, Origin, Presence};
pub use permission::Permission;
pub use ports::{PortList, PortRange};
pub use role::Role;
pub use run::{RunMode, RunState, Stage};
pub use site::{Scheme, Site};

/// Implements `Serialize`, `Deserialize` and `JsonSchema` through `Display` and `FromStr`.
macro_rules! stored_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": "string" })
            }
        }
    };
}
pub(crate) use stored_as_text;

/// Declares an enum whose variants are snake_case words in JSON, SQL and on the command line.
macro_rules! vocabulary {
    ($(#[$meta:meta])* pub enum $name:ident { $($body:tt)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantArray)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case", ascii_case_insensitive)]
        pub enum $name { $($body)* }

        impl $name {
            /// Every value, in order.
            pub const ALL: &'static [Self] = <Self as strum::VariantArray>::VARIANTS;

            /// The word that stands for this value.
            pub fn as_str(self) -> &'static str {
                self.into()
            }
        }
    };
}
pub(crate) use vocabulary;

/// Returns the current time, truncated to the millisecond precision of the store.
pub fn now() -> jiff::Timestamp {
    jiff::Timestamp::from_millisecond(jiff::Timestamp::now().as_millisecond()).unwrap_or_default()
}

/// Returns the SHA-256 of `bytes` in lower-case hexadecimal.
pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(openssl::sha::sha256(bytes))
}

/// Returns the HMAC-SHA-256 of `message`.
pub fn hmac(key: &[u8], message: &[u8]) -> Result<Vec<u8>, openssl::error::ErrorStack> {
    let key = openssl::pkey::PKey::hmac(key)?;
    openssl::sign::Signer::new(openssl::hash::MessageDigest::sha256(), &key)?
        .sign_oneshot_to_vec(message)
}

/// Returns twelve random letters and digits that begin with a letter, for use as a unique label,
/// path or id.
pub fn random_word() -> String {
    const ALPHABET: &[u8] = b"abcdefghijklmnopqrstuvwxyz0123456789";
    let pick = |among: usize| char::from(ALPHABET[rand::random_range(..among)]);
    (0..12)
        .map(|place| pick(if place == 0 { 26 } else { 36 }))
        .collect()
}
