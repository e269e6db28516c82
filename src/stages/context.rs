//! What the stages of one run share.

use std::fmt::Display;
use std::slice;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::Semaphore;

use super::board::{Board, POSTERS};
use super::shared_scripts::SharedScripts;
use super::view::{self, Monitor};
use super::warm::WarmSites;
use super::wildcard::Wildcards;
use super::{Memory, Output};
use crate::advice::Advisor;
use crate::checks;
use crate::feeds::Feeds;
use crate::inspect::technologies::Fingerprints;
use crate::model::NewFile;
use crate::model::text::quoted;
use crate::net::{Gate, socket_budget};
use crate::plugins::Scanners;
use crate::settings::{Config, Settings, SettingsError, word_lists};
use crate::sources::{self, Driver};

pub struct Context {
    pub gate: Arc<Gate>,
    /// As they were when the run began. Scope and ceiling are the gate's, and can change under a run.
    pub settings: Settings,
    /// In a worker, which sees only a part of the run: notes go back with the result, for the one board.
    pub relays_notes: bool,
    pub(super) memory: Box<dyn Memory>,
    pub(super) resolvers: Arc<Monitor<view::Resolvers>>,
    pub(super) path: Monitor<view::Path>,
    pub(super) sources: Driver,
    pub(super) advisor: Advisor,
    pub(super) scanners: Scanners,
    /// `None` outside a stored run.
    pub(super) shelf: Option<Box<dyn Shelf>>,
    pub(super) wildcards: Wildcards,
    pub(super) words: Vec<String>,
    pub(super) ports: Vec<u16>,
    pub(super) path_words: Vec<String>,
    pub(super) parameter_words: Vec<String>,
    pub(super) host_words: Vec<String>,
    pub(super) fingerprints: Fingerprints,
    pub(super) feeds: Feeds,
    board: Board,
    pub(super) shared_scripts: SharedScripts,
    pub(super) warm: WarmSites,
    /// Held by each crawl that has a large body in memory.
    pub(super) large_bodies: Semaphore,
    /// Held by each sweep of the whole port list, and by each look at a few ports.
    pub(super) sweeps: Semaphore,
    pub(super) glances: Semaphore,
}

/// Where a run's files go.
pub trait Shelf: Send + Sync {
    /// False if the file could not be stored.
    fn keep(&self, about: NewFile, content: Vec<u8>) -> BoxFuture<'_, bool>;
}

impl Context {
    pub fn new(
        gate: Arc<Gate>,
        settings: Settings,
        config: &Config,
        memory: Box<dyn Memory>,
    ) -> Result<Self, SettingsError> {
        let references = memory.references();
        let resolvers = Arc::new(Monitor::new(&gate, &settings, view::Resolvers::new(references.names)));
        Ok(Self {
            relays_notes: false,
            wildcards: Wildcards::new(gate.clone(), resolvers.clone()),
            resolvers,
            path: Monitor::new(&gate, &settings, view::Path::new(references.services)),
            memory,
            sources: Driver::new(gate.clone(), config, &settings),
            advisor: Advisor::new(config, &settings, "", ""),
            scanners: Scanners::new(config, &settings)?,
            shelf: None,
            gate,
            words: Self::words(&settings, config)?,
            ports: settings.ports.ports(),
            path_words: first_words(config, &settings.path_list, word_lists::PATHS, settings.max_path_words)?,
            parameter_words: first_words(config, &settings.parameter_list, PARAMETERS, settings.max_parameter_words)?,
            host_words: first_words(config, &settings.word_list, LABELS, settings.max_virtual_hosts)?,
            fingerprints: fingerprints(config)?,
            feeds: Feeds::open(&config.home),
            board: Board::default(),
            shared_scripts: SharedScripts::default(),
            warm: WarmSites::new(settings.at_once(WARM_SITES, socket_budget())),
            large_bodies: Semaphore::new(LARGE_BODIES_AT_ONCE),
            sweeps: Semaphore::new(settings.at_once(ADDRESSES_AT_ONCE, socket_budget())),
            glances: Semaphore::new(settings.at_once(ADDRESSES_AT_ONCE, socket_budget())),
            settings,
        })
    }

    /// Makes it the context of a stored run.
    pub fn for_run(self, config: &Config, org_id: &str, run_id: &str, shelf: Box<dyn Shelf>) -> Self {
        Self { advisor: Advisor::new(config, &self.settings, org_id, run_id), shelf: Some(shelf), ..self }
    }

    /// Posts the notes that a task of this kind has left in its result, and leaves there those that are new.
    pub async fn post_relayed(&self, kind: &str, out: &mut Output) {
        if POSTERS.contains(&kind) && !out.result.is_empty() {
            let notes = serde_json::from_str(&std::mem::take(&mut out.result)).unwrap_or_default();
            let new = self.board.post(&self.settings, &*self.memory, notes, out).await;
            out.leave_notes(&new);
        }
    }

    /// Checks that all which the settings name exists.
    pub fn check(settings: &Settings, config: &Config) -> Result<(), SettingsError> {
        Scanners::new(config, settings)?;
        let sources: Vec<&str> = sources::ALL.iter().map(|source| source.id).collect();
        let lists = word_lists::registered(&config.home);
        let lists: Vec<&str> = lists.iter().map(String::as_str).collect();
        let named = [
            ("sources_off", settings.sources_off.as_slice(), &sources),
            ("checks_off", settings.checks_off.as_slice(), &checks::switches().collect()),
            ("word_list", slice::from_ref(&settings.word_list), &lists),
            ("path_list", slice::from_ref(&settings.path_list), &lists),
            ("parameter_list", slice::from_ref(&settings.parameter_list), &lists),
        ];
        for (setting, names, known) in named {
            if let Some(name) = names.iter().find(|name| !known.contains(&name.as_str())) {
                return Err(SettingsError(format!(
                    "{setting}: {} is unknown; there are {}",
                    quoted(name),
                    known.join(", ")
                )));
            }
        }
        Ok(())
    }

    /// The labels that a run with these settings tries in each branch.
    pub fn words(settings: &Settings, config: &Config) -> Result<Vec<String>, SettingsError> {
        first_words(config, &settings.word_list, LABELS, settings.max_words)
    }
}

fn first_words(config: &Config, list: &str, built_in: &str, most: u32) -> Result<Vec<String>, SettingsError> {
    let mut words = word_lists::load(&config.home, list, built_in)?;
    words.truncate(most as usize);
    words.shrink_to_fit();
    Ok(words)
}

/// The built-in rules, and over them those of `fingerprints/*.json` in the home, in the order of their names.
fn fingerprints(config: &Config) -> Result<Fingerprints, SettingsError> {
    let listed = std::fs::read_dir(config.home.join("fingerprints")).into_iter().flatten().flatten();
    let mut files: Vec<_> =
        listed.map(|file| file.path()).filter(|path| path.extension() == Some("json".as_ref())).collect();
    files.sort();
    let mut fingerprints = Fingerprints::built_in().clone();
    for file in files {
        let wrong =
            |error: &dyn Display| SettingsError(format!("{}: {error}; mend or remove the file", file.display()));
        let text = std::fs::read_to_string(&file).map_err(|error| wrong(&error))?;
        fingerprints.add(&text).map_err(|error| wrong(&error))?;
    }
    Ok(fingerprints)
}

const LABELS: &str = include_str!("../../data/labels.txt");
const PARAMETERS: &str = include_str!("../../data/parameters.txt");
const ADDRESSES_AT_ONCE: usize = 96;
const WARM_SITES: usize = 48;
const LARGE_BODIES_AT_ONCE: usize = 8;
