//! Dumps a project's history row by row, and loads such a dump into another project.
//!
//! Ids differ between projects, so the loader derives new ones.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::ops::ControlFlow;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::sql::{Arg, Row, args, json, json_unless_default, words};
use super::{
    ArtefactError, AssetIdentity, AssetState, CHUNK, Change, FindingRecord, Notes, Project, ReadTx,
    Result, Run, StoreError, Version, WriteTx,
};
use crate::model::{AssetKey, AssetStatus, Attributes, Gap, Origin, Places, Relation, sha256};

/// One row of a dump. An asset comes before every row that refers to its id.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DumpRow {
    Version(Version),
    Run(Box<Run>),
    Gap {
        run: String,
        gap: Gap,
    },
    Asset(Box<DumpedAsset>),
    State {
        asset: i64,
        since: i32,
        until: i32,
        status: AssetStatus,
        attributes: Attributes,
    },
    Edge {
        from: i64,
        relation: Relation,
        to: i64,
        since: i32,
        until: i32,
    },
    Finding(Box<FindingRecord>),
    Event {
        serial: u32,
        at: Timestamp,
        version: i32,
        run: String,
        asset: i64,
        change: Change,
        detail: Attributes,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DumpedAsset {
    id: i64,
    key: AssetKey,
    host: String,
    sources: BTreeSet<String>,
    origin: Option<Origin>,
    first_seen: Timestamp,
    last_seen: Timestamp,
    last_run: String,
    vantages: Vec<String>,
    missed: u32,
    notes: Option<Notes>,
    #[serde(default, skip_serializing_if = "Places::is_empty")]
    places: Places,
}

/// Loads the rows of a dump into a project that contained nothing but seeds.
#[derive(Default)]
pub struct DumpLoader {
    /// Maps each asset id in the dump to its id in the new project.
    ids: HashMap<i64, i64>,
    /// The rows that have not been inserted yet, by table.
    pending_rows: BTreeMap<&'static str, Vec<Vec<Arg>>>,
    findings: Vec<FindingRecord>,
    count: usize,
}

type RowReader = fn(&Row) -> Result<DumpRow>;

impl ReadTx {
    /// Passes each row of a project's history to `visit`, and stops at its first error.
    pub async fn dump(
        &mut self,
        project: &Project,
        mut visit: impl FnMut(DumpRow) -> io::Result<()> + Send,
    ) -> std::result::Result<(), ArtefactError> {
        fn narrow_int<T: TryFrom<i64> + Default>(row: &Row, column: &str) -> Result<T> {
            Ok(row.int(column)?.try_into().unwrap_or_default())
        }
        let tables: [(&str, RowReader); 8] = [
            ("versions WHERE project_id = $1 ORDER BY number", |row| {
                Ok(DumpRow::Version(row.json("detail")?))
            }),
            (
                "runs WHERE project_id = $1 AND ended_at IS NOT NULL ORDER BY serial",
                |row| Ok(DumpRow::Run(row.json("detail")?)),
            ),
            (
                "gaps WHERE project_id = $1 ORDER BY run_id, stage, kind, subject",
                |row| {
                    let gap = Gap {
                        stage: row.parsed("stage")?,
                        kind: row.parsed("kind")?,
                        subject: row.text("subject")?,
                        reason: row.text("reason")?,
                    };
                    Ok(DumpRow::Gap {
                        run: row.text("run_id")?,
                        gap,
                    })
                },
            ),
            ("assets WHERE project_id = $1 ORDER BY kind, value", |row| {
                let AssetIdentity {
                    id,
                    key,
                    host,
                    sources,
                    origin,
                    first_seen,
                    last_seen,
                    last_run,
                    vantages,
                    missed,
                    places,
                    ..
                } = AssetIdentity::read(row)?;
                let (missed, notes) = (
                    missed.try_into().unwrap_or_default(),
                    row.maybe_json("notes")?,
                );
                let asset = DumpedAsset {
                    id,
                    key,
                    host,
                    sources,
                    origin,
                    first_seen,
                    last_seen,
                    last_run,
                    vantages,
                    missed,
                    notes,
                    places,
                };
                Ok(DumpRow::Asset(Box::new(asset)))
            }),
            (
                "states WHERE project_id = $1 ORDER BY asset_id, since",
                |row| {
                    let (since, until) = (narrow_int(row, "since")?, narrow_int(row, "until")?);
                    Ok(DumpRow::State {
                        asset: row.int("asset_id")?,
                        since,
                        until,
                        status: row.parsed("status")?,
                        attributes: row.json("attributes")?,
                    })
                },
            ),
            (
                "edges WHERE from_id IN (SELECT id FROM assets WHERE project_id = $1) \
                 ORDER BY from_id, relation, to_id, since",
                |row| {
                    let (since, until) = (narrow_int(row, "since")?, narrow_int(row, "until")?);
                    Ok(DumpRow::Edge {
                        from: row.int("from_id")?,
                        relation: row.parsed("relation")?,
                        to: row.int("to_id")?,
                        since,
                        until,
                    })
                },
            ),
            ("findings WHERE project_id = $1 ORDER BY asset_id", |row| {
                Ok(DumpRow::Finding(row.json("detail")?))
            }),
            // Events without an asset are left out, because they only mark a file's position in the
            // timeline.
            (
                "events WHERE project_id = $1 AND asset_id <> 0 ORDER BY serial",
                |row| {
                    let (serial, version, at, run) = (
                        narrow_int(row, "serial")?,
                        narrow_int(row, "version")?,
                        row.time("at")?,
                        row.text("run_id")?,
                    );
                    Ok(DumpRow::Event {
                        serial,
                        at,
                        version,
                        run,
                        asset: row.int("asset_id")?,
                        change: row.parsed("change")?,
                        detail: row.json("detail")?,
                    })
                },
            ),
        ];
        for (selection, read) in tables {
            let mut written = Ok(());
            self.for_each_row(
                format!("SELECT * FROM {selection}"),
                args![&project.id],
                |row| {
                    written = visit(read(row)?);
                    Ok(if written.is_ok() {
                        ControlFlow::Continue(())
                    } else {
                        ControlFlow::Break(())
                    })
                },
            )
            .await?;
            written?;
        }
        Ok(())
    }
}

impl WriteTx {
    /// Clears a new project's seeds. Returns `false`, and clears nothing, if the project contains
    /// anything else or has had a run.
    pub async fn clear_if_new(&mut self, project: &Project) -> Result<bool> {
        let sql = "SELECT (SELECT count(*) FROM runs WHERE project_id = $1) + (SELECT count(*) \
            FROM assets WHERE project_id = $1 AND (sources <> 'scope' OR notes <> '')) AS n";
        if self.fetch_int(sql, args![&project.id]).await? > 0 {
            return Ok(false);
        }
        let seeds = self
            .fetch_all(
                "SELECT id FROM assets WHERE project_id = $1",
                args![&project.id],
                |row| row.int("id"),
            )
            .await?;
        self.queue_assets_for_mirror(&seeds).await?;
        for table in ["edges", "states", "events", "versions", "assets"] {
            self.execute(
                format!("DELETE FROM {table} WHERE project_id = $1"),
                args![&project.id],
            )
            .await?;
        }
        Ok(true)
    }
}

impl DumpLoader {
    /// Maps the id of a run in the dump to its id in `project`.
    pub fn run_id(project: &Project, old: &str) -> String {
        if old.is_empty() {
            String::new()
        } else {
            format!(
                "run_{:.12}",
                sha256(format!("{} {old}", project.id).as_bytes())
            )
        }
    }

    /// Loads one row. Fails with [`StoreError::Unreadable`] if the row is inconsistent with the
    /// earlier ones.
    pub async fn add(&mut self, tx: &mut WriteTx, project: &Project, row: DumpRow) -> Result<()> {
        let unreadable = |why: &str| StoreError::Unreadable(why.to_owned());
        let id = |old: i64| {
            self.ids
                .get(&old)
                .copied()
                .ok_or_else(|| unreadable("it names an asset that no line before it holds"))
        };
        let run_id = |old: &str| Self::run_id(project, old);
        let (table, values) = match row {
            DumpRow::Version(version) => {
                return tx
                    .save_version(
                        project,
                        &Version {
                            run: version.run.as_deref().map(run_id),
                            ..version
                        },
                    )
                    .await;
            }
            DumpRow::Run(run) => {
                let run = Run {
                    id: run_id(&run.id),
                    project_id: project.id.clone(),
                    ..*run
                };
                if !run.state.has_ended()
                    || run.ended_at.is_none()
                    || tx.find_run(project.id(), run.id()).await?.is_some()
                {
                    return Err(unreadable("the run has not ended, or is there twice"));
                }
                return tx.create_run(project, &run).await;
            }
            DumpRow::Finding(record) => {
                self.findings.push(FindingRecord {
                    asset_id: id(record.asset_id)?,
                    ..*record
                });
                return self.flush_if_full(tx, project).await;
            }
            DumpRow::Gap { run, gap } => (
                GAPS,
                args![
                    run_id(&run),
                    gap.stage.as_str(),
                    gap.kind.as_str(),
                    gap.subject,
                    gap.reason
                ],
            ),
            DumpRow::Asset(dumped) if dumped.key.value.len().max(dumped.host.len()) > 2500 => {
                return Err(unreadable("the asset's value is too long"));
            }
            DumpRow::Asset(dumped) => {
                let new = project.asset_id(&dumped.key);
                self.ids.insert(dumped.id, new);
                let identity = args![
                    new,
                    dumped.key.kind.as_str(),
                    dumped.key.value,
                    dumped.host,
                    words(&dumped.sources),
                    json(&dumped.origin)
                ];
                let notes = dumped.notes.as_ref().map_or_else(|| "".into(), json);
                let history = args![
                    dumped.first_seen,
                    dumped.last_seen,
                    run_id(&dumped.last_run),
                    words(&dumped.vantages),
                    i64::from(dumped.missed),
                    notes,
                    json_unless_default(&dumped.places)
                ];
                (ASSETS, [identity, history].concat())
            }
            DumpRow::State {
                asset,
                since,
                until,
                status,
                attributes,
            } => {
                let span = args![id(asset)?, i64::from(since), i64::from(until)];
                (
                    STATES,
                    [span, AssetState { status, attributes }.columns()].concat(),
                )
            }
            DumpRow::Edge {
                from,
                relation,
                to,
                since,
                until,
            } => (
                EDGES,
                args![
                    id(from)?,
                    relation.as_str(),
                    id(to)?,
                    i64::from(since),
                    i64::from(until)
                ],
            ),
            DumpRow::Event {
                serial,
                at,
                version,
                run,
                asset,
                change,
                detail,
            } => (
                EVENTS,
                args![
                    i64::from(serial),
                    at,
                    i64::from(version),
                    run_id(&run),
                    id(asset)?,
                    change.as_str(),
                    json(&detail)
                ],
            ),
        };
        self.pending_rows.entry(table).or_default().push(values);
        self.flush_if_full(tx, project).await
    }

    /// Inserts the remaining rows, and rebuilds the data that is derived from them.
    pub async fn finish(mut self, tx: &mut WriteTx, project: &Project) -> Result<()> {
        self.flush(tx, project).await?;
        tx.drop_bloom_index(project).await?;
        tx.restore_vetting(project).await?;
        tx.rebuild_finding_counts(project).await?;
        tx.queue_project_for_mirror(project).await
    }

    async fn flush_if_full(&mut self, tx: &mut WriteTx, project: &Project) -> Result<()> {
        self.count += 1;
        if self.count.is_multiple_of(CHUNK) {
            self.flush(tx, project).await
        } else {
            Ok(())
        }
    }

    async fn flush(&mut self, tx: &mut WriteTx, project: &Project) -> Result<()> {
        for (into, rows) in std::mem::take(&mut self.pending_rows) {
            tx.insert(into, project.tenant(), rows, "ON CONFLICT DO NOTHING")
                .await?;
        }
        self.findings.sort_by_key(|record| record.asset_id);
        self.findings.dedup_by_key(|record| record.asset_id);
        tx.put_findings(project, &std::mem::take(&mut self.findings))
            .await
    }
}

const GAPS: &str = "gaps (org_id, project_id, run_id, stage, kind, subject, reason)";
const ASSETS: &str = "assets (org_id, project_id, id, kind, value, host, sources, origin, \
    first_seen, last_seen, last_run, vantages, missed, notes, places)";
const STATES: &str = "states (org_id, project_id, asset_id, since, until, status, attributes, \
    gone, seed, resolves, rotating, second_hand)";
const EDGES: &str = "edges (org_id, project_id, from_id, relation, to_id, since, until)";
const EVENTS: &str =
    "events (org_id, project_id, serial, at, version, run_id, asset_id, change, detail)";
