//! What the tasks of one run share.
//!
//! A [`Context`] holds all of it, and only the dispatcher sees the whole. A stage is handed the
//! part for its kind of work: [`DnsContext`], [`WebContext`] or [`ScannerContext`]. Each of those
//! dereferences to the [`StageContext`] that every stage may use.

use std::fmt::Display;
use std::ops::Deref;
use std::slice;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::Semaphore;

use super::connection_cache::ConnectionCache;
use super::network_health::{self, HealthMonitor};
use super::shared_scripts::SharedScripts;
use super::shared_state::{KINDS_WITH_FACTS, SharedState};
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

/// Everything that the tasks of one run share.
pub struct Context {
    /// True in a worker, which sees only part of the run. The facts that a task shares (its
    /// "notes") then travel with its result to the process that drives the run.
    pub relays_notes: bool,
    common: Arc<StageContext>,
    pub(super) dns: Arc<DnsContext>,
    pub(super) web: WebContext,
    pub(super) external: ScannerContext,
    shared_state: SharedState,
    /// Each scan of the whole port list holds a permit.
    pub(super) full_scans: Semaphore,
    /// Each scan of a few ports holds a permit.
    pub(super) small_scans: Semaphore,
}

/// What every stage may use: the gate, the settings, the previous version, and the data that
/// decides which tasks follow from a discovery.
pub struct StageContext {
    pub gate: Arc<Gate>,
    /// The settings as they were when the run began. The scope and the ceiling are the gate's, and
    /// can change during a run.
    pub settings: Settings,
    pub(super) previous: Box<dyn PreviousVersion>,
    pub(super) connectivity: HealthMonitor<network_health::Connectivity>,
    /// The `ports` setting as a list.
    pub(super) ports: Vec<u16>,
    pub(super) sources: ProviderClient,
    pub(super) scanners: Scanners,
    pub(super) feeds: Feeds,
}

/// The context of the stages that look up and guess names.
pub(super) struct DnsContext {
    common: Arc<StageContext>,
    pub(super) resolvers: Arc<HealthMonitor<network_health::ResolverHealth>>,
    pub(super) wildcards: Wildcards,
    pub(super) words: Vec<String>,
}

/// The context of the stages that send HTTP requests.
pub(super) struct WebContext {
    common: Arc<StageContext>,
    pub(super) advisor: Arc<Advisor>,
    pub(super) fingerprints: Fingerprints,
    pub(super) path_words: Vec<String>,
    pub(super) parameter_words: Vec<String>,
    pub(super) host_words: Vec<String>,
    pub(super) shared_scripts: SharedScripts,
    pub(super) connections: ConnectionCache,
    /// False in a worker, where another process may be the one that crawls a site.
    pub(super) keeps_connections: bool,
    /// Each crawl that has a large body in memory holds a permit.
    pub(super) large_bodies: Semaphore,
}

/// The context of the stage that runs external scanners.
pub(super) struct ScannerContext {
    common: Arc<StageContext>,
    pub(super) advisor: Arc<Advisor>,
    /// Names that a scanner guesses are tested for wildcards, like the built-in guesses.
    pub(super) dns: Arc<DnsContext>,
    /// Stores the scanners' output files. It is `None` outside a stored run.
    pub(super) artifacts: Option<Box<dyn ArtifactSink>>,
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

/// Stores the files that a run produces, such as screenshots and raw scanner output.
pub trait ArtifactSink: Send + Sync {
    /// Stores one file, and returns `false` if that failed.
    fn keep(&self, about: NewFile, content: Vec<u8>) -> BoxFuture<'_, bool>;
}

impl Context {
    pub fn new(
        gate: Arc<Gate>,
        settings: Settings,
        config: &Config,
        previous: Box<dyn PreviousVersion>,
    ) -> Result<Self, SettingsError> {
        let references = previous.references();
        let common = Arc::new(StageContext {
            previous,
            connectivity: HealthMonitor::new(
                &gate,
                &settings,
                network_health::Connectivity::new(references.services),
            ),
            ports: settings.ports.ports(),
            sources: ProviderClient::new(gate.clone(), config, &settings),
            scanners: Scanners::new(config, &settings)?,
            feeds: Feeds::open(&config.home),
            gate,
            settings,
        });
        let StageContext { gate, settings, .. } = &*common;
        let advisor = Arc::new(Advisor::new(config, settings, "", ""));
        let resolvers = Arc::new(HealthMonitor::new(
            gate,
            settings,
            network_health::ResolverHealth::new(references.names),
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
            full_scans: Semaphore::new(addresses_at_once),
            small_scans: Semaphore::new(addresses_at_once),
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
                connections: ConnectionCache::new(
                    settings.at_once(CACHED_CONNECTIONS, socket_budget()),
                ),
                keeps_connections: true,
                large_bodies: Semaphore::new(LARGE_BODIES_AT_ONCE),
            },
            external: ScannerContext {
                common: common.clone(),
                advisor,
                dns,
                artifacts: None,
            },
            shared_state: SharedState::default(),
            common,
        })
    }

    /// Attaches the context to a stored run, which has a model budget and an artifact sink.
    pub fn for_stored_run(
        mut self,
        config: &Config,
        org_id: &OrgId,
        run_id: &RunId,
        artifacts: Box<dyn ArtifactSink>,
    ) -> Self {
        let advisor = Arc::new(Advisor::new(
            config,
            &self.settings,
            org_id.as_str(),
            run_id.as_str(),
        ));
        self.web.advisor = advisor.clone();
        self.external.advisor = advisor;
        self.external.artifacts = Some(artifacts);
        self
    }

    /// Adapts the context to a worker, which executes only some of a run's tasks.
    pub(crate) fn in_worker(mut self) -> Self {
        self.relays_notes = true;
        self.web.keeps_connections = false;
        self
    }

    /// Adds the facts in a task's result to the run's shared state, and queues the tasks that
    /// follow. Only the facts that were new stay in the result. `kind` is the task's
    /// [`kind`](super::Task::kind).
    pub async fn share_facts(&self, kind: &str, out: &mut TaskOutput) {
        if KINDS_WITH_FACTS.contains(&kind) && !matches!(out.result, TaskResult::None) {
            let facts = std::mem::take(&mut out.result).into_facts();
            let new = self
                .shared_state
                .share(&self.settings, &*self.previous, facts, out)
                .await;
            out.set_facts(&new);
        }
    }

    /// Checks that every scanner, source, check and word list that the settings name exists.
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

    /// Returns the labels that a run with these settings tries under each branch.
    pub fn words(settings: &Settings, config: &Config) -> Result<Vec<String>, SettingsError> {
        first_words(config, &settings.word_list, LABELS, settings.max_words)
    }
}

/// Loads at most `limit` words from the start of a word list.
fn first_words(
    config: &Config,
    list: &str,
    built_in: &str,
    limit: u32,
) -> Result<Vec<String>, SettingsError> {
    let mut words = word_lists::load(&config.home, list, built_in)?;
    words.truncate(limit as usize);
    words.shrink_to_fit();
    Ok(words)
}

/// Loads the built-in fingerprints, then overrides them with `fingerprints/*.json` from the home
/// directory, in order of file name.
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
        let invalid = |error: &dyn Display| {
            SettingsError(format!(
                "{}: {error}; fix or remove the file",
                file.display()
            ))
        };
        let text = std::fs::read_to_string(&file).map_err(|error| invalid(&error))?;
        fingerprints.add(&text).map_err(|error| invalid(&error))?;
    }
    Ok(fingerprints)
}

const LABELS: &str = include_str!("../../data/labels.txt");
const PARAMETERS: &str = include_str!("../../data/parameters.txt");
const ADDRESSES_AT_ONCE: usize = 96;
const CACHED_CONNECTIONS: usize = 48;
const LARGE_BODIES_AT_ONCE: usize = 8;
