//! Stores the files that a run leaves, and deletes the objects that no file stands for.
//!
//! A run's publish notes that its files are owed. So neither a kill nor an outage loses them, and neither fails the run.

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

/// The files of a run that are not stored yet. It is named after the run.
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
enum Content {
    Assets,
    Findings,
    Changes,
}

impl PendingFiles {
    /// For the transaction that publishes the run.
    pub(crate) async fn note(
        tx: &mut WriteTx,
        project: &Project,
        run: &Run,
    ) -> store::Result<Self> {
        let (version, is_full) = (project.version(), run.is_full());
        let owed = Self {
            run: run.id().clone(),
            version,
            is_full,
            since: now(),
            is_late: false,
        };
        tx.put_document(&Owner::from(project), &run.id, &owed)
            .await?;
        tx.move_files(project, run.id()).await?;
        Ok(owed)
    }

    /// Whether a run's files are worth a moment's wait.
    pub async fn is_imminent(tx: &mut ReadTx, project: &Project, run: &Run) -> store::Result<bool> {
        let owed = tx.document::<Self>(&Owner::from(project), &run.id).await?;
        Ok(owed.is_some_and(|owed| !owed.is_late && now() < owed.since + MOMENT))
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
    /// Keeps a file of a run that is under way. It goes with the version that the run makes or amends.
    pub async fn store_file(
        &self,
        run: &Run,
        about: NewFile,
        content: File,
    ) -> Result<FileRecord, ArtefactError> {
        let project = self
            .store
            .begin_read()
            .await?
            .project(run.project_id())
            .await?;
        let mut file = self.upload(&project, run.id(), about, content).await?;
        let (mut tx, project) = self.store.lock_project(project.id()).await?;
        file.version = project.version;
        add(&mut tx, &project, &mut file).await?;
        tx.commit().await?;
        Ok(file)
    }

    /// Stores the files of the runs that ended by a time and still owe them, and deletes the objects that are due.
    pub async fn catch_up(&self, ended_by: Timestamp) -> Result<(), ArtefactError> {
        let all = self
            .store
            .begin_read()
            .await?
            .all_documents::<PendingFiles>()
            .await?;
        let mut outcome = Ok(());
        for (project_id, owed) in all.iter().filter(|(_, owed)| owed.since <= ended_by) {
            outcome = outcome.and(self.store_results(project_id, owed).await);
        }
        outcome.and(self.delete_objects().await)
    }

    /// Stores the files of a run that has just been published. After a failure they stay pending, for
    /// [`Self::catch_up`].
    pub(crate) async fn store_published(&self, project_id: &ProjectId, owed: PendingFiles) {
        if let Err(error) = self.store_results(project_id, &owed).await {
            tracing::warn!(run = %owed.run, %error, "the run's files will be stored later");
            // Without this mark, a caller merely waits a moment longer for the files.
            let _ = self
                .mark_late(
                    project_id,
                    PendingFiles {
                        is_late: true,
                        ..owed
                    },
                )
                .await;
        }
    }

    /// Settles files from time to time, until it is dropped.
    pub(crate) async fn run(&self) {
        // From the second round on, a run that has only just ended is left to store its own.
        let mut ended_by = now();
        loop {
            if let Err(error) = self.catch_up(ended_by).await {
                tracing::warn!(%error, "files wait for the object store");
            }
            ended_by = now();
            tokio::time::sleep(ROUND).await;
        }
    }

    async fn mark_late(&self, project_id: &ProjectId, owed: PendingFiles) -> store::Result<()> {
        let (mut tx, project) = self.store.lock_project(project_id).await?;
        if tx
            .remove_document::<PendingFiles>(&Owner::from(&project), owed.run.as_str())
            .await?
        {
            tx.put_document(&Owner::from(&project), owed.run.as_str(), &owed)
                .await?;
        }
        tx.commit().await
    }

    async fn store_results(
        &self,
        project_id: &ProjectId,
        owed: &PendingFiles,
    ) -> Result<(), ArtefactError> {
        let mut tx = self.store.begin_read().await?;
        let project = tx.project(project_id).await?;
        let contents: &[Content] = match tx.version(project_id, owed.version).await? {
            None => &[],
            Some(_) if owed.is_full => &[Content::Assets, Content::Findings],
            Some(_) if export::run_changed_anything(&mut tx, project_id, &owed.run).await? => {
                &[Content::Changes]
            }
            Some(_) => &[],
        };
        let mut written = Vec::new();
        for content in contents {
            written.push(self.write_result(&mut tx, &project, owed, *content).await?);
        }
        drop(tx);
        let mut files = Vec::new();
        for (about, content) in written {
            files.push(FileRecord {
                version: owed.version.0,
                ..self.upload(&project, &owed.run, about, content).await?
            });
        }

        let (mut tx, project) = self.store.lock_project(project_id).await?;
        // Another process may have been quicker, or have trimmed the version. What was uploaded then stays loose.
        if tx
            .remove_document::<PendingFiles>(&Owner::from(&project), owed.run.as_str())
            .await?
            && tx.version(project_id, owed.version).await?.is_some()
        {
            for file in &mut files {
                add(&mut tx, &project, file).await?;
            }
        }
        tx.commit().await?;
        self.delete_objects().await
    }

    /// Into a file without a name, so that nothing is left of it after a kill.
    async fn write_result(
        &self,
        tx: &mut ReadTx,
        project: &Project,
        owed: &PendingFiles,
        content: Content,
    ) -> Result<(NewFile, File), ArtefactError> {
        let mut out = GzEncoder::new(tempfile::tempfile_in(self.home)?, Compression::fast());
        let lens = VersionView {
            view: ViewSource::Version(owed.version.0),
            ..VersionView::current(project)
        };
        match content {
            Content::Assets => export::assets(tx, &lens, &mut out).await?,
            Content::Findings => {
                export::write_findings(tx, project.id(), owed.version, &mut out).await?
            }
            Content::Changes => {
                export::write_changes(tx, project.id(), &owed.run, &mut out).await?
            }
        }
        let about = NewFile {
            file_type: "result".to_owned(),
            name: format!("{content}.jsonl.gz"),
            source: "vedette".to_owned(),
            asset: None,
            has_findings: content != Content::Assets,
        };
        Ok((about, out.finish()?))
    }

    /// The file gets an earlier file's object, if that holds the same.
    async fn upload(
        &self,
        project: &Project,
        run_id: &RunId,
        about: NewFile,
        mut content: File,
    ) -> Result<FileRecord, ArtefactError> {
        let (name, (bytes, sha256)) = (Artefacts::safe_name(&about.name), measure(&mut content)?);
        let file = FileRecord {
            id: format!("fil_{}", random_word()),
            project_id: project.id.clone(),
            run: run_id.to_string(),
            version: project.version,
            file_type: about.file_type.clone(),
            object_key: Artefacts::new_key(project.org_id(), run_id, &about.file_type, &name),
            name,
            source: about.source,
            asset: about.asset.map(|key| key.value),
            created_at: now(),
            has_findings: about.has_findings,
            bytes,
            sha256,
            event: 0,
            link_key: hex::encode(rand::random::<[u8; 32]>()),
        };
        let twin = self
            .store
            .begin_read()
            .await?
            .identical_object(&file)
            .await?;
        // Asked even without a twin, so that an outage piles up no loose objects.
        let object_key = twin.unwrap_or_else(|| file.object_key.clone());
        if self.artefacts.holds(&object_key).await? {
            return Ok(FileRecord { object_key, ..file });
        }
        let mut tx = self.store.begin_write().await?;
        tx.add_orphan_object(project, &file.object_key, now() + UPLOAD)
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

async fn add(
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

/// A file's length and SHA-256. It is left at its beginning.
fn measure(file: &mut File) -> io::Result<(i64, String)> {
    let (mut hasher, mut piece, mut bytes) = (openssl::sha::Sha256::new(), vec![0; 1 << 16], 0);
    file.rewind()?;
    while let length @ 1.. = file.read(&mut piece)? {
        hasher.update(&piece[..length]);
        bytes += length as i64;
    }
    file.rewind()?;
    Ok((bytes, hex::encode(hasher.finish())))
}

const ROUND: Duration = Duration::from_secs(60);
const MOMENT: Duration = Duration::from_secs(20);
/// The time that an upload has to become a file.
const UPLOAD: SignedDuration = SignedDuration::from_hours(1);
