//! Writes the audit rows that belong to no change: those of reads and of refusals. A change stores its own row.
//!
//! They are written in the background. While a long write keeps the store, or the store is down, they wait in files in
//! the home, so that no read waits for it and no row is lost when the process ends.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use tokio::sync::{mpsc, oneshot};

use super::{Caller, Error};
use crate::model::ProjectId;
use crate::model::text::clean;
use crate::store::{self, AuditRow, Store};

pub(super) struct Auditor(mpsc::Sender<(Option<AuditRow>, oneshot::Sender<()>)>);

/// Lets a caller wait until its row is in the store, or in a file that waits for the store.
pub(super) struct Written(oneshot::Receiver<()>);

/// A file of rows that this process has locked in order to store them.
struct Waiting {
    path: PathBuf,
    rows: Vec<AuditRow>,
    _locked: File,
}

pub(super) fn row(
    caller: &Caller,
    project_id: Option<&ProjectId>,
    action: &str,
    error: Option<&Error>,
    detail: &str,
) -> AuditRow {
    AuditRow {
        at: crate::model::now(),
        org_id: caller.org_id.clone(),
        project_id: project_id.map(ProjectId::to_string).unwrap_or_default(),
        actor: caller.name.clone(),
        action: clean(action, 64),
        outcome: error.map_or("ok", |error| error.code.as_str()).to_owned(),
        detail: clean(detail, MAX_DETAIL),
    }
}

impl Auditor {
    pub(super) fn start(store: Store) -> Self {
        let (sender, mut receiver) =
            mpsc::channel::<(Option<AuditRow>, oneshot::Sender<()>)>(QUEUE);
        tokio::spawn(async move {
            let (mut batch, folder) = (Vec::new(), store.home().join("audit"));
            while receiver.recv_many(&mut batch, QUEUE).await > 0 {
                let rows: Vec<AuditRow> =
                    batch.iter_mut().filter_map(|(row, _)| row.take()).collect();
                let is_stored = store_rows(&store, &folder, &rows)
                    .await
                    .unwrap_or_else(|error| {
                        tracing::debug!(%error, "audit rows wait for the store");
                        false
                    });
                if !is_stored && let Err(error) = set_aside(&folder, &rows) {
                    tracing::error!(%error, ?rows, "audit rows could not be stored");
                }
                batch.clear();
            }
        });
        Self(sender)
    }

    pub(super) async fn record(&self, row: AuditRow) -> Written {
        self.send(Some(row)).await
    }

    pub(super) async fn flush(&self) {
        self.send(None).await.wait().await;
    }

    async fn send(&self, row: Option<AuditRow>) -> Written {
        let (done, written) = oneshot::channel();
        // The writer lives as long as this sender.
        let _ = self.0.send((row, done)).await;
        Written(written)
    }
}

impl Written {
    pub(super) async fn wait(self) {
        // The writer drops its end when it is done.
        let _ = self.0.await;
    }
}

impl Waiting {
    /// `None` if another process is storing it, or has.
    fn take(path: PathBuf) -> Option<Self> {
        let file = File::open(&path)
            .ok()
            .filter(|file| file.try_lock().is_ok() && path.exists())?;
        Some(Self {
            rows: serde_json::from_reader(BufReader::new(&file)).ok()?,
            path,
            _locked: file,
        })
    }
}

/// Stores these rows, and those that any process has set aside. False if the store is busy.
async fn store_rows(store: &Store, folder: &Path, rows: &[AuditRow]) -> store::Result<bool> {
    let paths = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|file| file.path());
    let paths: Vec<PathBuf> = paths
        .filter(|path| path.extension() == Some("json".as_ref()))
        .take(MAX_FILES)
        .collect();
    if rows.is_empty() && paths.is_empty() {
        return Ok(true);
    }
    let Some(mut tx) = store.write_unless_busy().await? else {
        return Ok(false);
    };
    let files: Vec<Waiting> = paths.into_iter().filter_map(Waiting::take).collect();
    for rows in files.iter().map(|file| file.rows.as_slice()).chain([rows]) {
        tx.audit(rows).await?;
    }
    tx.commit().await?;
    for error in files
        .iter()
        .filter_map(|file| fs::remove_file(&file.path).err())
    {
        tracing::warn!(%error, "some audit rows will be stored twice");
    }
    Ok(true)
}

fn set_aside(folder: &Path, rows: &[AuditRow]) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    fs::create_dir_all(folder)?;
    let file = tempfile::NamedTempFile::new_in(folder)?;
    fs::write(&file, serde_json::to_vec(rows)?)?;
    file.persist(folder.join(format!("{}.json", crate::model::random_word())))?;
    Ok(())
}

/// In characters.
const MAX_DETAIL: usize = 2000;
const QUEUE: usize = 4096;
/// How many files one batch takes along.
const MAX_FILES: usize = 200;
