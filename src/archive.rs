//! Stores the result files of runs in the object store, and deletes orphaned objects.
//!
//! The transaction that publishes a run records that its files are pending. A crash or an outage of
//! the object store therefore neither loses the files nor fails the run.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::graph::export;
use crate::model::ProjectId;
use crate::model::RunId;
use crate::model::VersionId;
use crate::model::{NewFile, now, random_word};
use crate::store::{
    self, ArtefactError, Artefacts, Document, FileRecord, Owner, Project, ReadTx, Run, Store,
    VersionView, ViewSource, WriteTx,
};

/// Records that a run's result files are not stored yet. The document's name is the run's id.
#[derive(Debug, Serialize, Deserialize)]
pub struct PendingFiles {
    run: RunId,
    version: VersionId,
    is_full: bool,
    since: Timestamp,
    /// Whether the first attempt has failed.
    is_late: bool,
}

impl Document for PendingFiles {
    const KIND: &'static str = "owed_files";
}

#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
enum ResultKind {
    Assets,
    Findings,
    Changes,
}

impl PendingFiles {
    /// Marks the run's files as pending. Call it in the transaction that publishes the run.
    pub(crate) async fn record(
        tx: &mut WriteTx,
        project: &Project,
        run: &Run,
    ) -> store::Result<Self> {
        let (version, is_full) = (project.version(), run.is_full());
        let pending = Self {
            run: run.id().clone(),
            version,
            is_full,
            since: now(),
            is_late: false,
        };
        tx.put_document(&Owner::from(project), &run.id, &pending)
            .await?;
        tx.move_files(project, run.id()).await?;
        Ok(pending)
    }

    /// Returns whether the run's files are expected so soon that a caller should wait for them.
    pub async fn is_imminent(tx: &mut ReadTx, project: &Project, run: &Run) -> store::Result<bool> {
        let pending = tx.document::<Self>(&Owner::from(project), &run.id).await?;
        Ok(pending.is_some_and(|pending| !pending.is_late && now() < pending.since + IMMINENT_FOR))
    }
}

/// Moves the files of runs into and out of the object store, and keeps their records in step.
pub struct Archive<'a> {
    pub(crate) store: &'a Store,
    pub(crate) artefacts: &'a Artefacts,
    /// The folder for temporary files.
    pub(crate) home: &'a Path,
}

impl Archive<'_> {
    /// Stores a file of a run in progress. The file belongs to the version that the run creates or
    /// amends.
    pub async fn store_file(
        &self,
        run: &Run,
        metadata: NewFile,
        content: File,
    ) -> Result<FileRecord, ArtefactError> {
        let project = self
            .store
            .begin_read()
            .await?
            .project(run.project_id())
            .await?;
        let mut file = self.upload(&project, run.id(), metadata, content).await?;
        let (mut tx, project) = self.store.lock_project(project.id()).await?;
        file.version = project.version;
        add_file(&mut tx, &project, &mut file).await?;
        tx.commit().await?;
        Ok(file)
    }

    /// Stores the pending files of the runs that ended by `ended_by`, and deletes expired orphans.
    pub async fn catch_up(&self, ended_by: Timestamp) -> Result<(), ArtefactError> {
        let all = self
            .store
            .begin_read()
            .await?
            .all_documents::<PendingFiles>()
            .await?;
        let mut outcome = Ok(());
        for (project_id, pending) in all.iter().filter(|(_, pending)| pending.since <= ended_by) {
            outcome = outcome.and(self.store_results(project_id, pending).await);
        }
        outcome.and(self.delete_objects().await)
    }

    /// Stores the files of a run that has just been published. After a failure they stay pending,
    /// for [`Self::catch_up`].
    pub(crate) async fn store_published(&self, project_id: &ProjectId, pending: PendingFiles) {
        if let Err(error) = self.store_results(project_id, &pending).await {
            tracing::warn!(run = %pending.run, %error, "the run's files will be stored later");
            // Without this mark, a caller merely waits a moment longer for the files.
            let _ = self
                .mark_late(
                    project_id,
                    PendingFiles {
                        is_late: true,
                        ..pending
                    },
                )
                .await;
        }
    }

    /// Calls [`Self::catch_up`] periodically, until the future is dropped.
    pub(crate) async fn run(&self) {
        // From the second round on, a run that has only just ended is left to store its own.
        let mut ended_by = now();
        loop {
            if let Err(error) = self.catch_up(ended_by).await {
                tracing::warn!(%error, "files wait for the object store");
            }
            ended_by = now();
            tokio::time::sleep(CATCH_UP_INTERVAL).await;
        }
    }

    async fn mark_late(&self, project_id: &ProjectId, pending: PendingFiles) -> store::Result<()> {
        let (mut tx, project) = self.store.lock_project(project_id).await?;
        if tx
            .remove_document::<PendingFiles>(&Owner::from(&project), pending.run.as_str())
            .await?
        {
            tx.put_document(&Owner::from(&project), pending.run.as_str(), &pending)
                .await?;
        }
        tx.commit().await
    }

    async fn store_results(
        &self,
        project_id: &ProjectId,
        pending: &PendingFiles,
    ) -> Result<(), ArtefactError> {
        let mut tx = self.store.begin_read().await?;
        let project = tx.project(project_id).await?;
        let contents: &[ResultKind] = match tx.version(project_id, pending.version).await? {
            None => &[],
            Some(_) if pending.is_full => &[ResultKind::Assets, ResultKind::Findings],
            Some(_) if export::run_changed_anything(&mut tx, project_id, &pending.run).await? => {
                &[ResultKind::Changes]
            }
            Some(_) => &[],
        };
        let mut written = Vec::new();
        for content in contents {
            written.push(
                self.write_result(&mut tx, &project, pending, *content)
                    .await?,
            );
        }
        drop(tx);
        let mut files = Vec::new();
        for (metadata, content) in written {
            files.push(FileRecord {
                version: pending.version.0,
                ..self
                    .upload(&project, &pending.run, metadata, content)
                    .await?
            });
        }

        let (mut tx, project) = self.store.lock_project(project_id).await?;
        // Another process may have stored the files first, or trimmed the version. The uploaded
        // objects then stay orphans, and are deleted later.
        if tx
            .remove_document::<PendingFiles>(&Owner::from(&project), pending.run.as_str())
            .await?
            && tx.version(project_id, pending.version).await?.is_some()
        {
            for file in &mut files {
                add_file(&mut tx, &project, file).await?;
            }
        }
        tx.commit().await?;
        self.delete_objects().await
    }

    /// Writes one result to an unnamed temporary file, so that a crash leaves nothing behind.
    async fn write_result(
        &self,
        tx: &mut ReadTx,
        project: &Project,
        pending: &PendingFiles,
        content: ResultKind,
    ) -> Result<(NewFile, File), ArtefactError> {
        let mut out = GzEncoder::new(tempfile::tempfile_in(self.home)?, Compression::fast());
        let view = VersionView {
            view: ViewSource::Version(pending.version.0),
            ..VersionView::current(project)
        };
        match content {
            ResultKind::Assets => export::assets(tx, &view, &mut out).await?,
            ResultKind::Findings => {
                export::write_findings(tx, project.id(), pending.version, &mut out).await?
            }
            ResultKind::Changes => {
                export::write_changes(tx, project.id(), &pending.run, &mut out).await?
            }
        }
        let metadata = NewFile {
            file_type: "result".to_owned(),
            name: format!("{content}.jsonl.gz"),
            source: "vedette".to_owned(),
            asset: None,
            has_findings: content != ResultKind::Assets,
        };
        Ok((metadata, out.finish()?))
    }

    /// Uploads `content` and returns its record. An existing object with the same content is
    /// reused.
    async fn upload(
        &self,
        project: &Project,
        run_id: &RunId,
        metadata: NewFile,
        mut content: File,
    ) -> Result<FileRecord, ArtefactError> {
        let (name, (bytes, sha256)) = (
            Artefacts::safe_name(&metadata.name),
            size_and_hash(&mut content)?,
        );
        let file = FileRecord {
            id: format!("fil_{}", random_word()),
            project_id: project.id.clone(),
            run: run_id.to_string(),
            version: project.version,
            file_type: metadata.file_type.clone(),
            object_key: Artefacts::new_key(project.org_id(), run_id, &metadata.file_type, &name),
            name,
            source: metadata.source,
            asset: metadata.asset.map(|key| key.value),
            created_at: now(),
            has_findings: metadata.has_findings,
            bytes,
            sha256,
            event: 0,
            link_key: hex::encode(rand::random::<[u8; 32]>()),
        };
        let duplicate = self
            .store
            .begin_read()
            .await?
            .identical_object(&file)
            .await?;
        // The object store is asked even if there is no duplicate, so that an outage fails here
        // instead of piling up records of orphans.
        let object_key = duplicate.unwrap_or_else(|| file.object_key.clone());
        if self.artefacts.holds(&object_key).await? {
            return Ok(FileRecord { object_key, ..file });
        }
        let mut tx = self.store.begin_write().await?;
        tx.add_orphan_object(project, &file.object_key, now() + ORPHAN_GRACE_PERIOD)
            .await?;
        tx.commit().await?;
        self.artefacts.put(&file.object_key, content.into()).await?;
        Ok(file)
    }

    async fn delete_objects(&self) -> Result<(), ArtefactError> {
        let due = self
            .store
            .begin_read()
            .await?
            .expired_orphan_objects()
            .await?;
        for key in due {
            self.artefacts.delete(&key).await?;
            let mut tx = self.store.begin_write().await?;
            tx.remove_orphan_object(&key).await?;
            tx.commit().await?;
        }
        Ok(())
    }
}

async fn add_file(
    tx: &mut WriteTx,
    project: &Project,
    file: &mut FileRecord,
) -> Result<(), ArtefactError> {
    let is_added = tx.add_file(project, file).await?;
    if is_added {
        Ok(())
    } else {
        Err(io::Error::other("its object was given up meanwhile").into())
    }
}

/// Returns a file's length and SHA-256, and rewinds the file.
fn size_and_hash(file: &mut File) -> io::Result<(i64, String)> {
    let (mut hasher, mut buffer, mut bytes) = (openssl::sha::Sha256::new(), vec![0; 1 << 16], 0);
    file.rewind()?;
    while let length @ 1.. = file.read(&mut buffer)? {
        hasher.update(&buffer[..length]);
        bytes += length as i64;
    }
    file.rewind()?;
    Ok((bytes, hex::encode(hasher.finish())))
}

const CATCH_UP_INTERVAL: Duration = Duration::from_secs(60);
/// How long after the end of a run its files count as imminent.
const IMMINENT_FOR: Duration = Duration::from_secs(20);
/// An uploaded object is deleted as an orphan if no file refers to it after this time.
const ORPHAN_GRACE_PERIOD: SignedDuration = SignedDuration::from_hours(1);
