//! The settings of a project, their presets, and the configuration of a home.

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

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SettingsError(pub String);
