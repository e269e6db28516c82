//! The `list_versions` and `manage_version` tools.

use super::prelude::*;
use crate::model::VersionId;
use crate::model::text::clean;
use crate::model::vocabulary;
use crate::service::NextStep;
use crate::store::Version;

pub(super) fn list() -> Tool {
    let metadata = ToolMetadata {
        name: "list_versions",
        title: "List versions",
        description: "Call to see the kept versions of the graph, the current one first, each \
             with its counts.",
        permission: Permission::Read,
        effect: Effect::Reads,
    };
    Tool::new(metadata, run_list)
}

pub(super) fn manage() -> Tool {
    let metadata = ToolMetadata {
        name: "manage_version",
        title: "Pin, label or restore a version",
        description: "Call to pin a version so that it is kept, to label it, or to restore it as \
             a new current version.",
        permission: Permission::Overwrite,
        effect: Effect::Replaces,
    };
    Tool::new(metadata, run_manage)
}

vocabulary! {
    pub enum Action { Pin, Unpin, Label, Restore }
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    version: i64,
    action: Action,
    /// Empty to clear it.
    #[schemars(length(max = 80))]
    label: Option<String>,
}

async fn run_list(call: Call, paging: Paging) -> Result<Page<Version>> {
    let (mut tx, project) = call.read().await?;
    paging.slice(tx.versions(project.id()).await?, None, PAGE_BUDGET)
}

async fn run_manage(call: Call, input: Input) -> Result<Version> {
    let (mut tx, project) = call.lock().await?;
    let mut version = lookup::version(&mut tx, &project, VersionId(input.version)).await?;
    match input.action {
        _ if version.number == 0 => {
            return Err(
                Error::invalid("version 0 holds only the seeds of the scope")
                    .then(NextStep::LIST_OTHER_VERSIONS),
            );
        }
        Action::Pin | Action::Unpin => version.pinned = input.action == Action::Pin,
        Action::Label if input.label.is_none() => {
            return Err(Error::invalid("the action `label` needs `label`"));
        }
        Action::Label => {}
        Action::Restore if version.number == project.version => {
            return Err(Error::new(
                Code::Conflict,
                "that is the current version already",
            ));
        }
        Action::Restore => {
            drop(tx);
            let number = call
                .service
                .orchestrator
                .restore(&project, &version, &call.caller.name)
                .await?;
            (tx, _) = call.lock().await?;
            version = lookup::version(&mut tx, &project, VersionId(number)).await?;
        }
    }
    version.label = input
        .label
        .map(|label| clean(&label, 80))
        .or(version.label)
        .filter(|label| !label.is_empty());
    tx.save_version(&project, &version).await?;
    tx.commit().await?;
    Ok(version)
}
