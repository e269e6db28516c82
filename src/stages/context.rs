//! What the stages of one run share.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::wildcard::Wildcards;
use crate::model::{AssetKey, Relation};
use crate::net::Gate;
use crate::settings::{Config, Settings, SettingsError, word_lists};
use crate::sources::Driver;

pub struct Context {
    pub gate: Arc<Gate>,
    /// As they were when the run began. Scope and ceiling are the gate's, and can change under a run.
    pub settings: Settings,
    pub(super) memory: Box<dyn Memory>,
    pub(super) sources: Driver,
    pub(super) wildcards: Wildcards,
    pub(super) words: Vec<String>,
    pub(super) ports: Vec<u16>,
}

/// What the version before this run held. It says where to look again, and vouches for nothing.
pub trait Memory: Send + Sync {
    /// The assets that `asset` links to. If they cannot be read there are none, and so nothing is removed.
    fn linked<'a>(&'a self, asset: &'a AssetKey, relation: Relation) -> BoxFuture<'a, Vec<AssetKey>>;
}

impl Context {
    pub fn new(
        gate: Arc<Gate>,
        settings: Settings,
        config: &Config,
        memory: Box<dyn Memory>,
    ) -> Result<Self, SettingsError> {
        Ok(Self {
            gate,
            memory,
            sources: Driver::new(config.source_urls.clone()),
            wildcards: Wildcards::default(),
            words: Self::words(&settings, config)?,
            ports: settings.ports.ports(),
            settings,
        })
    }

    /// The labels that a run with these settings tries in each branch.
    pub fn words(settings: &Settings, config: &Config) -> Result<Vec<String>, SettingsError> {
        let mut words = word_lists::load(&config.home, &settings.word_list, include_str!("../../data/labels.txt"))?;
        words.truncate(settings.max_words as usize);
        Ok(words)
    }
}
