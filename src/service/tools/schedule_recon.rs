//! The `schedule_recon` tool: creates and removes a project's scan schedules.

use super::prelude::*;
use crate::model::random_word;
use crate::model::text::quoted;
use crate::orchestrator::{Recurrence, Schedule, requested_tuning};
use crate::service::NextStep;
use crate::service::time;
use crate::store::Owner;

pub(super) fn tool() -> Tool {
    let metadata = ToolMetadata {
        name: "schedule_recon",
        title: "Schedule scans",
        description: "Call to scan once at a time, at an interval or by cron, or to remove a \
             schedule. Schedules fire only while a server is up; missed runs collapse into one.",
        permission: Permission::Schedule,
        effect: Effect::Scans,
    };
    Tool::new(metadata, run)
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// The one run, or the first of an interval, as in 2030-01-31T09:00.
    #[schemars(length(max = 64))]
    at: Option<String>,
    #[serde(flatten)]
    recurrence: Recurrence,
    #[schemars(length(max = 64))]
    preset: Option<String>,
    /// The id of a schedule to remove.
    #[schemars(length(max = 64))]
    remove: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Output {
    /// The id of the one that was made.
    schedule: Option<String>,
    schedules: Vec<Schedule>,
}

async fn run(call: Call, input: Input) -> Result<Output> {
    let Input {
        at,
        recurrence,
        preset,
        remove,
    } = input;
    let (mut tx, project) = call.lock().await?;
    let (owner, now) = (Owner::from(&project), crate::model::now());
    if let Some(id) = &remove
        && !tx.remove_document::<Schedule>(&owner, id).await?
    {
        return Err(Error::new(
            Code::NotFound,
            format!("this project has no schedule {}", quoted(id)),
        )
        .then(NextStep::SHOW_PROJECT));
    }
    if recurrence.cron.is_some() && (at.is_some() || recurrence.every_minutes.is_some()) {
        return Err(Error::invalid(
            "`cron` stands alone; leave out `at` and `every_minutes`",
        ));
    }
    let zone = recurrence.zone().map_err(Error::invalid)?;
    let at = at.map(|at| time::timestamp("at", &at, zone)).transpose()?;
    let mut created = None;
    match at.or(recurrence.after(now).map_err(Error::invalid)?) {
        None if remove.is_none() => {
            return Err(Error::invalid(
                "give `at`, `every_minutes` or `cron`, or a schedule to `remove`",
            ));
        }
        None => {}
        Some(next_at) if next_at < now => {
            return Err(Error::invalid(format!(
                "at: {next_at} is past; it is now {now}"
            )));
        }
        Some(next_at) => {
            requested_tuning(&mut tx, &project, preset.as_deref()).await?;
            let id = format!("sch_{}", random_word());
            let schedule = Schedule {
                id: id.clone(),
                recurrence,
                preset,
                next_at,
                paused: None,
                created_by: call.caller.name.clone(),
            };
            tx.put_document(&owner, &id, &schedule).await?;
            created = Some(id);
        }
    }
    let schedules: Vec<Schedule> = tx
        .documents(&owner)
        .await?
        .into_iter()
        .map(|(_, schedule)| schedule)
        .collect();
    if schedules.len() > MAX_SCHEDULES {
        return Err(Error::new(
            Code::Conflict,
            format!("a project has at most {MAX_SCHEDULES} schedules; remove one"),
        ));
    }
    tx.commit().await?;
    Ok(Output {
        schedule: created,
        schedules,
    })
}

const MAX_SCHEDULES: usize = 10;
