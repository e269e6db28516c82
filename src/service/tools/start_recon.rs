//! The `start_recon` tool: starts or queues a full run.

use super::get_recon_status::RunStatus;
use super::prelude::*;
use crate::model::RunMode;
use crate::store::Run;

pub(super) fn tool() -> Tool {
    let metadata = ToolMetadata {
        name: "start_recon",
        title: "Start a scan",
        description: "Call to map the approved scope in full. It sends packets to the targets \
             and returns at once; then wait with get_recon_status. Starts of one project are \
             spaced, by default five minutes apart.",
        permission: Permission::Scan,
        effect: Effect::Scans,
    };
    Tool::new(metadata, run)
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    #[serde(default)]
    mode: RunMode,
    /// For this run alone, in place of the project's tuning. See list_presets.
    #[schemars(length(max = 64))]
    preset: Option<String>,
    /// Wait in the queue if it cannot start yet.
    #[serde(default)]
    queue: bool,
    /// In the queue: 10 by default, and schedules have 0.
    #[schemars(range(min = -10, max = 10))]
    priority: Option<i32>,
}

async fn run(call: Call, input: Input) -> Result<RunStatus> {
    if input.mode == RunMode::Overwrite {
        call.caller.require(Permission::Overwrite)?;
    }
    let (_, project) = call.read().await?;
    let mut run = Run {
        mode: input.mode,
        preset: input.preset,
        ..Run::new(&project, &call.caller.name)
    };
    run.priority = input.priority.unwrap_or(run.priority);
    Ok(RunStatus::of(
        &call.service.orchestrator.start(run, input.queue).await?,
    ))
}
