//! The `create_project` tool: creates a project, and requests its first scope.

use super::prelude::*;
use super::update_scope::{apply, entries, titles};
use crate::service::scope::{ScopeChange, ScopeSummary};
use crate::settings::Overrides;

pub(super) fn tool() -> Tool {
    let metadata = ToolMetadata {
        name: "create_project",
        title: "Create a project",
        description: "Call to begin on an estate that has no project yet. Its scope waits for \
             the operator's approval.",
        permission: Permission::CreateProject,
        effect: Effect::Adds,
    };
    Tool::new(metadata, run).without_project()
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    #[schemars(length(min = 1, max = 64))]
    name: String,
    /// Entries, as update_scope takes them. For a domain and all below it, give acme.com and
    /// *.acme.com.
    #[serde(default)]
    #[schemars(length(max = 10_000))]
    scope: Vec<String>,
    #[serde(default)]
    #[schemars(length(max = 10_000))]
    exclude: Vec<String>,
    /// The ceiling, in requests a second.
    #[schemars(range(min = 1, max = 1_000_000))]
    max_rate: Option<u32>,
}

async fn run(call: Call, input: Input) -> Result<ScopeSummary> {
    call.caller.require_whole_org()?;
    let add = entries("scope", &input.scope)?;
    let exclude = entries("exclude", &input.exclude)?;
    if !add.is_empty() {
        call.caller.require(Permission::Rescope)?;
    }
    let mut tx = call.service.store().begin_write().await?;
    let project = call
        .service
        .new_project(&mut tx, call.caller.org_id(), &input.name, Overrides::new())
        .await?;
    let change = ScopeChange {
        add,
        exclude,
        max_rate: input.max_rate,
        ..ScopeChange::default()
    };
    let mut summary = apply(&call, tx, project, change).await?;
    summary
        .warnings
        .splice(..0, titles(&[&input.exclude, &input.scope]));
    Ok(summary)
}
