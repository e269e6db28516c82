//! Admits, runs and resumes scans. Everything that must outlive a process is in the store.
//!
//! A run begins in `admission`, or waits in the `queue`, where `schedule` also puts runs. The process
//! that holds a project's lease has a `supervisor` for it, which owns the project's gate and starts a
//! `run_driver` for each run. The driver takes its first tasks from `plan`, executes tasks until none
//! is left, and publishes the draft as a version. With Redis (`broker`), the tasks are executed by
//! other processes instead: see `worker` and `worker_job`.

mod admission;
mod artifact_sink;
mod broker;
mod deprecated;
mod error;
mod estimate;
mod plan;
mod policy;
mod previous_version;
pub mod proof;
pub(crate) mod providers;
mod queue;
mod references;
mod restore;
mod run_driver;
mod schedule;
mod supervisor;
mod tuning;
mod worker;
mod worker_job;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use broker::Broker;
#[allow(deprecated)]
pub use deprecated::*;
pub use error::{PolicyError, StartError};
pub use estimate::Estimate;
use futures_util::future::OptionFuture;
use parking_lot::Mutex;
pub use policy::project_policy;
pub use restore::RestoreMarker;
pub(crate) use schedule::pause_orphaned_schedules;
pub use schedule::{Recurrence, Schedule};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
pub use tuning::{AdjustedTuning, SavedPreset, preset_tuning, requested_tuning};
pub use worker::Worker;

use crate::alerts::AlertSender;
use crate::archive::Archive;
use crate::graph::mirror::Mirror;
use crate::model::ProjectId;
use crate::model::random_word;
use crate::settings::Config;
use crate::store::{self, Artefacts, Store};

pub struct Orchestrator {
    pub artefacts: Artefacts,
    pub mirror: Option<Mirror>,
    pub store: Store,
    pub config: Config,
    /// With one, workers do the tasks of this process's runs.
    broker: Option<Arc<Broker>>,
    /// This process's name on leases.
    holder: String,
    /// For each project that this process sees to, a way to make its keeper look at once.
    keepers: Mutex<HashMap<ProjectId, mpsc::UnboundedSender<oneshot::Sender<()>>>>,
    closing: CancellationToken,
    tracker: TaskTracker,
}

impl Orchestrator {
    pub fn new(store: Store, config: Config) -> Arc<Self> {
        let (keepers, closing, tracker) = Default::default();
        let (artefacts, mirror, broker) = (
            Artefacts::new(&config),
            Mirror::new(&store, &config),
            Broker::of(&config),
        );
        Arc::new(Self {
            artefacts,
            mirror,
            store,
            config,
            broker,
            holder: random_word(),
            keepers,
            closing,
            tracker,
        })
    }

    /// From now on takes up the runs of processes that have ended, starts queued runs, fires schedules, sends
    /// alerts, and keeps the files and the mirror up to date.
    pub fn supervise(self: &Arc<Self>) {
        let this = self.clone();
        self.tracker
            .spawn(async move { this.alert_sender().run().await });
        let this = self.clone();
        self.tracker
            .spawn(self.closing.clone().run_until_cancelled_owned(async move {
                let archive = this.archive();
                tokio::join!(
                    archive.run(),
                    OptionFuture::from(this.mirror.as_ref().map(Mirror::follow))
                );
            }));
        let this = self.clone();
        self.tracker
            .spawn(self.closing.clone().run_until_cancelled_owned(async move {
                loop {
                    let rounds = [
                        this.adopt_runs(None).await,
                        this.fire_schedules().await,
                        this.dispatch().await,
                        this.clear_activations().await,
                    ];
                    for error in rounds.into_iter().filter_map(Result::err) {
                        tracing::warn!(%error, "could not see to the runs that wait");
                    }
                    tokio::time::sleep(ROUND).await;
                }
            }));
    }

    /// Sees to the runs under way, of one project or of all, that no other process is seeing to.
    pub async fn adopt_runs(self: &Arc<Self>, only: Option<&ProjectId>) -> store::Result<()> {
        let unattended = self
            .store
            .begin_read()
            .await?
            .unsupervised_projects(&self.holder)
            .await?;
        unattended
            .iter()
            .filter(|id| only.is_none_or(|only| only == *id))
            .for_each(|id| self.attend(id));
        Ok(())
    }

    /// Returns once this process, if it runs the project's scans, has acted on what the store now says.
    pub async fn sync_project(&self, project_id: &ProjectId) {
        let (done, acted) = oneshot::channel();
        if self
            .keepers
            .lock()
            .get(project_id)
            .is_some_and(|keeper| keeper.send(done).is_ok())
        {
            // A keeper that has ended or is held up sends nothing either.
            let _ = tokio::time::timeout(Duration::from_secs(2), acted).await;
        }
    }

    /// Whether Redis answers. `None` without it.
    pub async fn ping_redis(&self) -> Option<bool> {
        Some(self.broker.as_ref()?.ping().await.is_ok())
    }

    /// Leaves its runs as they are, for the next process to take up at once.
    pub async fn close(&self) {
        self.closing.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }

    pub(crate) fn alert_sender(&self) -> AlertSender<'_> {
        AlertSender {
            store: &self.store,
            config: &self.config,
            closing: &self.closing,
        }
    }

    pub fn archive(&self) -> Archive<'_> {
        Archive {
            store: &self.store,
            artefacts: &self.artefacts,
            home: &self.config.home,
        }
    }

    fn attend(self: &Arc<Self>, project_id: &ProjectId) {
        let mut keepers = self.keepers.lock();
        if keepers
            .get(project_id)
            .is_none_or(mpsc::UnboundedSender::is_closed)
            && !self.closing.is_cancelled()
        {
            let (nudge, nudges) = mpsc::unbounded_channel();
            keepers.insert(project_id.to_owned(), nudge);
            self.tracker.spawn(supervisor::supervise(
                self.clone(),
                project_id.to_owned(),
                nudges,
            ));
        }
    }
}

const ROUND: Duration = Duration::from_millis(500);
