//! The record of each run: its state, its settings and the progress of its stages.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::sql::{args, json};
use super::{Project, ReadTx, Result, WriteTx};
use crate::model::{ProjectId, RunId, RunMode, RunState, Stage, random_word, vocabulary};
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
    /// The preset that replaces the project's tuning, if one was named at the start.
    pub preset: Option<String>,
    /// This is `None` for a full run.
    pub partial: Option<PartialRun>,
    pub priority: i32,
    pub started_by: String,
    /// The tuning that the run uses. While it is queued, this is the tuning that was agreed to.
    pub tuning: Overrides,
    /// The settings that were lowered for this run.
    pub cuts: Vec<LoweredSetting>,
    pub created_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub ended_at: Option<Timestamp>,
    /// Why the run is waiting, or why it ended as it did.
    pub cause: Option<Cause>,
    pub message: Option<String>,
    /// The version that the run made or amended.
    pub version: Option<i64>,
    pub jobs: BTreeMap<Stage, Job>,
    /// Time spent running, without pauses.
    pub spent_ms: u64,
    /// The vantage from which the run began. It is `None` until the first tasks are stored.
    pub vantage: Option<String>,
    /// Whether the vantage changed while the run was under way.
    pub vantage_moved: bool,
    /// Whether the resolvers of this vantage have answered for a top-level domain, in this run or
    /// an earlier one.
    #[serde(default)]
    pub resolves_top_level: bool,
    /// The verdict on each finding of a retest, once the run has ended.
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

/// The progress of one stage in a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Job {
    pub tasks: u64,
    pub done: u64,
    pub failed: u64,
    /// The number of reports of assets that the stage saw or was told of.
    pub found: u64,
    pub spent_ms: u64,
    pub timed_out: bool,
    /// The stages that run inside this stage's tasks, each with its share of `found`.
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
    /// The state that was last requested for a run. The process that holds the lease applies it.
    pub enum DesiredState { Run, Pause, Stop }
}

vocabulary! {
    pub enum Cause {
        Capacity, NeedsReview, OutsideWindow, Refused, Deadline, ResolverDead, SourcesDead,
        DiskFull, Internal,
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

    /// Returns the job of each stage. A stage that runs inside another's tasks takes everything but
    /// `found` from that stage's job.
    pub fn jobs_with_parts(&self) -> BTreeMap<Stage, Job> {
        let mut jobs = BTreeMap::new();
        for job in self.jobs.values() {
            for (&stage, &found) in &job.parts {
                jobs.insert(
                    stage,
                    Job {
                        found,
                        ..job.clone()
                    },
                );
            }
        }
        jobs.extend(self.jobs.clone());
        jobs
    }

    /// Records why the run is waiting or has ended.
    pub fn explain(&mut self, cause: Cause, message: impl ToString) {
        (self.cause, self.message) = (Some(cause), Some(message.to_string()));
    }

    /// Moves the run to a new state, and clears the explanation of the previous one.
    pub fn enter(&mut self, state: RunState) {
        (self.state, self.cause, self.message) = (state, None, None);
        self.ended_at = state.has_ended().then(crate::model::now);
    }
}

impl Job {
    pub fn state(&self, run: RunState) -> JobState {
        if self.timed_out {
            return JobState::Timeout;
        }
        if self.done + self.failed < self.tasks {
            return match run {
                RunState::Running => JobState::Running,
                ended if ended.has_ended() => JobState::Cancelled,
                _ => JobState::Queued,
            };
        }
        if self.failed == 0 {
            JobState::Success
        } else if self.done == 0 && self.found == 0 {
            JobState::Failed
        } else {
            JobState::Partial
        }
    }
}

impl ReadTx {
    pub async fn find_run(&mut self, project_id: &ProjectId, id: &RunId) -> Result<Option<Run>> {
        let sql = "SELECT detail FROM runs WHERE id = $2 AND project_id = $1";
        self.fetch_first(sql, args![project_id, id], |row| row.json("detail"))
            .await
    }

    pub async fn project_of_run(&mut self, id: &RunId) -> Result<Option<Project>> {
        match self
            .fetch_first(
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

    /// Returns a page of a project's runs, newest first.
    pub async fn runs(
        &mut self,
        project_id: &ProjectId,
        skip: i64,
        limit: i64,
    ) -> Result<Vec<Run>> {
        let sql =
            "SELECT detail FROM runs WHERE project_id = $1 ORDER BY serial DESC LIMIT $3 OFFSET $2";
        self.fetch_all(sql, args![project_id, skip, limit], |row| {
            row.json("detail")
        })
        .await
    }

    pub async fn run_count(&mut self, project_id: &ProjectId) -> Result<i64> {
        self.fetch_int(
            "SELECT count(*) AS n FROM runs WHERE project_id = $1",
            args![project_id],
        )
        .await
    }

    /// Returns a project's runs that are running or paused, oldest first.
    pub async fn active_runs(&mut self, project_id: &ProjectId) -> Result<Vec<Run>> {
        let sql = "SELECT detail FROM runs WHERE state IN ('running', 'paused') \
            AND project_id = $1 ORDER BY serial + 0";
        self.fetch_all(sql, args![project_id], |row| row.json("detail"))
            .await
    }

    /// Returns the runs of every project that are in one state.
    pub async fn runs_in(&mut self, state: RunState) -> Result<Vec<Run>> {
        self.fetch_all(
            "SELECT detail FROM runs WHERE state = $1",
            args![state.as_str()],
            |row| row.json("detail"),
        )
        .await
    }
}

impl WriteTx {
    pub async fn create_run(&mut self, project: &Project, run: &Run) -> Result<()> {
        let sql = "INSERT INTO runs (org_id, project_id, id, state, ended_at, detail, serial) \
            VALUES ($1, $2, $3, $4, $5, $6, (SELECT coalesce(max(serial), 0) + 1 FROM runs \
            WHERE project_id = $2))";
        let values = args![
            &run.id,
            run.state.as_str(),
            run.ended_at.map(Timestamp::as_millisecond),
            json(run)
        ];
        self.execute(sql, [project.tenant(), values].concat())
            .await?;
        Ok(())
    }

    pub async fn save_run(&mut self, run: &Run) -> Result<()> {
        let sql = "UPDATE runs SET state = $2, ended_at = $3, detail = $4 WHERE id = $1";
        self.execute(
            sql,
            args![
                &run.id,
                run.state.as_str(),
                run.ended_at.map(Timestamp::as_millisecond),
                json(run)
            ],
        )
        .await?;
        Ok(())
    }

    /// Deletes the runs that failed before `before`, and the coverage gaps of all runs that ended
    /// before it. The runs in `spared` are left alone.
    pub async fn clear_old_runs(
        &mut self,
        project_id: &ProjectId,
        before: Timestamp,
        spared: &[String],
    ) -> Result<()> {
        let sql = "SELECT id FROM runs r WHERE project_id = $1 AND ended_at < $2
            AND (state = 'failed' OR EXISTS (SELECT 1 FROM gaps g WHERE g.run_id = r.id))";
        let old_runs = self
            .fetch_all(sql, args![project_id, before], |row| row.text("id"))
            .await?;
        for id in old_runs {
            if spared.contains(&id) {
                continue;
            }
            self.execute("DELETE FROM gaps WHERE run_id = $1", args![&id])
                .await?;
            let sql = "DELETE FROM runs WHERE id = $1 AND state = 'failed'";
            let had_failed = self.execute(sql, args![&id]).await? > 0;
            if had_failed {
                self.delete_files("project_id = $1 AND run_id = $2", args![project_id, &id])
                    .await?;
            }
            self.clear_draft(&RunId::new(id)).await?;
        }
        Ok(())
    }
}
