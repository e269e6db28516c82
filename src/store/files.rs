//! The metadata of the files that runs produce. Their content is in [`super::Artefacts`].
//!
//! An object that no file refers to is an orphan. Orphans are listed in the table `loose_objects`,
//! and are deleted once they expire.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::sql::{Arg, Row, add_conditions, args, bind};
use super::{CHUNK, Change, Event, Project, ReadTx, Result, WriteTx};
use crate::model::RunId;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct FileRecord {
    pub id: String,
    pub project_id: String,
    pub run: String,
    /// It goes with this version.
    pub version: i64,
    pub file_type: String,
    pub name: String,
    /// The stage or scanner that made it.
    pub source: String,
    /// The asset that it is about, if it is about one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asset: Option<String>,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    /// Whether it may tell of findings that nobody has confirmed.
    pub has_findings: bool,
    pub bytes: i64,
    pub sha256: String,
    /// Its place in the timeline. 0 if it only repeats an earlier file.
    #[serde(skip)]
    pub event: i64,
    #[serde(skip)]
    pub object_key: String,
    /// Signs its links, so that every server on the database accepts them.
    #[serde(skip)]
    pub link_key: String,
}

#[derive(Clone, Debug, Default)]
pub struct FileFilter {
    pub project_ids: Vec<String>,
    pub id: Option<String>,
    pub run: Option<String>,
    pub file_type: Option<String>,
    pub asset: Option<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Selects only the files that appear in the timeline, which leaves out repeats of earlier
    /// ones.
    pub new_only: bool,
}

impl FileRecord {
    pub fn run_id(&self) -> &RunId {
        RunId::from_field(&self.run)
    }

    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            id: row.text("id")?,
            project_id: row.text("project_id")?,
            run: row.text("run_id")?,
            version: row.int("version")?,
            file_type: row.text("file_type")?,
            name: row.text("name")?,
            source: row.text("source")?,
            asset: row.maybe_text("asset")?,
            created_at: row.time("created_at")?,
            has_findings: row.int("has_findings")? != 0,
            bytes: row.int("bytes")?,
            sha256: row.text("sha256")?,
            event: row.int("event")?,
            object_key: row.text("object_key")?,
            link_key: row.text("link_key")?,
        })
    }
}

impl FileFilter {
    fn selection(&self, tx: &ReadTx) -> (String, Vec<Arg>) {
        let mut args = args![self.new_only];
        let projects: String = self
            .project_ids
            .iter()
            .map(|id| format!(",{}", bind(&mut args, id)))
            .collect();
        let mut sql = format!("FROM files WHERE event >= $1 AND project_id IN (NULL{projects})");
        sql += tx.only_vetted_files();
        let conditions = [
            ("id =", self.id.as_ref().map(Arg::from)),
            ("run_id =", self.run.as_ref().map(Arg::from)),
            ("file_type =", self.file_type.as_ref().map(Arg::from)),
            ("asset =", self.asset.as_ref().map(Arg::from)),
            ("created_at >=", self.since.map(Arg::from)),
            ("created_at <=", self.until.map(Arg::from)),
        ];
        add_conditions(&mut sql, &mut args, conditions);
        (sql, args)
    }
}

impl ReadTx {
    /// Returns a page of files, newest first. `after` is the creation time in milliseconds and the
    /// id of the last file on the previous page.
    pub async fn files(
        &mut self,
        filter: &FileFilter,
        after: Option<(i64, String)>,
        limit: usize,
    ) -> Result<Vec<FileRecord>> {
        let (selection, mut args) = filter.selection(self);
        let (time, id) = after.unwrap_or((i64::MAX, String::new()));
        let after_cursor = format!(
            "(created_at, id) < ({}, {})",
            bind(&mut args, time),
            bind(&mut args, id)
        );
        let sql = format!(
            "SELECT * {selection} AND {after_cursor} ORDER BY created_at DESC, id DESC \
             LIMIT {limit}"
        );
        self.fetch_all(sql, args, FileRecord::read).await
    }

    /// Returns the files whose position in the timeline is less than `below`, newest first.
    pub async fn files_in_timeline(
        &mut self,
        filter: &FileFilter,
        below: i64,
        limit: usize,
    ) -> Result<Vec<FileRecord>> {
        let (selection, mut args) = filter.selection(self);
        let sql = format!(
            "SELECT * {selection} AND event < {} ORDER BY event DESC LIMIT {limit}",
            bind(&mut args, below)
        );
        self.fetch_all(sql, args, FileRecord::read).await
    }

    pub async fn count_files(&mut self, filter: &FileFilter) -> Result<i64> {
        let (selection, args) = filter.selection(self);
        self.fetch_int(format!("SELECT count(*) AS n {selection}"), args)
            .await
    }

    /// Returns the file with this id, whichever project it belongs to.
    pub async fn file(&mut self, id: &str) -> Result<Option<FileRecord>> {
        self.fetch_first(
            "SELECT * FROM files WHERE id = $1",
            args![id],
            FileRecord::read,
        )
        .await
    }

    /// Returns the key of the newest object that has the same content as `file`, among the
    /// project's files of the same name.
    pub async fn identical_object(&mut self, file: &FileRecord) -> Result<Option<String>> {
        let sql = "SELECT object_key FROM files WHERE project_id = $1 AND name = $2 \
            AND sha256 = $3 ORDER BY created_at DESC LIMIT 1";
        self.fetch_first(
            sql,
            args![&file.project_id, &file.name, &file.sha256],
            |row| row.text("object_key"),
        )
        .await
    }

    pub async fn expired_orphan_objects(&mut self) -> Result<Vec<String>> {
        let sql = format!("SELECT object_key FROM loose_objects WHERE due_at <= $1 LIMIT {CHUNK}");
        self.fetch_all(sql, args![Timestamp::now()], |row| row.text("object_key"))
            .await
    }
}

impl WriteTx {
    /// Records a file whose object is either a new upload or shared with another file. Returns
    /// `false` if it is neither, which means that the object has expired.
    pub async fn add_file(&mut self, project: &Project, file: &mut FileRecord) -> Result<bool> {
        let sql = "DELETE FROM loose_objects WHERE object_key = $1 AND due_at > $2";
        let is_new_upload = self
            .execute(sql, args![&file.object_key, Timestamp::now()])
            .await?
            > 0;
        if is_new_upload {
            // This event has no asset. It only marks the file's position in the timeline.
            let marker = Event {
                asset_id: 0,
                change: Change::Added,
                detail: serde_json::Map::new(),
            };
            self.add_events(project, Some(file.run_id()), &[marker])
                .await?;
            let sql =
                "SELECT serial, at FROM events WHERE project_id = $1 ORDER BY serial DESC LIMIT 1";
            let marker = self
                .fetch_first(sql, args![&project.id], |row| {
                    Ok((row.int("serial")?, row.time("at")?))
                })
                .await?;
            (file.event, file.created_at) = marker.unwrap_or((0, file.created_at));
        } else {
            let sql = "SELECT count(*) AS n FROM files WHERE object_key = $1";
            let is_shared = self.fetch_int(sql, args![&file.object_key]).await? > 0;
            if !is_shared {
                return Ok(false);
            }
        }
        let identity = args![
            &file.id,
            &file.run,
            file.version,
            &file.name,
            file.created_at,
            file.event,
            file.has_findings
        ];
        let origin = args![
            &file.file_type,
            &file.source,
            file.asset.as_deref().unwrap_or_default()
        ];
        self.insert(
            "files (org_id, project_id, id, run_id, version, name, created_at, event, \
             has_findings, file_type, source, asset, bytes, sha256, object_key, link_key)",
            project.tenant(),
            vec![
                [
                    identity,
                    origin,
                    args![file.bytes, &file.sha256, &file.object_key, &file.link_key],
                ]
                .concat(),
            ],
            "",
        )
        .await?;
        let surplus = format!(
            "project_id = $1 AND version = $2 AND name = $3 AND id NOT IN (SELECT id FROM files \
             WHERE project_id = $1 AND version = $2 AND name = $3 ORDER BY created_at DESC \
             LIMIT {MAX_FILES_PER_NAME})"
        );
        self.delete_files(&surplus, args![&project.id, file.version, &file.name])
            .await?;
        Ok(true)
    }

    /// Assigns the files that a run has stored so far to the current version, which that run has
    /// just published.
    pub async fn move_files(&mut self, project: &Project, run_id: &RunId) -> Result<()> {
        let sql = "UPDATE files SET version = $3 WHERE project_id = $1 AND run_id = $2";
        self.execute(sql, args![&project.id, run_id, project.version])
            .await?;
        Ok(())
    }

    /// Registers an object before it is uploaded, so that it is deleted if no file refers to it by
    /// `due`.
    pub async fn add_orphan_object(
        &mut self,
        project: &Project,
        key: &str,
        due: Timestamp,
    ) -> Result<()> {
        self.insert(
            "loose_objects (org_id, project_id, object_key, due_at)",
            project.tenant(),
            vec![args![key, due]],
            "",
        )
        .await
    }

    pub async fn remove_orphan_object(&mut self, key: &str) -> Result<()> {
        self.execute(
            "DELETE FROM loose_objects WHERE object_key = $1",
            args![key],
        )
        .await?;
        Ok(())
    }

    /// Deletes the files that meet an SQL condition, and marks their objects as orphans unless
    /// another file shares them.
    pub(super) async fn delete_files(&mut self, condition: &str, args: Vec<Arg>) -> Result<()> {
        let sql =
            format!("DELETE FROM files WHERE {condition} RETURNING org_id, project_id, object_key");
        let read = |row: &Row| {
            Ok(args![
                row.text("org_id")?,
                row.text("project_id")?,
                row.text("object_key")?
            ])
        };
        for object in self.fetch_all(sql, args, read).await? {
            let sql = "INSERT INTO loose_objects (org_id, project_id, object_key, due_at) SELECT \
                $1, $2, $3, 0 WHERE NOT EXISTS (SELECT 1 FROM files WHERE object_key = $3) \
                ON CONFLICT DO NOTHING";
            self.execute(sql, object).await?;
        }
        Ok(())
    }
}

/// The limit applies within one version, because any number of runs may amend or overwrite a
/// version.
const MAX_FILES_PER_NAME: usize = 50;
