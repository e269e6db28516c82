//! Admits, runs and resumes scans. Everything that must outlive a process is in the store.
//!
//! # The life of a run
//!
//! - **Admission.** [`Orchestrator::start`] (`admission.rs`) checks the scope, the ownership proofs
//!   (`proof.rs`), the time window and the capacity, and picks the run's settings (`tuning.rs`). A
//!   run that has to wait goes to `queue.rs`, where `schedule.rs` also puts runs.
//!
//! - **Supervision.** The process that holds the project's lease runs one `ProjectSupervisor`
//!   (`supervisor.rs`). It keeps the project's gate in step with the stored scope and settings
//!   (`policy.rs`, `providers.rs`), and starts or cancels one `RunDriver` for each active run.
//!
//! - **Planning.** The driver (`run_driver/mod.rs`) builds the context of the stages, through
//!   which they read earlier results (`previous_version.rs`, `references.rs`) and store files
//!   (`artifact_sink.rs`). It takes the first tasks from `plan.rs`.
//!
//! - **Execution.** The `Executor` (`run_driver/executor.rs`) runs tasks and commits their results
//!   to the run's draft in batches, along with the tasks that follow from them, until none is left.
//!   With Redis (`broker.rs`), other processes run the tasks: see `run_driver/worker_pool.rs` for
//!   this side, and `worker.rs` and `worker_job.rs` for theirs.
//!
//! - **Publication.** `RunDriver::finish` publishes the draft as a version with `graph::publish`.
//!   The same transaction queues the alerts and marks the result files as pending.
//!
//! To pause or stop a run, any process writes the desired state to the store, and the supervisor
//! acts on it. If a process dies, its lease expires and [`Orchestrator::adopt_runs`] resumes its
//! runs from their last commit.
//!
//! Apart from runs, `estimate.rs` forecasts a run's cost and `restore.rs` makes an older version
//! current.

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

/// The entry point for starting runs, and the owner of this process's background tasks.
pub struct Orchestrator {
    pub artefacts: Artefacts,
    pub mirror: Option<Mirror>,
    pub store: Store,
    pub config: Config,
    /// If Redis is configured, worker processes execute the tasks of this process's runs.
    broker: Option<Arc<Broker>>,
    /// The name under which this process holds leases.
    holder: String,
    /// A channel to the supervisor of each project that this process runs. A message makes the
    /// supervisor read the store at once, and is acknowledged when it has.
    supervisors: Mutex<HashMap<ProjectId, mpsc::UnboundedSender<oneshot::Sender<()>>>>,
    /// This token is cancelled when the process shuts down.
    closing: CancellationToken,
    tracker: TaskTracker,
}

impl Orchestrator {
    pub fn new(store: Store, config: Config) -> Arc<Self> {
        Arc::new(Self {
            artefacts: Artefacts::new(&config),
            mirror: Mirror::new(&store, &config),
            broker: Broker::of(&config),
            store,
            config,
            holder: random_word(),
            supervisors: Mutex::default(),
            closing: CancellationToken::new(),
            tracker: TaskTracker::new(),
        })
    }

    /// Starts the background tasks of a server. They adopt the runs of dead processes, start queued
    /// runs, fire schedules, send alerts, and keep the archive and the Neo4j mirror up to date.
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
                    let results = [
                        this.adopt_runs(None).await,
                        this.fire_schedules().await,
                        this.start_queued_runs().await,
                        this.clear_restore_markers().await,
                    ];
                    for error in results.into_iter().filter_map(Result::err) {
                        tracing::warn!(%error, "could not process the waiting runs");
                    }
                    tokio::time::sleep(POLL_INTERVAL).await;
                }
            }));
    }

    /// Takes over the active runs that no other process supervises, in one project or in all.
    pub async fn adopt_runs(self: &Arc<Self>, only: Option<&ProjectId>) -> store::Result<()> {
        let unsupervised = self
            .store
            .begin_read()
            .await?
            .unsupervised_projects(&self.holder)
            .await?;
        for project_id in &unsupervised {
            if only.is_none_or(|only| only == project_id) {
                self.ensure_supervisor(project_id);
            }
        }
        Ok(())
    }

    /// Waits until the project's supervisor, if it is in this process, has acted on the current
    /// state of the store.
    pub async fn sync_project(&self, project_id: &ProjectId) {
        let (done, acted) = oneshot::channel();
        if self
            .supervisors
            .lock()
            .get(project_id)
            .is_some_and(|supervisor| supervisor.send(done).is_ok())
        {
            // A supervisor that has ended or is stuck never replies, so the result is ignored.
            let _ = tokio::time::timeout(Duration::from_secs(2), acted).await;
        }
    }

    /// Returns whether Redis responds, or `None` if it is not configured.
    pub async fn ping_redis(&self) -> Option<bool> {
        Some(self.broker.as_ref()?.ping().await.is_ok())
    }

    /// Shuts down. Active runs keep their state, and their leases are released so that the next
    /// process can adopt them at once.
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

    /// Starts a supervisor for the project, unless this process has one or is shutting down.
    fn ensure_supervisor(self: &Arc<Self>, project_id: &ProjectId) {
        let mut supervisors = self.supervisors.lock();
        if supervisors
            .get(project_id)
            .is_none_or(mpsc::UnboundedSender::is_closed)
            && !self.closing.is_cancelled()
        {
            let (wakeup, wakeups) = mpsc::unbounded_channel();
            supervisors.insert(project_id.to_owned(), wakeup);
            self.tracker.spawn(supervisor::supervise(
                self.clone(),
                project_id.to_owned(),
                wakeups,
            ));
        }
    }
}

const POLL_INTERVAL: Duration = Duration::from_millis(500);
