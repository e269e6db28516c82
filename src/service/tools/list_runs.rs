//! The `list_runs` tool: lists a project's runs, newest first.

use super::get_recon_status::RunStatus;
use super::prelude::*;

pub(super) fn tool() -> Tool {
    let metadata = ToolMetadata {
        name: "list_runs",
        title: "List runs",
        description: "Call to see past, running and queued runs with their jobs, the newest first.",
        permission: Permission::Read,
        effect: Effect::Reads,
    };
    Tool::new(metadata, run)
}

async fn run(call: Call, paging: Paging) -> Result<Page<RunStatus>> {
    let (mut tx, project) = call.read().await?;
    let skip = paging
        .cursor::<u32>()?
        .map_or(0, |cursor| i64::from(cursor.after));
    let runs = tx
        .runs(project.id(), skip, paging.limit() as i64 + 1)
        .await?;
    let items = runs
        .iter()
        .map(|run| RunStatus::listed_for(&call.caller, run));
    Ok(paging.page(
        items.zip(skip + 1..).collect(),
        tx.run_count(project.id()).await?,
        None,
        PAGE_BUDGET,
    ))
}
