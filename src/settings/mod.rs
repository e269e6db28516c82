//! The settings of a project, their presets, and the configuration of a home.

mod config;
mod engines;
mod header;
mod keys;
mod model;
pub mod presets;
#[cfg(test)]
mod reference;
mod registry;
mod text;
pub mod word_lists;

pub use config::{Config, OauthConfig, ServerConfig, ServiceUrl};
pub use engines::{BucketUrl, Neo4jUrl};
pub use header::{Header, HeaderText};
pub use keys::{KeySet, Keys};
pub use model::{Hook, HookMode, ModelApi, ModelConfig};
pub use registry::{Overrides, ResolverAddress, Settings};

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SettingsError(pub String);
