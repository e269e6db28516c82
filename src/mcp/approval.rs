//! Uses MCP elicitation to ask the client's user to approve the scope that an agent has requested.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rmcp::RoleServer;
use rmcp::model::{CallToolRequestParams, CallToolResponse, InputRequiredResult, ProtocolVersion};
use rmcp::service::RequestContext;
use serde_json::{Value, json};

use super::{McpServer, result};
use crate::service::scope::Approval;
use crate::service::{self, Caller, Error, ToolResult};
use crate::store::{EntryState, ScopeRequest};

/// The unanswered prompts, by a random handle. Each can be answered once, and only by the caller
/// that received it.
#[derive(Default)]
pub(super) struct ApprovalPrompts(Mutex<HashMap<String, ApprovalPrompt>>);

struct ApprovalPrompt {
    caller: String,
    asked_at: Instant,
    approval: Approval,
    /// The result of the call if the user decides nothing.
    undecided: Value,
}

impl McpServer {
    /// Returns a tool's result. If the call left scope pending that this client's user may approve,
    /// it asks the user first.
    pub(super) async fn ask_approval(
        &self,
        caller: &Caller,
        tool_result: ToolResult,
        context: &RequestContext<RoleServer>,
    ) -> CallToolResponse {
        let elicitation = context
            .client_capabilities()
            .and_then(|capabilities| capabilities.elicitation);
        let shows_forms =
            elicitation.is_some_and(|modes| modes.form.is_some() || modes.url.is_none());
        // Nobody reads a longer list in a dialog.
        let Some(approval) = tool_result.approval.filter(|approval| {
            caller.may_approve && shows_forms && approval.requests.len() <= MAX_LISTED
        }) else {
            return result(Ok(tool_result.value));
        };
        let form = form(&approval);
        let prompt = ApprovalPrompt {
            caller: caller.name.clone(),
            asked_at: Instant::now(),
            approval,
            undecided: tool_result.value,
        };
        if context
            .protocol_version()
            .is_some_and(|version| version >= ProtocolVersion::V_2026_07_28)
        {
            let handle = hex::encode(rand::random::<[u8; 16]>());
            let requests = serde_json::from_value(
                json!({ KEY: { "method": "elicitation/create", "params": form } }),
            )
            .ok();
            let mut approval_prompts = self.approval_prompts.0.lock();
            approval_prompts.retain(|_, prompt| prompt.asked_at.elapsed() < APPROVAL_TIMEOUT);
            approval_prompts.insert(handle.clone(), prompt);
            return CallToolResponse::InputRequired(InputRequiredResult::new(
                requests,
                Some(handle),
            ));
        }
        let response = match serde_json::from_value(form) {
            Ok(form) => context
                .peer
                .create_elicitation_with_timeout(form, Some(APPROVAL_TIMEOUT))
                .await
                .map(|response| json!(response))
                .unwrap_or_default(),
            Err(_) => Value::Null,
        };
        result(self.apply_decision(caller, prompt, &response).await)
    }

    /// Handles a call that carries the user's response to a prompt. Returns `None` for any other
    /// call.
    pub(super) async fn handle_approval_response(
        &self,
        caller: &Caller,
        request: &CallToolRequestParams,
    ) -> Option<service::Result<Value>> {
        let prompt = self
            .approval_prompts
            .0
            .lock()
            .remove(request.request_state.as_ref()?);
        let Some(prompt) = prompt.filter(|prompt| {
            prompt.caller == caller.name && prompt.asked_at.elapsed() < APPROVAL_TIMEOUT
        }) else {
            return Some(Err(Error::invalid(
                "that question has expired or was answered; the entries are still pending, and \
                 update_scope asks again",
            )));
        };
        Some(
            self.apply_decision(caller, prompt, &json!(request.input_responses)[KEY])
                .await,
        )
    }

    /// Applies the user's response. Only an explicit yes approves, and only an explicit no rejects.
    async fn apply_decision(
        &self,
        caller: &Caller,
        prompt: ApprovalPrompt,
        response: &Value,
    ) -> service::Result<Value> {
        let state = match (
            response["action"].as_str(),
            response["content"][KEY].as_bool(),
        ) {
            (Some("accept"), Some(true)) if caller.may_approve => EntryState::Approved,
            (Some("accept"), Some(false)) => EntryState::Rejected,
            _ => return Ok(prompt.undecided),
        };
        Ok(json!(
            self.service
                .decide_approval(caller, &prompt.approval, state)
                .await?
        ))
    }
}

fn form(approval: &Approval) -> Value {
    let lines = approval.requests.iter().map(|request| match request {
        ScopeRequest::Include(entry) => format!("- scan `{entry}`"),
        ScopeRequest::Exclude(entry) => format!("- exclude `{entry}`"),
        ScopeRequest::Lift(entry) => format!("- end the exclusion of `{entry}`"),
        ScopeRequest::MaxRate(rate) => format!("- raise the ceiling to {rate} requests a second"),
    });
    let (project, lines) = (&approval.project.name, lines.collect::<Vec<_>>().join("\n"));
    json!({
        "mode": "form",
        "message": format!(
            "In the project `{project}`, an agent asks to:\n{lines}\n\
             Approve only what you are authorised to assess."
        ),
        "requestedSchema": {
            "type": "object",
            "properties": { KEY: { "type": "boolean", "title": "I am authorised, and I approve" } },
            "required": [KEY],
        },
    })
}

const KEY: &str = "approve";
const MAX_LISTED: usize = 40;
const APPROVAL_TIMEOUT: Duration = Duration::from_secs(600);
