//! Caches the analysis of scripts that several sites load.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use url::Url;

use crate::inspect::scripts::Reference;
use crate::inspect::technologies::Technology;

/// Scripts that sites load from another in-scope host. Each is fetched once, however many sites
/// load it.
#[derive(Default)]
pub(super) struct SharedScripts(Mutex<HashMap<Url, Arc<OnceCell<ScriptAnalysis>>>>);

/// What a script reveals about the site that runs it. Its secrets are not included, because they
/// are reported on the site that serves it.
#[derive(Default)]
pub(super) struct ScriptAnalysis {
    pub(super) references: Vec<Reference>,
    pub(super) technologies: Vec<Technology>,
    /// The in-scope names in the script, separated by spaces.
    pub(super) names: String,
}

impl SharedScripts {
    pub(super) fn cell(&self, url: &Url) -> Arc<OnceCell<ScriptAnalysis>> {
        let mut cells = self.0.lock();
        if cells.len() >= MAX_SHARED && !cells.contains_key(url) {
            cells.clear();
        }
        cells.entry(url.clone()).or_default().clone()
    }
}

const MAX_SHARED: usize = 256;
