//! Asks the person behind a client to approve what an agent has requested.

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

/// Questions that are out, by a random handle. Each is answered once, by the caller that it was put to.
#[derive(Default)]
pub(super) struct Questions(Mutex<HashMap<String, Question>>);

struct Question {
    caller: String,
    asked: Instant,
    approval: Approval,
    /// What the call gives if nothing is decided.
    undecided: Value,
}

impl McpServer {
    /// Gives the answer as it is, unless it leaves something pending that this client's user may approve.
    pub(super) async fn ask_approval(
        &self,
        caller: &Caller,
        answer: ToolResult,
        context: &RequestContext<RoleServer>,
    ) -> CallToolResponse {
        let elicitation = context
            .client_capabilities()
            .and_then(|capabilities| capabilities.elicitation);
        let shows_forms =
            elicitation.is_some_and(|modes| modes.form.is_some() || modes.url.is_none());
        // Nobody reads a longer list in a dialog.
        let Some(approval) = answer.approval.filter(|approval| {
            caller.may_approve && shows_forms && approval.requests.len() <= MAX_LISTED
        }) else {
            return result(Ok(answer.value));
        };
        let form = form(&approval);
        let question = Question {
            caller: caller.name.clone(),
            asked: Instant::now(),
            approval,
            undecided: answer.value,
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
            let mut questions = self.questions.0.lock();
            questions.retain(|_, question| question.asked.elapsed() < PATIENCE);
            questions.insert(handle.clone(), question);
            return CallToolResponse::InputRequired(InputRequiredResult::new(
                requests,
                Some(handle),
            ));
        }
        let reply = match serde_json::from_value(form) {
            Ok(form) => context
                .peer
                .create_elicitation_with_timeout(form, Some(PATIENCE))
                .await
                .map(|reply| json!(reply))
                .unwrap_or_default(),
            Err(_) => Value::Null,
        };
        result(self.settle(caller, question, &reply).await)
    }

    /// The outcome of a call that comes back with the answer to a question. `None` for any other call.
    pub(super) async fn hear_answer(
        &self,
        caller: &Caller,
        request: &CallToolRequestParams,
    ) -> Option<service::Result<Value>> {
        let question = self
            .questions
            .0
            .lock()
            .remove(request.request_state.as_ref()?);
        let Some(question) = question.filter(|question| {
            question.caller == caller.name && question.asked.elapsed() < PATIENCE
        }) else {
            return Some(Err(Error::invalid(
                "that question has expired or was answered; the entries are still pending, and update_scope asks again",
            )));
        };
        Some(
            self.settle(caller, question, &json!(request.input_responses)[KEY])
                .await,
        )
    }

    /// Only a clear yes approves, and only a clear no rejects.
    async fn settle(
        &self,
        caller: &Caller,
        question: Question,
        reply: &Value,
    ) -> service::Result<Value> {
        let state = match (reply["action"].as_str(), reply["content"][KEY].as_bool()) {
            (Some("accept"), Some(true)) if caller.may_approve => EntryState::Approved,
            (Some("accept"), Some(false)) => EntryState::Rejected,
            _ => return Ok(question.undecided),
        };
        Ok(json!(
            self.service
                .settle_approval(caller, &question.approval, state)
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
        "message": format!("In the project `{project}`, an agent asks to:\n{lines}\nApprove only what you are authorised to assess."),
        "requestedSchema": {
            "type": "object",
            "properties": { KEY: { "type": "boolean", "title": "I am authorised, and I approve" } },
            "required": [KEY],
        },
    })
}

const KEY: &str = "approve";
const MAX_LISTED: usize = 40;
const PATIENCE: Duration = Duration::from_secs(600);
