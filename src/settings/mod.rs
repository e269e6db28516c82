//! The settings of a project, their presets, and the configuration of a home.
//!
//! [`Config`] (`config`, with `keys`, `model` and `urls`) applies to a whole home and comes from
//! the environment and `vedette.toml`. [`Settings`] apply to one project. `registry` declares them,
//! `layers` separates the operator's from the tuning, [`presets`] names sets of tuning, and `text`
//! parses them from a command line. `header`, `certificates` and [`word_lists`] hold types of
//! values.

mod certificates;
mod config;
mod header;
mod keys;
mod layers;
mod model;
pub mod presets;
#[cfg(test)]
mod reference;
mod registry;
mod text;
mod urls;
pub mod word_lists;

pub use certificates::PemCertificates;
pub use config::{Config, OauthConfig, ServerConfig};
pub use header::{Header, HeaderText};
pub use keys::{KeySet, Keys};
pub use layers::{OperatorSettings, Tuning};
pub use model::{Hook, HookMode, ModelApi, ModelConfig};
pub use registry::{Overrides, ResolverAddress, Settings};
pub use urls::{BucketUrl, Neo4jUrl, ServiceUrl};

/// An invalid setting or configuration, with a message for the user.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SettingsError(pub String);
