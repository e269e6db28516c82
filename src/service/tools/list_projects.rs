//! The `list_projects` tool: lists the projects that the caller may see.

use super::prelude::*;

pub(super) fn tool() -> Tool {
    let metadata = ToolMetadata {
        name: "list_projects",
        title: "List projects",
        description: "Call first, to find the project that the user means.",
        permission: Permission::Read,
        effect: Effect::Reads,
    };
    Tool::new(metadata, run).without_project()
}

#[derive(Serialize, JsonSchema)]
struct Item {
    name: String,
    id: String,
    /// 0 until a run has found something.
    version: i64,
    #[schemars(with = "Option<String>")]
    last_start: Option<jiff::Timestamp>,
}

async fn run(call: Call, paging: Paging) -> Result<Page<Item>> {
    let projects = call
        .service
        .store()
        .begin_read()
        .await?
        .projects(call.caller.org_id())
        .await?;
    let visible = projects
        .into_iter()
        .filter(|project| call.caller.may_see(project));
    let items = visible.map(|project| Item {
        name: project.name,
        id: project.id,
        version: project.version,
        last_start: project.last_start,
    });
    paging.slice(items.collect(), None, PAGE_BUDGET)
}
