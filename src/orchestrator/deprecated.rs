//! Names and signatures of earlier releases, kept so that programs written against them compile.

#![allow(deprecated)]

use std::fs::File;
use std::sync::Arc;

use jiff::Timestamp;

use super::{Orchestrator, PolicyError};
use crate::model::{NewFile, OrgId, ProjectId};
use crate::net::Policy;
use crate::settings::Tuning;
use crate::settings::{Config, Overrides, SettingsError};
use crate::store::{self, ArtefactError, FileRecord, Project, ReadTx, Run};

#[deprecated(note = "moved to `vedette::alerts`")]
pub mod alerts {
    pub use crate::alerts::{Channel, DeliveryAttempt as Attempt, Format, Subscription};
}

#[deprecated(note = "moved to `vedette::system`")]
pub mod memory {
    pub use crate::system::MemoryStatus as Memory;

    pub const FULL_RUN: u64 = crate::orchestrator::admission::FULL_RUN_MEMORY;
    pub const PARTIAL_RUN: u64 = crate::orchestrator::admission::PARTIAL_RUN_MEMORY;
}

#[deprecated(note = "moved to `vedette::credentials`")]
pub mod sessions {
    pub use crate::credentials::EncryptedSession as SealedSession;
}

#[deprecated(note = "moved to `vedette::archive`")]
pub type Owed = crate::archive::PendingFiles;

#[deprecated(note = "moved to `vedette::credentials`")]
pub fn secret_key(config: &Config) -> std::io::Result<[u8; 32]> {
    crate::credentials::secret_key(config)
}

#[deprecated(note = "use `preset_tuning`")]
pub async fn preset(tx: &mut ReadTx, org_id: &str, name: &str) -> Result<Overrides, PolicyError> {
    super::preset_tuning(tx, &OrgId::new(org_id), name)
        .await
        .map(Tuning::into_overrides)
}

#[deprecated(note = "use `requested_tuning`")]
pub async fn chosen_tuning(
    tx: &mut ReadTx,
    project: &Project,
    name: Option<&str>,
) -> Result<Overrides, PolicyError> {
    super::requested_tuning(tx, project, name)
        .await
        .map(Tuning::into_overrides)
}

#[deprecated(note = "use `project_policy`")]
pub async fn policy(
    tx: &mut ReadTx,
    config: &Config,
    project: &Project,
    tuning: Option<&Overrides>,
) -> Result<Policy, PolicyError> {
    super::project_policy(
        tx,
        config,
        project,
        tuning.map(Tuning::from_overrides).as_ref(),
    )
    .await
}

impl Orchestrator {
    #[deprecated(note = "renamed to `artifact_sink`")]
    pub fn shelf(self: &Arc<Self>, run: &Run) -> Box<dyn crate::stages::ArtifactSink> {
        self.artifact_sink(run)
    }

    #[deprecated(note = "use `adopt_runs`")]
    pub async fn take_up(self: &Arc<Self>, only: Option<&str>) -> store::Result<()> {
        self.adopt_runs(only.map(ProjectId::new).as_ref()).await
    }

    #[deprecated(note = "use `sync_project`")]
    pub async fn sync(&self, project_id: &str) {
        self.sync_project(&ProjectId::new(project_id)).await;
    }

    #[deprecated(note = "use `Service::send_due_alerts` or `Service::retry_alerts`")]
    pub async fn send_alerts(&self, all_of: Option<&str>) -> store::Result<Vec<alerts::Attempt>> {
        self.alert_sender()
            .send(all_of.map(OrgId::new).as_ref())
            .await
    }

    #[deprecated(note = "use `Archive::store_file`")]
    pub async fn store_file(
        &self,
        run: &Run,
        about: NewFile,
        content: File,
    ) -> Result<FileRecord, ArtefactError> {
        self.archive().store_file(run, about, content).await
    }

    #[deprecated(note = "use `Archive::catch_up`")]
    pub async fn settle_files(&self, ended_by: Timestamp) -> Result<(), ArtefactError> {
        self.archive().catch_up(ended_by).await
    }
}

impl alerts::Channel {
    #[deprecated(note = "use `create`")]
    pub fn new(
        config: &Config,
        org_id: &str,
        subscription: alerts::Subscription,
        address: &str,
    ) -> Result<(Self, String), SettingsError> {
        Self::create(config, &OrgId::new(org_id), subscription, address)
    }

    #[deprecated(note = "use `send_test`")]
    pub async fn try_out(
        &self,
        config: &Config,
        org_id: &str,
    ) -> Result<(), crate::alerts::DeliveryError> {
        self.send_test(config, &OrgId::new(org_id)).await
    }
}

#[deprecated(note = "renamed to `StartError`")]
pub use super::StartError as Refused;

#[deprecated(note = "renamed to `RestoreMarker`")]
pub type Activation = super::RestoreMarker;

#[deprecated(note = "renamed to `AdjustedTuning`")]
pub type Tuned = super::AdjustedTuning;
