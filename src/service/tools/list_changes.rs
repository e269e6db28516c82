use jiff::tz::TimeZone;

use super::prelude::*;
use crate::service::timeline::{ChangeItem, Subject, Timeline};
use crate::store::{Change, EventFilter};

pub(super) fn tool() -> Tool {
    let about = About {
        name: "list_changes",
        title: "Read the timeline",
        description: "Call when asked what happened since a date, or what a run led to: assets that came and went, findings' changes of status, and new files, the newest first.",
        permission: Permission::Read,
        effect: Effect::Reads,
    };
    Tool::new(about, run)
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// A date or a time.
    #[schemars(length(max = 64))]
    since: Option<String>,
    #[serde(rename = "type")]
    kind: Option<Subject>,
    change: Option<Change>,
    #[schemars(length(max = 300))]
    host: Option<String>,
    /// Only what this run changed.
    #[schemars(length(max = 64))]
    run: Option<String>,
    #[serde(default)]
    include_muted: bool,
    #[serde(flatten)]
    paging: Paging,
}

async fn run(call: Call, input: Input) -> Result<Page<ChangeItem>> {
    let (mut tx, project) = call.read().await?;
    let mut filter = EventFilter { change: input.change, with_muted: input.include_muted, ..EventFilter::default() };
    filter.host = view::host(input.host.as_ref())?;
    filter.since = input.since.map(|text| view::moment("since", &text, TimeZone::UTC)).transpose()?;
    if let Some(id) = &input.run {
        filter.run = Some(view::run(&mut tx, &project, id).await?.id);
    }
    let timeline = Timeline::new(&project.id, input.kind, filter);
    let (below, total) = match input.paging.cursor()? {
        Some(cursor) => (cursor.after, cursor.total),
        None => (i64::MAX, timeline.count(&mut tx).await?),
    };
    let entries = timeline.entries(&mut tx, below, input.paging.limit() + 1).await?;
    let items = entries.into_iter().map(|item| (item.serial, item)).map(|(serial, item)| (item, serial));
    Ok(input.paging.page(items.collect(), total, None, ROOM))
}
