//! The tasks extension. A task is a run, under the run's id: nothing of it is held in memory, so any process answers
//! for it, after a restart too. It is read and cancelled through the tools, under their scopes.

use rmcp::ErrorData;
use rmcp::model::{
    CallToolResult, ContentBlock, CreateTaskResult, DetailedTask, Task, TaskPayload, TaskStatus,
};
use serde_json::{Value, json};

use super::{McpServer, typed};
use crate::model::RunState;
use crate::service::{self, Caller, Code};
use crate::store::Run;

/// The tools that answer with a task, where the client takes one.
pub(super) const STARTS: [&str; 2] = ["start_recon", "start_partial_recon"];

impl McpServer {
    /// `status` is the answer of a start.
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
            .ask_of_run(caller, "get_recon_status", id)
            .await
            .map_err(refusal)?;
        let task = task(&run, &status);
        let finished = |result: CallToolResult| {
            typed(json!(result)).map(|result| TaskPayload::Completed { result })
        };
        let payload = match typed(status["state"].clone())? {
            RunState::Queued | RunState::Running | RunState::Paused => TaskPayload::Working,
            RunState::Stopped => TaskPayload::Cancelled,
            RunState::Completed => finished(CallToolResult::structured(status))?,
            // The status `failed` is kept for faults of the protocol.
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

    /// To cancel what has ended is no fault.
    pub(super) async fn cancel(&self, caller: &Caller, id: &str) -> Result<(), ErrorData> {
        match self.ask_of_run(caller, "stop_recon", id).await {
            Err(error) if error.code != Code::Conflict => Err(refusal(error)),
            _ => Ok(()),
        }
    }

    async fn ask_of_run(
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
            .ask(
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

/// The run's state, with why it waits or has ended, or else with what it is busy with.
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

fn refusal(error: service::Error) -> ErrorData {
    match error.code {
        Code::NotFound => ErrorData::invalid_params(error.to_string(), None),
        _ => super::refusal(&error),
    }
}

const POLL_MS: u64 = 2000;
