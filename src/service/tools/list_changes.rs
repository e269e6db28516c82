//! The `list_changes` tool: lists and counts the entries of a project's timeline.

use std::collections::BTreeMap;

use super::prelude::*;
use crate::model::AssetType;
use crate::service::time;
use crate::service::timeline::{ChangeItem, Timeline, TimelineSubject};
use crate::store::{Change, EventFilter};

pub(super) fn tool() -> Tool {
    let metadata = ToolMetadata {
        name: "list_changes",
        title: "Read the timeline",
        description: "Call when asked what is new or what happened since a date, or what a run \
             led to, the newest first. Begin with `count`, then list one type.",
        permission: Permission::Read,
        effect: Effect::Reads,
    };
    Tool::new(metadata, run).quoting("value, host, detail")
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// A date, a time, 7d or monday.
    #[schemars(length(max = 64))]
    since: Option<String>,
    #[serde(rename = "type")]
    kind: Option<TimelineSubject>,
    change: Option<Change>,
    #[schemars(length(max = 300))]
    host: Option<String>,
    /// Only what this run changed.
    #[schemars(length(max = 64))]
    run: Option<String>,
    /// Gives only the counts, by type and change.
    #[serde(default)]
    count: bool,
    #[serde(default)]
    include_muted: bool,
    #[serde(flatten)]
    paging: Paging,
}

#[derive(Serialize, JsonSchema)]
struct Output {
    /// On the first page: by type, then by change.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, BTreeMap<String, i64>>")]
    counts: BTreeMap<TimelineSubject, BTreeMap<Change, i64>>,
    /// On the first page, with `since` or `run`. Reports and graph_summary count in the same way.
    #[serde(skip_serializing_if = "Option::is_none")]
    findings: Option<FindingCounts>,
    #[serde(flatten)]
    page: Page<ChangeItem>,
}

/// Without false positives.
#[derive(Serialize, JsonSchema)]
struct FindingCounts {
    /// Found, or back after a fix.
    new: usize,
    /// Left out for a client, who sees no finding once it is fixed.
    #[serde(skip_serializing_if = "Option::is_none")]
    fixed: Option<usize>,
}

async fn run(call: Call, input: Input) -> Result<Output> {
    let (mut tx, project) = call.read().await?;
    let mut filter = EventFilter {
        change: input.change,
        with_muted: input.include_muted,
        ..EventFilter::default()
    };
    filter.host = lookup::host(input.host.as_ref())?;
    filter.since = time::since(input.since.as_deref())?;
    if let Some(id) = &input.run {
        filter.run = Some(lookup::run(&mut tx, &project, id).await?.id);
    }
    let mut findings = None;
    let is_of_findings = input
        .kind
        .is_none_or(|kind| kind == TimelineSubject::Asset(AssetType::Finding));
    if is_of_findings
        && (filter.since.is_some() || filter.run.is_some())
        && input.paging.cursor::<i64>()?.is_none()
    {
        let changes = tx
            .finding_changes(
                project.id(),
                &EventFilter {
                    change: None,
                    ..filter.clone()
                },
            )
            .await?;
        let fixed = call.caller.sees_unvetted().then_some(changes.fixed.len());
        findings = Some(FindingCounts {
            new: changes.new.len(),
            fixed,
        });
    }
    let timeline = Timeline::new(project.id(), input.kind, filter);
    let (below, total, counts) = match input.paging.cursor()? {
        Some(cursor) => (cursor.after, cursor.total, BTreeMap::new()),
        None => {
            let counts = timeline.counts(&mut tx).await?;
            (
                i64::MAX,
                counts.values().flat_map(BTreeMap::values).sum(),
                counts,
            )
        }
    };
    let limit = if input.count {
        0
    } else {
        input.paging.limit() + 1
    };
    let entries = timeline.entries(&mut tx, below, limit).await?;
    let items = entries.into_iter().map(|item| {
        let serial = item.serial;
        (item, serial)
    });
    Ok(Output {
        page: input.paging.page(
            items.collect(),
            total,
            None,
            PAGE_BUDGET - json_size(&(&counts, &findings)),
        ),
        counts,
        findings,
    })
}
