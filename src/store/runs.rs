//! The record of each run.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::sql::{args, json};
use super::{Project, ReadTx, Result, WriteTx};
use crate::model::ProjectId;
use crate::model::RunId;
use crate::model::{RunMode, RunState, Stage, random_word, vocabulary};
use crate::scope::Entry;
use crate::settings::Overrides;
use crate::settings::Tuning;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub id: String,
    pub project_id: String,
    pub state: RunState,
    pub wanted: DesiredState,
    pub mode: RunMode,
    /// The preset that stands in for the project's tuning, if the start named one.
    pub preset: Option<String>,
    /// `None` for a full run.
    pub partial: Option<PartialRun>,
    pub priority: i32,
    pub started_by: String,
    /// The tuning that it runs with. While it is queued, the tuning that was agreed to.
    pub tuning: Overrides,
    pub cuts: Vec<LoweredSetting>,
    pub created_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    /// Why it waits, or ended as it did.
    pub cause: Option<Cause>,
    pub message: Option<String>,
    /// The version that it made or amended.
    pub version: Option<i64>,
    pub jobs: BTreeMap<Stage, Job>,
    /// Time spent running, without pauses.
    pub spent_ms: u64,
    /// Where it began to look from. `None` until its first tasks are stored.
    pub vantage: Option<String>,
    pub vantage_moved: bool,
    /// Whether the resolvers of this vantage have answered for a top-level domain, in this run or an earlier one.
    #[serde(default)]
    pub resolves_top_level: bool,
    /// What a retest has shown of each of its findings, once it has ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retests: Vec<Retest>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Retest {
    pub finding: String,
    pub verdict: RetestVerdict,
    pub reason: String,
}

vocabulary! {
    pub enum RetestVerdict { Fixed, StillThere, CouldNotTell, CannotBeRetested }
}

/// What a partial run is to look at. With no target, finding or version, the whole graph.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PartialRun {
    pub stage: Stage,
    pub targets: Vec<Entry>,
    pub findings: Vec<String>,
    pub since_version: Option<i64>,
}

/// One stage's part in a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Job {
    pub tasks: u64,
    pub done: u64,
    pub failed: u64,
    /// Reports of assets that it saw or was told of.
    pub found: u64,
    pub spent_ms: u64,
    pub timed_out: bool,
    /// The stages that are done inside its tasks, each with its share of `found`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub parts: BTreeMap<Stage, u64>,
}

/// A setting that was lowered for a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LoweredSetting {
    pub setting: String,
    pub from: String,
    pub to: String,
    pub why: String,
}

vocabulary! {
    /// What was last asked of a run. The process that holds the lease carries it out.
    pub enum DesiredState { Run, Pause, Stop }
}

vocabulary! {
    pub enum Cause {
        Capacity, NeedsReview, OutsideWindow, Refused, Deadline, ResolverDead, SourcesDead, DiskFull, Internal,
    }
}

vocabulary! {
    /// `partial`: some of its tasks failed, and it has results. `failed`: all did, and it has none.
    pub enum JobState { Queued, Running, Success, Partial, Failed, Timeout, Cancelled }
}

impl Run {
    pub fn new(project: &Project, started_by: &str) -> Self {
        Self {
            id: format!("run_{}", random_word()),
            project_id: project.id.clone(),
            state: RunState::Queued,
            wanted: DesiredState::Run,
            mode: RunMode::New,
            preset: None,
            partial: None,
            priority: 10,
            started_by: started_by.to_owned(),
            tuning: Overrides::new(),
            cuts: Vec::new(),
            created_at: crate::model::now(),
            started_at: None,
            ended_at: None,
            cause: None,
            message: None,
            version: None,
            jobs: BTreeMap::new(),
            spent_ms: 0,
            vantage: None,
            vantage_moved: false,
            resolves_top_level: false,
            retests: Vec::new(),
        }
    }

    pub fn id(&self) -> &RunId {
        RunId::from_field(&self.id)
    }

    pub fn project_id(&self) -> &ProjectId {
        ProjectId::from_field(&self.project_id)
    }

    pub fn tuning(&self) -> Tuning {
        Tuning::from_overrides(&self.tuning)
    }

    pub fn set_tuning(&mut self, tuning: Tuning) {
        self.tuning = tuning.into_overrides();
    }

    pub fn is_full(&self) -> bool {
        self.partial.is_none()
    }

    /// The job of each stage. One that is done inside another's tasks has all but `found` from that job.
    pub fn jobs_with_parts(&self) -> BTreeMap<Stage, Job> {
        let parts = self.jobs.values().flat_map(|job| {
            job.parts.iter().map(|(stage, found)| {
                (
                    *stage,
                    Job {
                        found: *found,
                        ..job.clone()
                    },
                )
            })
        });
        parts.chain(self.jobs.clone()).collect()
    }

    pub fn explain(&mut self, cause: Cause, message: impl ToString) {
        (self.cause, self.message) = (Some(cause), Some(message.to_string()));
    }

    pub fn enter(&mut self, state: RunState) {
        (self.state, self.cause, self.message) = (state, None, None);
        self.ended_at = state.has_ended().then(crate::model::now);
    }
}

impl Job {
    pub fn state(&self, run: RunState) -> JobState {
        match self.done + self.failed >= self.tasks {
            _ if self.timed_out => JobState::Timeout,
            true if self.failed > 0 && self.done == 0 && self.found == 0 => JobState::Failed,
            true if self.failed > 0 => JobState::Partial,
            true => JobState::Success,
            false if run.has_ended() => JobState::Cancelled,
            false if run == RunState::Running => JobState::Running,
            false => JobState::Queued,
        }
    }
}

impl ReadTx {
    pub async fn find_run(&mut self, project_id: &ProjectId, id: &RunId) -> Result<Option<Run>> {
        let sql = "SELECT detail FROM runs WHERE id = $2 AND project_id = $1";
        self.first(sql, args![project_id, id], |row| row.json("detail"))
            .await
    }

    pub async fn project_of_run(&mut self, id: &RunId) -> Result<Option<Project>> {
        match self
            .first(
                "SELECT project_id FROM runs WHERE id = $1",
                args![id],
                |row| row.text("project_id"),
            )
            .await?
        {
            Some(project_id) => self.project(&ProjectId::new(project_id)).await.map(Some),
            None => Ok(None),
        }
    }

    /// The newest first.
    pub async fn runs(
        &mut self,
        project_id: &ProjectId,
        skip: i64,
        limit: i64,
    ) -> Result<Vec<Run>> {
        let sql =
            "SELECT detail FROM runs WHERE project_id = $1 ORDER BY serial DESC LIMIT $3 OFFSET $2";
        self.all(sql, args![project_id, skip, limit], |row| {
            row.json("detail")
        })
        .await
    }

    pub async fn run_count(&mut self, project_id: &ProjectId) -> Result<i64> {
        self.number(
            "SELECT count(*) AS n FROM runs WHERE project_id = $1",
            args![project_id],
        )
        .await
    }

    /// A project's runs that are running or paused, the oldest first.
    pub async fn active_runs(&mut self, project_id: &ProjectId) -> Result<Vec<Run>> {
        let sql = "SELECT detail FROM runs WHERE state IN ('running', 'paused') AND project_id = $1 ORDER BY serial + 0";
        self.all(sql, args![project_id], |row| row.json("detail"))
            .await
    }

    /// Every project's runs in one state.
    pub async fn runs_in(&mut self, state: RunState) -> Result<Vec<Run>> {
        self.all(
            "SELECT detail FROM runs WHERE state = $1",
            args![state.as_str()],
            |row| row.json("detail"),
        )
        .await
    }
}

impl WriteTx {
    pub async fn create_run(&mut self, project: &Project, run: &Run) -> Result<()> {
        let sql = "INSERT INTO runs (org_id, project_id, id, state, ended_at, detail, serial)
            VALUES ($1, $2, $3, $4, $5, $6, (SELECT coalesce(max(serial), 0) + 1 FROM runs WHERE project_id = $2))";
        let own = args![
            &run.id,
            run.state.as_str(),
            run.ended_at.map(Timestamp::as_millisecond),
            json(run)
        ];
        self.run(sql, [project.tenant(), own].concat())
            .await
            .map(drop)
    }

    pub async fn save_run(&mut self, run: &Run) -> Result<()> {
        let sql = "UPDATE runs SET state = $2, ended_at = $3, detail = $4 WHERE id = $1";
        self.run(
            sql,
            args![
                &run.id,
                run.state.as_str(),
                run.ended_at.map(Timestamp::as_millisecond),
                json(run)
            ],
        )
        .await
        .map(drop)
    }

    /// Forgets the runs that failed before a time, and the coverage of all that ended before it and are not `spared`.
    pub async fn clear_old_runs(
        &mut self,
        project_id: &ProjectId,
        before: Timestamp,
        spared: &[String],
    ) -> Result<()> {
        let sql = "SELECT id FROM runs r WHERE project_id = $1 AND ended_at < $2
            AND (state = 'failed' OR EXISTS (SELECT 1 FROM gaps g WHERE g.run_id = r.id))";
        for id in self
            .all(sql, args![project_id, before], |row| row.text("id"))
            .await?
        {
            if !spared.contains(&id) {
                self.run("DELETE FROM gaps WHERE run_id = $1", args![&id])
                    .await?;
                if self
                    .run(
                        "DELETE FROM runs WHERE id = $1 AND state = 'failed'",
                        args![&id],
                    )
                    .await?
                    > 0
                {
                    self.delete_files("project_id = $1 AND run_id = $2", args![project_id, &id])
                        .await?;
                }
                self.clear_draft(&RunId::new(id)).await?;
            }
        }
        Ok(())
    }
}
