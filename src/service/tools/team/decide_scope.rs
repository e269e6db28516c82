//! The `decide_scope` operation: lets a signed-in admin approve or reject pending scope requests.

use super::super::prelude::*;
use crate::service::scope::{self, ScopeSummary};
use crate::service::{Rank, audit};
use crate::store::{EntryState, ScopeRequest};

pub(super) fn tool() -> Tool {
    let metadata = ToolMetadata {
        name: "decide_scope",
        title: "Approve or reject scope",
        description: "Decides what was asked for: entries, the end of an exclusion, a higher \
             ceiling. All or none.",
        permission: Permission::Rescope,
        effect: Effect::Replaces,
    };
    Tool::new(metadata, run).only_for(Rank::SignedInAdmin)
}

/// There is no "all": an agent could add an entry between the look and the decision.
#[derive(Deserialize, JsonSchema)]
struct Input {
    /// As the project lists them.
    #[schemars(length(min = 1, max = 1000), inner(length(max = 2048)))]
    entries: Vec<String>,
    #[schemars(extend("enum" = ["approved", "rejected"]))]
    state: EntryState,
}

async fn run(call: Call, input: Input) -> Result<ScopeSummary> {
    let mut requests: Vec<ScopeRequest> = Vec::new();
    for text in &input.entries {
        let request = text
            .parse()
            .map_err(|error: crate::scope::EntryError| Error::from(error).in_field("entries"))?;
        if !requests.contains(&request) {
            requests.push(request);
        }
    }
    let (service, caller) = (&call.service, &call.caller);
    let (mut tx, mut project) = call.lock_to_narrow().await?;
    scope::decide(
        &mut tx,
        service.config(),
        &mut project,
        &requests,
        input.state,
        &caller.name,
    )
    .await?;
    let summary = scope::summarise(&mut tx, service.config(), caller, &project).await?;
    let action = format!("scope {}", input.state);
    let row = |request: &ScopeRequest| {
        audit::row(
            caller,
            Some(project.id()),
            &action,
            None,
            &request.to_string(),
        )
    };
    tx.audit(&requests.iter().map(row).collect::<Vec<_>>())
        .await?;
    tx.commit().await?;
    service.orchestrator.sync_project(project.id()).await;
    Ok(summary)
}
