//! The `accept_removals` operation: lets a signed-in user accept the removals that a run held back.

use super::super::prelude::*;
use crate::service::Rank;

pub(super) fn tool() -> Tool {
    let metadata = ToolMetadata {
        name: "accept_removals",
        title: "Accept held removals",
        description: "Removes the assets and fixes the findings that a run held back for lack of \
             proof. The history records who did, and why.",
        permission: Permission::Triage,
        effect: Effect::Replaces,
    };
    Tool::new(metadata, run).only_for(Rank::SignedIn)
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// The run whose `removals_held` gaps were looked at.
    #[schemars(length(max = 64))]
    run: String,
    /// Kept in the history.
    #[schemars(length(min = 1, max = 500))]
    reason: String,
}

#[derive(Serialize, JsonSchema)]
struct Output {
    /// Without what existed only through them, which goes too.
    accepted: usize,
}

async fn run(call: Call, input: Input) -> Result<Output> {
    let accepting = call.service.accept_removals(
        &call.caller,
        call.project_id()?,
        Some(&input.run),
        &input.reason,
    );
    Ok(Output {
        accepted: accepting.await?,
    })
}
