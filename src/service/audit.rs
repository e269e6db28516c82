//! Writes the audit rows of reads and of refused calls. A change stores its own row, in its own
//! transaction.
//!
//! The rows are written in the background. While a long write holds the database, or the database
//! is down, they are spooled to files in the home directory. That way no read waits for the
//! database, and no row is lost when the process exits.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use tokio::sync::{mpsc, oneshot};

use super::{Caller, Error};
use crate::model::ProjectId;
use crate::model::text::clean;
use crate::store::{self, AuditRow, Store};

/// A handle to the background writer. A message without a row is a request to flush.
pub(super) struct Auditor(mpsc::Sender<(Option<AuditRow>, oneshot::Sender<()>)>);

/// Lets a caller wait until its row is in the database or in a spool file.
pub(super) struct WriteReceipt(oneshot::Receiver<()>);

/// A spool file that this process has locked in order to store its rows.
struct SpoolFile {
    path: PathBuf,
    rows: Vec<AuditRow>,
    _lock: File,
}

/// Builds the audit row of an action. Its outcome is `ok`, or the code of `error`.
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
        detail: clean(detail, MAX_DETAIL_CHARS),
    }
}

impl Auditor {
    pub(super) fn start(store: Store) -> Self {
        let (sender, mut receiver) =
            mpsc::channel::<(Option<AuditRow>, oneshot::Sender<()>)>(QUEUE_CAPACITY);
        tokio::spawn(async move {
            let (mut batch, folder) = (Vec::new(), store.home().join("audit"));
            while receiver.recv_many(&mut batch, QUEUE_CAPACITY).await > 0 {
                let rows: Vec<AuditRow> =
                    batch.iter_mut().filter_map(|(row, _)| row.take()).collect();
                let is_stored = store_rows(&store, &folder, &rows)
                    .await
                    .unwrap_or_else(|error| {
                        tracing::debug!(%error, "audit rows wait for the store");
                        false
                    });
                if !is_stored && let Err(error) = spool(&folder, &rows) {
                    tracing::error!(%error, ?rows, "audit rows could not be stored");
                }
                batch.clear();
            }
        });
        Self(sender)
    }

    pub(super) async fn record(&self, row: AuditRow) -> WriteReceipt {
        self.send(Some(row)).await
    }

    /// Waits until every row that was recorded before has been stored or spooled.
    pub(super) async fn flush(&self) {
        self.send(None).await.wait().await;
    }

    async fn send(&self, row: Option<AuditRow>) -> WriteReceipt {
        let (done, written) = oneshot::channel();
        // Sending cannot fail, because the writer lives as long as this sender.
        let _ = self.0.send((row, done)).await;
        WriteReceipt(written)
    }
}

impl WriteReceipt {
    pub(super) async fn wait(self) {
        // The writer signals that it is done by dropping the sender.
        let _ = self.0.await;
    }
}

impl SpoolFile {
    /// Locks and reads a spool file. Returns `None` if another process is storing it or already
    /// has.
    fn claim(path: PathBuf) -> Option<Self> {
        let file = File::open(&path)
            .ok()
            .filter(|file| file.try_lock().is_ok() && path.exists())?;
        Some(Self {
            rows: serde_json::from_reader(BufReader::new(&file)).ok()?,
            path,
            _lock: file,
        })
    }
}

/// Stores `rows` and the rows that any process has spooled. Returns `false` if the database is
/// busy.
async fn store_rows(store: &Store, folder: &Path, rows: &[AuditRow]) -> store::Result<bool> {
    let paths = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|file| file.path());
    let paths: Vec<PathBuf> = paths
        .filter(|path| path.extension() == Some("json".as_ref()))
        .take(MAX_FILES_PER_BATCH)
        .collect();
    if rows.is_empty() && paths.is_empty() {
        return Ok(true);
    }
    let Some(mut tx) = store.write_unless_busy().await? else {
        return Ok(false);
    };
    let files: Vec<SpoolFile> = paths.into_iter().filter_map(SpoolFile::claim).collect();
    for rows in files.iter().map(|file| file.rows.as_slice()).chain([rows]) {
        tx.audit(rows).await?;
    }
    tx.commit().await?;
    for file in &files {
        if let Err(error) = fs::remove_file(&file.path) {
            tracing::warn!(%error, "some audit rows will be stored twice");
        }
    }
    Ok(true)
}

/// Writes rows to a new spool file. The final rename keeps readers from seeing a partial file.
fn spool(folder: &Path, rows: &[AuditRow]) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    fs::create_dir_all(folder)?;
    let file = tempfile::NamedTempFile::new_in(folder)?;
    fs::write(&file, serde_json::to_vec(rows)?)?;
    file.persist(folder.join(format!("{}.json", crate::model::random_word())))?;
    Ok(())
}

/// The longest `detail` that a row keeps.
const MAX_DETAIL_CHARS: usize = 2000;
const QUEUE_CAPACITY: usize = 4096;
/// The most spool files that are stored with one batch.
const MAX_FILES_PER_BATCH: usize = 200;
