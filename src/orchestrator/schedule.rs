//! Scheduled runs. When a schedule is due, it puts a run in the queue.

use croner::parser::{CronParser, Seconds, Year};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Orchestrator, PolicyError, admission, project_policy, requested_tuning};
use crate::model::OrgId;
use crate::model::ProjectId;
use crate::model::text::{clean, quoted};
use crate::model::{Permission, RunState};
use crate::store::{Cause, Document, Owner, ReadTx, Result, Run, WriteTx};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Schedule {
    pub id: String,
    #[serde(flatten)]
    pub recurrence: Recurrence,
    pub preset: Option<String>,
    #[schemars(with = "String")]
    pub next_at: Timestamp,
    /// Why it does not fire. It goes on once the scope can be scanned again, but not if its maker has lost access.
    pub paused: Option<String>,
    pub created_by: String,
}

/// With neither an interval nor a cron expression, a schedule fires once.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Recurrence {
    #[schemars(range(min = 15, max = 527_040))]
    pub every_minutes: Option<u32>,
    /// Five fields, as in `30 2 * * MON-FRI`.
    #[schemars(length(max = 200))]
    pub cron: Option<String>,
    /// Of `cron` and `at`, as in Europe/Berlin. UTC by default.
    #[schemars(length(max = 64))]
    pub time_zone: Option<String>,
}

impl Document for Schedule {
    const KIND: &'static str = "schedule";
}

impl Recurrence {
    /// Returns the schedule's time zone, which is UTC by default.
    pub fn zone(&self) -> std::result::Result<TimeZone, String> {
        let Some(name) = &self.time_zone else {
            return Ok(TimeZone::UTC);
        };
        TimeZone::get(name.trim()).map_err(|_| {
            format!(
                "time_zone: {} is unknown; use a name such as Europe/Berlin",
                quoted(name)
            )
        })
    }

    /// Returns the next firing after `moment`, or `None` for a schedule that fires once. Callers
    /// count from the actual time of firing, so missed runs collapse into one.
    pub fn after(&self, moment: Timestamp) -> std::result::Result<Option<Timestamp>, String> {
        let Some(cron) = &self.cron else {
            return Ok(self
                .every_minutes
                .map(|minutes| moment + SignedDuration::from_mins(minutes.into())));
        };
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .build();
        let invalid = |error: croner::errors::CronError| {
            format!(
                "cron: {}; write five fields, as in `30 2 * * MON-FRI`",
                clean(&error.to_string(), 200)
            )
        };
        let cron = parser.parse(cron).map_err(invalid)?;
        let start = moment.to_zoned_datetime(self.zone()?);
        let next = cron.find_next_occurrence(&start, false).map_err(invalid)?;
        Ok(Some(next.timestamp()))
    }
}

impl Orchestrator {
    pub(super) async fn fire_schedules(&self) -> Result<()> {
        let schedules = self
            .store
            .begin_read()
            .await?
            .all_documents::<Schedule>()
            .await?;
        for (project_id, schedule) in schedules
            .iter()
            .filter(|(_, schedule)| schedule.next_at <= Timestamp::now())
        {
            self.fire(project_id, &schedule.id).await?;
        }
        Ok(())
    }

    /// Queues the run and advances the schedule in one transaction, so that it fires once however
    /// many servers there are.
    async fn fire(&self, project_id: &ProjectId, id: &str) -> Result<()> {
        let (mut tx, project) = self.store.lock_project(project_id).await?;
        let (owner, now) = (Owner::from(&project), crate::model::now());
        let Some(mut schedule) = tx
            .document::<Schedule>(&owner, id)
            .await?
            .filter(|schedule| schedule.next_at <= now)
        else {
            return Ok(());
        };
        let has_scope = match project_policy(&mut tx, &self.config, &project, None).await {
            Err(PolicyError::Store(error)) => return Err(error),
            policy => policy.map_or(true, |policy| admission::has_scope(&policy)),
        };
        if schedule.paused.as_deref() != Some(ORPHANED) {
            schedule.paused = (!has_scope).then(|| "no approved entry is left to scan".to_owned());
        }
        if is_orphaned(&mut tx, project.org_id(), &schedule).await? {
            schedule.paused = Some(ORPHANED.to_owned());
        }
        let may_fire = schedule.paused.is_none();
        let is_waiting = |run: &Run| run.project_id == project.id && run.started_by == schedule.id;
        if may_fire {
            // A run that is still queued is reused for this firing. Otherwise one that waits for a
            // review that nobody gives would block the schedule for good.
            let waiting = tx
                .runs_in(RunState::Queued)
                .await?
                .into_iter()
                .find(is_waiting);
            let is_new = waiting.is_none();
            let new = || Run {
                preset: schedule.preset.clone(),
                priority: 0,
                ..Run::new(&project, &schedule.id)
            };
            let mut run = waiting.unwrap_or_else(new);
            // If its preset is gone, the queue fails it with that reason.
            run.set_tuning(
                requested_tuning(&mut tx, &project, run.preset.as_deref())
                    .await
                    .unwrap_or_default(),
            );
            run.explain(Cause::Capacity, admission::QUEUED_MESSAGE);
            if is_new {
                tx.create_run(&project, &run).await?
            } else {
                tx.save_run(&run).await?
            }
        }
        let mut next_at = schedule.recurrence.after(now).ok().flatten();
        if next_at.is_none() && !may_fire {
            next_at = Some(now + RETRY_INTERVAL);
        }
        if let Some(next_at) = next_at {
            schedule.next_at = next_at;
            tx.put_document(&owner, id, &schedule).await?;
        } else {
            tx.remove_document::<Schedule>(&owner, id).await?;
        }
        tx.commit().await
    }
}

/// Permanently pauses the schedules whose token is revoked or whose user may no longer scan, and
/// stops their queued runs.
pub(crate) async fn pause_orphaned_schedules(tx: &mut WriteTx) -> Result<()> {
    for (project_id, mut schedule) in tx.all_documents::<Schedule>().await? {
        let project = tx.project(&project_id).await?;
        if !is_orphaned(tx, project.org_id(), &schedule).await? {
            continue;
        }
        schedule.paused = Some(ORPHANED.to_owned());
        tx.put_document(&Owner::from(&project), &schedule.id, &schedule)
            .await?;
        for mut run in tx
            .runs_in(RunState::Queued)
            .await?
            .into_iter()
            .filter(|run| run.started_by == schedule.id)
        {
            run.enter(RunState::Stopped);
            tx.save_run(&run).await?;
        }
    }
    Ok(())
}

/// Returns whether the schedule's creator has lost access.
///
/// `created_by` is a caller's name: a token's id, `user:NAME`, or `user:NAME via` followed by a
/// token's id or `oauth`.
async fn is_orphaned(tx: &mut ReadTx, org_id: &OrgId, schedule: &Schedule) -> Result<bool> {
    let words: Vec<&str> = schedule.created_by.split(' ').collect();
    if let Some(name) = words.first().and_then(|first| first.strip_prefix("user:")) {
        let Some(user) = tx.user_named(name).await? else {
            return Ok(true);
        };
        if !tx
            .role(&user, org_id)
            .await?
            .is_some_and(|role| role.allows(Permission::Scan))
        {
            return Ok(true);
        }
    }
    Ok(tx
        .tokens(org_id)
        .await?
        .iter()
        .any(|token| token.revoked_at.is_some() && words.contains(&token.id.as_str())))
}

const ORPHANED: &str = "whoever made it has lost access; remove it, and make a new one";
/// How often a paused one-off schedule checks the scope again.
const RETRY_INTERVAL: SignedDuration = SignedDuration::from_mins(15);

#[cfg(test)]
mod tests {
    use super::*;

    fn next(cron: &str, after: &str) -> std::result::Result<String, String> {
        let recurrence = Recurrence {
            cron: Some(cron.into()),
            time_zone: Some("Europe/Berlin".into()),
            every_minutes: None,
        };
        Ok(recurrence
            .after(after.parse().unwrap())?
            .unwrap()
            .to_string())
    }

    #[test]
    fn cron_follows_its_time_zone_through_the_year() {
        assert_eq!(
            next("0 9 * * MON", "2027-01-01T00:00:00Z").unwrap(),
            "2027-01-04T08:00:00Z"
        );
        assert_eq!(
            next("0 9 * * MON", "2027-07-01T00:00:00Z").unwrap(),
            "2027-07-05T07:00:00Z"
        );
    }

    #[test]
    fn a_cron_that_is_wrong_or_never_comes_is_refused() {
        for cron in ["* * * * * *", "61 * * * *", "0 0 30 2 *", ""] {
            assert!(
                next(cron, "2027-01-01T00:00:00Z")
                    .unwrap_err()
                    .starts_with("cron:"),
                "{cron}"
            );
        }
    }
}
