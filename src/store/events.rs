//! The timeline: which assets appeared, disappeared, changed or were triaged, and when.

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::sql::{Arg, add_conditions, args, bind, json};
use super::{Project, ReadTx, Result, WriteTx};
use crate::model::{AssetKey, AssetType, ProjectId, RunId, vocabulary};

vocabulary! {
    /// `status`, `muted`, `unmuted`, `risk` and `retested` happen to findings, and only in the timeline.
    pub enum Change { Added, Removed, Changed, Status, Muted, Unmuted, Risk, Retested }
}

/// An event to be added to the timeline.
#[derive(Clone, Debug)]
pub struct Event {
    pub asset_id: i64,
    pub change: Change,
    pub detail: Map<String, Value>,
}

/// An event as it is read from the timeline.
#[derive(Clone, Debug)]
pub struct LoggedEvent {
    pub serial: i64,
    pub at: Timestamp,
    pub version: i64,
    pub run: Option<String>,
    pub key: AssetKey,
    pub host: Option<String>,
    /// The check, if the asset is a finding.
    pub check: Option<String>,
    pub change: Change,
    pub detail: Map<String, Value>,
}

#[derive(Clone, Debug, Default)]
pub struct EventFilter {
    pub asset_id: Option<i64>,
    pub kind: Option<AssetType>,
    pub change: Option<Change>,
    pub host: Option<String>,
    pub run: Option<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub with_muted: bool,
}

impl EventFilter {
    /// Returns the `FROM` and `WHERE` clauses for this filter, with their arguments.
    pub(super) fn selection(&self, project_id: &ProjectId) -> (String, Vec<Arg>) {
        let mut args = args![project_id, self.with_muted];
        // Appending `|| ''` disables the project's index, so that the database uses the more
        // selective index on the asset.
        let project = if self.asset_id.is_some() {
            "e.project_id || ''"
        } else {
            "e.project_id"
        };
        let mut sql = format!(
            "FROM events e CROSS JOIN assets a LEFT JOIN findings f ON f.asset_id = a.id \
             WHERE {project} = $1 AND a.id = e.asset_id AND a.muted <= $2"
        );
        let conditions = [
            ("e.asset_id =", self.asset_id.map(Arg::from)),
            ("a.kind =", self.kind.map(|kind| kind.as_str().into())),
            (
                "e.change =",
                self.change.map(|change| change.as_str().into()),
            ),
            ("a.host =", self.host.as_ref().map(Arg::from)),
            ("e.run_id =", self.run.as_ref().map(Arg::from)),
            ("e.at >=", self.since.map(Arg::from)),
            ("e.at <=", self.until.map(Arg::from)),
        ];
        add_conditions(&mut sql, &mut args, conditions);
        (sql, args)
    }
}

impl ReadTx {
    /// Returns the events whose serial number is less than `below`, newest first.
    pub async fn events(
        &mut self,
        project_id: &ProjectId,
        filter: &EventFilter,
        below: i64,
        limit: usize,
    ) -> Result<Vec<LoggedEvent>> {
        let (selection, mut args) = filter.selection(project_id);
        let selection = selection + &self.only_vetted_assets("a");
        let below = bind(&mut args, below);
        let sql = format!(
            "SELECT e.*, a.kind, a.value, a.host, f.check_id {selection} AND e.serial < {below} \
             ORDER BY e.serial DESC LIMIT {limit}"
        );
        self.fetch_all(sql, args, |row| {
            Ok(LoggedEvent {
                serial: row.int("serial")?,
                at: row.time("at")?,
                version: row.int("version")?,
                run: row.maybe_text("run_id")?,
                key: row.key()?,
                host: row.maybe_text("host")?,
                check: row.maybe_text("check_id")?,
                change: row.parsed("change")?,
                detail: row.json("detail")?,
            })
        })
        .await
    }

    /// Counts the events by asset type and kind of change.
    pub async fn count_events(
        &mut self,
        project_id: &ProjectId,
        filter: &EventFilter,
    ) -> Result<Vec<(AssetType, Change, i64)>> {
        let (selection, args) = filter.selection(project_id);
        let selection = selection + &self.only_vetted_assets("a");
        let sql =
            format!("SELECT a.kind, e.change, count(*) AS n {selection} GROUP BY a.kind, e.change");
        self.fetch_all(sql, args, |row| {
            Ok((row.parsed("kind")?, row.parsed("change")?, row.int("n")?))
        })
        .await
    }
}

impl WriteTx {
    pub async fn add_events(
        &mut self,
        project: &Project,
        run_id: Option<&RunId>,
        events: &[Event],
    ) -> Result<()> {
        if events.is_empty() {
            return Ok(());
        }
        let last = self
            .fetch_int(
                "SELECT max(serial) AS n FROM events WHERE project_id = $1",
                args![&project.id],
            )
            .await?;
        let rows = (last + 1..).zip(events).map(|(serial, event)| {
            args![
                serial,
                event.asset_id,
                event.change.as_str(),
                json(&event.detail)
            ]
        });
        let shared = [
            project.tenant(),
            args![crate::model::now(), project.version, run_id],
        ]
        .concat();
        self.insert(
            "events (org_id, project_id, at, version, run_id, serial, asset_id, change, detail)",
            shared,
            rows.collect(),
            "",
        )
        .await
    }
}
