//! The MCP tasks extension. A task is a run and has the run's id.
//!
//! Nothing about it is held in memory, so any process can report on it, even after a restart. It is
//! read and cancelled through the tools, so their permissions apply.

use rmcp::ErrorData;
use rmcp::model::{
    CallToolResult, ContentBlock, CreateTaskResult, DetailedTask, Task, TaskPayload, TaskStatus,
};
use serde_json::{Value, json};

use super::{McpServer, typed};
use crate::model::RunState;
use crate::service::{self, Caller, Code};
use crate::store::Run;

/// The tools that return a task if the client supports tasks.
pub(super) const START_TOOLS: [&str; 2] = ["start_recon", "start_partial_recon"];

impl McpServer {
    /// Creates the task for a run. `status` is the result of the tool that started it.
    pub(super) async fn create_task(
        &self,
        caller: &Caller,
        status: &Value,
    ) -> service::Result<CreateTaskResult> {
        let run = self
            .service
            .find_run(caller, status["run"].as_str().unwrap_or_default())
            .await?;
        Ok(CreateTaskResult::new(task(&run, status)))
    }

    pub(super) async fn task(&self, caller: &Caller, id: &str) -> Result<DetailedTask, ErrorData> {
        let (run, status) = self
            .call_on_run(caller, "get_recon_status", id)
            .await
            .map_err(protocol_error)?;
        let task = task(&run, &status);
        let finished = |result: CallToolResult| {
            typed(json!(result)).map(|result| TaskPayload::Completed { result })
        };
        let payload = match typed(status["state"].clone())? {
            RunState::Queued | RunState::Running | RunState::Paused => TaskPayload::Working,
            RunState::Stopped => TaskPayload::Cancelled,
            RunState::Completed => finished(CallToolResult::structured(status))?,
            // The task status `failed` is reserved for protocol errors.
            RunState::Failed => {
                let message = format!(
                    "{id} {}. get_recon_status has its jobs and gaps",
                    line(&status)
                );
                let error = service::Error::new(Code::Unavailable, message);
                finished(CallToolResult::error(vec![ContentBlock::text(
                    error.to_string(),
                )]))?
            }
        };
        Ok(DetailedTask::new(task, payload))
    }

    /// Stops the task's run. Cancelling a run that has already ended is not an error.
    pub(super) async fn cancel(&self, caller: &Caller, id: &str) -> Result<(), ErrorData> {
        match self.call_on_run(caller, "stop_recon", id).await {
            Err(error) if error.code != Code::Conflict => Err(protocol_error(error)),
            _ => Ok(()),
        }
    }

    async fn call_on_run(
        &self,
        caller: &Caller,
        tool: &str,
        id: &str,
    ) -> service::Result<(Run, Value)> {
        let run = match self.service.find_run(caller, id).await {
            Ok(run) => run,
            Err(error) => return self.service.count_call(caller).and(Err(error)),
        };
        let status = self
            .call_for_value(
                caller,
                tool,
                json!({ "project": run.project_id, "run": run.id }),
            )
            .await?;
        Ok((run, status))
    }
}

fn task(run: &Run, status: &Value) -> Task {
    let updated = status["ended_at"]
        .as_str()
        .map_or_else(|| crate::model::now().to_string(), str::to_owned);
    Task::new(
        &run.id,
        TaskStatus::Working,
        run.created_at.to_string(),
        updated,
    )
    .with_status_message(line(status))
    .with_poll_interval_ms(POLL_MS)
}

/// Describes the run's state, with the reason why it waits or ended, or else its running stages.
fn line(status: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let busy = status["stages"].as_array().into_iter().flatten();
    let busy = busy.filter(|job| job["status"] == "running" && job["within"].is_null());
    let busy: Vec<String> = busy
        .map(|job| format!("{} {}/{}", text(&job["stage"]), job["done"], job["tasks"]))
        .collect();
    match (text(&status["state"]), status["message"].as_str()) {
        (state, Some(message)) => format!("{state}: {message}"),
        (state, None) if busy.is_empty() => state,
        (state, None) => format!("{state}: {}", busy.join(", ")),
    }
}

fn protocol_error(error: service::Error) -> ErrorData {
    match error.code {
        Code::NotFound => ErrorData::invalid_params(error.to_string(), None),
        _ => super::protocol_error(&error),
    }
}

const POLL_MS: u64 = 2000;
