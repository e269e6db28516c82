//! What the tasks of one run share.
//!
//! A [`Context`] holds all of it, and only the dispatcher sees the whole. A stage is handed the part for
//! its kind of work: [`DnsContext`], [`WebContext`] or [`ScannerContext`]. Each of those
//! dereferences to the [`StageContext`] that every stage may use.

use std::fmt::Display;
use std::ops::Deref;
use std::slice;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::Semaphore;

use super::board::{Board, POSTERS};
use super::shared_scripts::SharedScripts;
use super::view::{self, Monitor};
use super::warm::WarmSites;
use super::wildcard::Wildcards;
use super::{PreviousVersion, TaskOutput, TaskResult};
use crate::advice::Advisor;
use crate::checks;
use crate::feeds::Feeds;
use crate::inspect::technologies::Fingerprints;
use crate::model::NewFile;
use crate::model::OrgId;
use crate::model::RunId;
use crate::model::text::quoted;
use crate::net::{Gate, socket_budget};
use crate::scanners::Scanners;
use crate::settings::{Config, Settings, SettingsError, word_lists};
use crate::sources::{self, ProviderClient};

pub struct Context {
    /// Set in a worker, which sees only a part of the run. A task's notes then go back with its result, to
    /// the process that drives the run.
    pub relays_notes: bool,
    common: Arc<StageContext>,
    pub(super) dns: Arc<DnsContext>,
    pub(super) web: WebContext,
    pub(super) external: ScannerContext,
    board: Board,
    /// Each scan of the whole port list holds a permit.
    pub(super) sweeps: Semaphore,
    /// Each scan of a few ports holds a permit.
    pub(super) glances: Semaphore,
}

/// What every stage may use: the gate, the settings, the previous version, and what it takes to decide
/// which tasks follow from a discovery.
pub struct StageContext {
    pub gate: Arc<Gate>,
    /// The settings as they were when the run began. The scope and the ceiling are the gate's, and can
    /// change during a run.
    pub settings: Settings,
    pub(super) memory: Box<dyn PreviousVersion>,
    pub(super) path: Monitor<view::Path>,
    /// The `ports` setting as a list.
    pub(super) ports: Vec<u16>,
    pub(super) sources: ProviderClient,
    pub(super) scanners: Scanners,
    pub(super) feeds: Feeds,
}

/// For the stages that look up and guess names.
pub(super) struct DnsContext {
    common: Arc<StageContext>,
    pub(super) resolvers: Arc<Monitor<view::Resolvers>>,
    pub(super) wildcards: Wildcards,
    pub(super) words: Vec<String>,
}

/// For the stages that speak HTTP.
pub(super) struct WebContext {
    common: Arc<StageContext>,
    pub(super) advisor: Arc<Advisor>,
    pub(super) fingerprints: Fingerprints,
    pub(super) path_words: Vec<String>,
    pub(super) parameter_words: Vec<String>,
    pub(super) host_words: Vec<String>,
    pub(super) shared_scripts: SharedScripts,
    pub(super) warm: WarmSites,
    /// False in a worker, where another process may be the one that crawls a site.
    pub(super) keeps_connections: bool,
    /// Each crawl that has a large body in memory holds a permit.
    pub(super) large_bodies: Semaphore,
}

/// For running external scanners.
pub(super) struct ScannerContext {
    common: Arc<StageContext>,
    pub(super) advisor: Arc<Advisor>,
    /// The names that a scanner guesses are checked as the built-in guesses are.
    pub(super) dns: Arc<DnsContext>,
    /// `None` outside a stored run.
    pub(super) shelf: Option<Box<dyn ArtifactSink>>,
}

macro_rules! deref_to_common {
    ($($context:ty),*) => {$(
        impl Deref for $context {
            type Target = StageContext;

            fn deref(&self) -> &StageContext {
                &self.common
            }
        }
    )*};
}
deref_to_common!(Context, DnsContext, WebContext, ScannerContext);

/// Where a run's files go.
pub trait ArtifactSink: Send + Sync {
    /// False if the file could not be stored.
    fn keep(&self, about: NewFile, content: Vec<u8>) -> BoxFuture<'_, bool>;
}

impl Context {
    pub fn new(
        gate: Arc<Gate>,
        settings: Settings,
        config: &Config,
        memory: Box<dyn PreviousVersion>,
    ) -> Result<Self, SettingsError> {
        let references = memory.references();
        let common = Arc::new(StageContext {
            memory,
            path: Monitor::new(&gate, &settings, view::Path::new(references.services)),
            ports: settings.ports.ports(),
            sources: ProviderClient::new(gate.clone(), config, &settings),
            scanners: Scanners::new(config, &settings)?,
            feeds: Feeds::open(&config.home),
            gate,
            settings,
        });
        let StageContext { gate, settings, .. } = &*common;
        let advisor = Arc::new(Advisor::new(config, settings, "", ""));
        let resolvers = Arc::new(Monitor::new(
            gate,
            settings,
            view::Resolvers::new(references.names),
        ));
        let dns = Arc::new(DnsContext {
            common: common.clone(),
            wildcards: Wildcards::new(gate.clone(), resolvers.clone()),
            resolvers,
            words: Self::words(settings, config)?,
        });
        let addresses_at_once = settings.at_once(ADDRESSES_AT_ONCE, socket_budget());
        Ok(Self {
            relays_notes: false,
            dns: dns.clone(),
            sweeps: Semaphore::new(addresses_at_once),
            glances: Semaphore::new(addresses_at_once),
            web: WebContext {
                common: common.clone(),
                advisor: advisor.clone(),
                path_words: first_words(
                    config,
                    &settings.path_list,
                    word_lists::PATHS,
                    settings.max_path_words,
                )?,
                parameter_words: first_words(
                    config,
                    &settings.parameter_list,
                    PARAMETERS,
                    settings.max_parameter_words,
                )?,
                host_words: first_words(
                    config,
                    &settings.word_list,
                    LABELS,
                    settings.max_virtual_hosts,
                )?,
                fingerprints: fingerprints(config)?,
                shared_scripts: SharedScripts::default(),
                warm: WarmSites::new(settings.at_once(WARM_SITES, socket_budget())),
                keeps_connections: true,
                large_bodies: Semaphore::new(LARGE_BODIES_AT_ONCE),
            },
            external: ScannerContext {
                common: common.clone(),
                advisor,
                dns,
                shelf: None,
            },
            board: Board::default(),
            common,
        })
    }

    /// Ties the context to a stored run, which has a model budget and a place for its files.
    pub fn for_stored_run(
        mut self,
        config: &Config,
        org_id: &OrgId,
        run_id: &RunId,
        shelf: Box<dyn ArtifactSink>,
    ) -> Self {
        let advisor = Arc::new(Advisor::new(
            config,
            &self.settings,
            org_id.as_str(),
            run_id.as_str(),
        ));
        self.web.advisor = advisor.clone();
        self.external.advisor = advisor;
        self.external.shelf = Some(shelf);
        self
    }

    /// Makes it the context of a worker, which does only some of a run's tasks.
    pub(crate) fn in_worker(mut self) -> Self {
        self.relays_notes = true;
        self.web.keeps_connections = false;
        self
    }

    /// Posts the notes that a task of this kind has left in its result, and leaves there those that are new.
    pub async fn post_relayed(&self, kind: &str, out: &mut TaskOutput) {
        if POSTERS.contains(&kind) && !matches!(out.result, TaskResult::None) {
            let notes = std::mem::take(&mut out.result).into_notes();
            let new = self
                .board
                .post(&self.settings, &*self.memory, notes, out)
                .await;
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
            (
                "checks_off",
                settings.checks_off.as_slice(),
                &checks::switches().collect(),
            ),
            ("word_list", slice::from_ref(&settings.word_list), &lists),
            ("path_list", slice::from_ref(&settings.path_list), &lists),
            (
                "parameter_list",
                slice::from_ref(&settings.parameter_list),
                &lists,
            ),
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

fn first_words(
    config: &Config,
    list: &str,
    built_in: &str,
    most: u32,
) -> Result<Vec<String>, SettingsError> {
    let mut words = word_lists::load(&config.home, list, built_in)?;
    words.truncate(most as usize);
    words.shrink_to_fit();
    Ok(words)
}

/// The built-in rules, and over them those of `fingerprints/*.json` in the home, in the order of their names.
fn fingerprints(config: &Config) -> Result<Fingerprints, SettingsError> {
    let listed = std::fs::read_dir(config.home.join("fingerprints"))
        .into_iter()
        .flatten()
        .flatten();
    let mut files: Vec<_> = listed
        .map(|file| file.path())
        .filter(|path| path.extension() == Some("json".as_ref()))
        .collect();
    files.sort();
    let mut fingerprints = Fingerprints::built_in().clone();
    for file in files {
        let wrong = |error: &dyn Display| {
            SettingsError(format!(
                "{}: {error}; mend or remove the file",
                file.display()
            ))
        };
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
