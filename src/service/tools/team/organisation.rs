//! Operations that list the runs, files and timeline entries of all of an organisation's projects.

use std::cmp::Reverse;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::super::get_recon_status::RunStatus;
use super::super::list_files::{self, FileItem};
use super::super::prelude::*;
use super::metadata;
use crate::service::time;
use crate::service::timeline::{ChangeItem, Timeline, TimelineSubject};
use crate::store::{Change, EventFilter, FileFilter, Project, ReadTx};

pub(super) fn scans() -> Tool {
    let description = "The runs of every project, with their jobs, the newest first.";
    Tool::new(
        metadata(
            "list_scans",
            "List an organisation's scans",
            description,
            Effect::Reads,
        ),
        run_scans,
    )
    .without_project()
}

pub(super) fn changes() -> Tool {
    let description = "What came, went and was judged in every project, the newest first.";
    Tool::new(
        metadata(
            "list_exposure_changes",
            "Read an organisation's timeline",
            description,
            Effect::Reads,
        ),
        run_changes,
    )
    .without_project()
}

pub(super) fn files() -> Tool {
    let description = "The files of every project, the newest first.";
    Tool::new(
        metadata(
            "list_org_files",
            "List an organisation's files",
            description,
            Effect::Reads,
        ),
        run_files,
    )
    .without_project()
}

pub(super) fn file() -> Tool {
    let description = "One file, with a link that lasts 5 minutes.";
    Tool::new(
        metadata(
            "get_file",
            "Get a link to a file",
            description,
            Effect::Reads,
        ),
        run_file,
    )
    .without_project()
}

#[derive(Deserialize, JsonSchema)]
struct FileInput {
    #[schemars(length(max = 64))]
    file: String,
}

#[derive(Deserialize, JsonSchema)]
struct ChangesInput {
    /// A date or a time.
    #[schemars(length(max = 64))]
    since: Option<String>,
    #[serde(rename = "type")]
    kind: Option<TimelineSubject>,
    change: Option<Change>,
    #[serde(flatten)]
    paging: Paging,
}

#[derive(Serialize, JsonSchema)]
struct InProject<T> {
    project: String,
    #[serde(flatten)]
    item: T,
}

async fn run_scans(call: Call, paging: Paging) -> Result<Page<InProject<RunStatus>>> {
    let (mut tx, projects) = projects(&call).await?;
    let skip = paging.cursor::<u32>()?.map_or(0, |cursor| cursor.after) as usize;
    let (mut runs, mut total) = (Vec::new(), 0);
    for project in &projects {
        total += tx.run_count(project.id()).await?;
        let newest = tx
            .runs(project.id(), 0, (skip + paging.limit() + 1) as i64)
            .await?;
        runs.extend(newest.into_iter().map(|run| (project, run)));
    }
    runs.sort_by_key(|(_, run)| Reverse(run.created_at));
    let items = runs
        .iter()
        .zip(1_usize..)
        .skip(skip)
        .take(paging.limit() + 1)
        .map(|((project, run), position)| {
            let item = RunStatus::listed_for(&call.caller, run);
            (
                InProject {
                    project: project.name.clone(),
                    item,
                },
                position,
            )
        });
    Ok(paging.page(items.collect(), total, None, PAGE_BUDGET))
}

/// Merges the projects' timelines, in descending order of time, project id and serial number.
async fn run_changes(call: Call, input: ChangesInput) -> Result<Page<InProject<ChangeItem>>> {
    let since = input
        .since
        .map(|text| time::timestamp("since", &text, TimeZone::UTC))
        .transpose()?;
    let filter = EventFilter {
        change: input.change,
        since,
        ..EventFilter::default()
    };
    let after = input
        .paging
        .cursor::<(Timestamp, String, i64)>()?
        .map(|cursor| cursor.after);
    let (mut tx, projects) = projects(&call).await?;
    let (mut items, mut total, limit) = (Vec::new(), 0, input.paging.limit() + 1);
    for project in projects {
        total += Timeline::new(project.id(), input.kind, filter.clone())
            .count(&mut tx)
            .await?;
        let (until, below) = match &after {
            None => (None, i64::MAX),
            Some((_, id, serial)) if *id == project.id => (None, *serial),
            Some((at, id, _)) if project.id < *id => (Some(*at), i64::MAX),
            Some((at, ..)) => (
                Some(
                    at.checked_sub(SignedDuration::from_millis(1))
                        .unwrap_or(*at),
                ),
                i64::MAX,
            ),
        };
        let timeline = Timeline::new(
            project.id(),
            input.kind,
            EventFilter {
                until,
                ..filter.clone()
            },
        );
        for item in timeline.entries(&mut tx, below, limit).await? {
            let position = (item.at, project.id.clone(), item.serial);
            items.push((
                InProject {
                    project: project.name.clone(),
                    item,
                },
                position,
            ));
        }
        items.sort_by(|(_, one), (_, other)| other.cmp(one));
        items.truncate(limit);
    }
    Ok(input.paging.page(items, total, None, PAGE_BUDGET))
}

async fn run_files(call: Call, paging: Paging) -> Result<Page<FileItem>> {
    let (mut tx, filter) = visible_files(&call).await?;
    list_files::page(&mut tx, &filter, &paging).await
}

async fn run_file(call: Call, input: FileInput) -> Result<FileItem> {
    let (mut tx, filter) = visible_files(&call).await?;
    list_files::linked(&call, &mut tx, filter, &input.file).await
}

async fn visible_files(call: &Call) -> Result<(ReadTx, FileFilter)> {
    let (tx, projects) = projects(call).await?;
    Ok((
        tx,
        FileFilter {
            project_ids: projects.into_iter().map(|project| project.id).collect(),
            ..FileFilter::default()
        },
    ))
}

async fn projects(call: &Call) -> Result<(ReadTx, Vec<Project>)> {
    let mut tx = call.service.begin_read_as(&call.caller).await?;
    let mut projects = tx.projects(call.caller.org_id()).await?;
    projects.retain(|project| call.caller.may_see(project));
    Ok((tx, projects))
}
