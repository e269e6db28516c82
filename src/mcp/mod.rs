//! The service as an MCP server, for protocol 2026-07-28 and for the earlier versions that begin
//! with `initialize`.
//!
//! [`McpServer`] lists and calls the service's tools, filtered by `toolsets`. Each other feature of
//! the protocol has a file: `approval` (elicitation), `tasks`, `prompts`, `resources` and
//! `reports`, `completion`, and `apps`. `stdio` is the transport of `vedette mcp`; the HTTP
//! transport is in the `http` module.

mod approval;
mod apps;
mod completion;
mod prompts;
mod reports;
mod resources;
pub(crate) mod stdio;
mod tasks;
mod toolsets;

use std::sync::Arc;

use approval::ApprovalPrompts;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities,
    ServerConfig,
};
use rmcp::model::{CancelTaskParams, GetTaskParams, GetTaskResult, UpdateTaskParams};
use rmcp::model::{
    CompleteRequestParams, CompleteResult, GetPromptRequestParams, GetPromptResponse,
    GetPromptResult, ListPromptsResult, ListResourceTemplatesResult, ListResourcesResult,
    ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;
use tokio::sync::mpsc;
pub use toolsets::{Toolset, Toolsets};

use crate::model::Permission;
use crate::model::text::quoted;
use crate::service::{self, Caller, Code, Service, Tool, ToolResult, tools};

/// Handles MCP requests by calling the service.
#[derive(Clone)]
pub struct McpServer {
    service: Arc<Service>,
    /// The caller on stdio. Over HTTP, each request carries its own.
    caller: Option<Caller>,
    /// The toolsets on stdio. Over HTTP, each request carries its own.
    toolsets: Toolsets,
    approval_prompts: Arc<ApprovalPrompts>,
}

impl McpServer {
    pub fn new(service: Arc<Service>, caller: Option<Caller>) -> Self {
        Self {
            service,
            caller,
            toolsets: Toolsets::default(),
            approval_prompts: Arc::default(),
        }
    }

    /// Restricts the server to these toolsets.
    #[must_use]
    pub fn offering(self, toolsets: Toolsets) -> Self {
        Self { toolsets, ..self }
    }

    fn caller(&self, context: &RequestContext<RoleServer>) -> Result<Caller, ErrorData> {
        self.caller
            .as_ref()
            .or_else(|| attached(context))
            .cloned()
            .ok_or_else(|| ErrorData::invalid_request("a token is needed", None))
    }

    fn toolsets<'a>(&'a self, context: &'a RequestContext<RoleServer>) -> &'a Toolsets {
        attached(context).unwrap_or(&self.toolsets)
    }

    fn offers(&self, caller: &Caller, tool: &Tool, context: &RequestContext<RoleServer>) -> bool {
        caller.scopes.contains(&tool.permission) && self.toolsets(context).offer(tool.name)
    }

    /// Calls a tool on behalf of a resource, a completion or a task.
    async fn call_for_value(
        &self,
        caller: &Caller,
        tool: &str,
        arguments: Value,
    ) -> service::Result<Value> {
        let arguments = arguments.as_object().cloned().unwrap_or_default();
        Ok(self
            .service
            .call(caller, tool, arguments, None)
            .await?
            .value)
    }

    /// Calls the tool, and relays its progress if the client asked for that.
    async fn call(
        &self,
        caller: &Caller,
        request: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> service::Result<ToolResult> {
        let (progress, mut steps) = mpsc::unbounded_channel();
        let call = self.service.call(
            caller,
            &request.name,
            request.arguments.unwrap_or_default(),
            Some(progress),
        );
        let relay = async {
            while let Some((done, all, line)) = steps.recv().await {
                let Some(token) = context.meta.get_progress_token() else {
                    continue;
                };
                let step = ProgressNotificationParam::new(token, done as f64)
                    .with_total(all as f64)
                    .with_message(line);
                if context.peer.notify_progress(step).await.is_err() {
                    break;
                }
            }
        };
        tokio::join!(call, relay).0
    }
}

impl ServerHandler for McpServer {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(
            ServerCapabilities::builder()
                .enable_completions()
                .enable_prompts()
                .enable_resources()
                .enable_tasks()
                .enable_tools()
                .build(),
        )
        .with_server_info(Implementation::new("vedette", env!("CARGO_PKG_VERSION")))
        .with_instructions(include_str!("../../prompts/instructions.md"))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let caller = self.caller(&context)?;
        let allowed = tools::all()
            .iter()
            .filter(|tool| self.offers(&caller, tool, &context));
        typed(
            allowed
                .map(|tool| apps::linked(tool.definition(), &context))
                .collect(),
        )
        .map(ListToolsResult::with_all_items)
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListPromptsResult, ErrorData> {
        let caller = self.caller(&context)?;
        typed(prompts::list(|tool| self.offers(&caller, tool, &context)))
            .map(ListPromptsResult::with_all_items)
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<GetPromptResponse, ErrorData> {
        let messages = prompts::get(&request.name, &request.arguments.unwrap_or_default().into())?;
        Ok(GetPromptResult::new(typed(messages)?).into())
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListResourcesResult, ErrorData> {
        typed(self.resources(&self.caller(&context)?).await)
            .map(ListResourcesResult::with_all_items)
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        typed(resources::templates()).map(ListResourceTemplatesResult::with_all_items)
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        if let Some(page) = apps::read(&request.uri) {
            return Ok(ReadResourceResult::new(typed(page)?).into());
        }
        Ok(ReadResourceResult::new(typed(
            self.read(&self.caller(&context)?, &request.uri).await?,
        )?)
        .into())
    }

    async fn complete(
        &self,
        request: CompleteRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CompleteResult, ErrorData> {
        let (caller, argument) = (self.caller(&context)?, &request.argument);
        let project = request
            .context
            .as_ref()
            .and_then(|earlier| earlier.get_argument("project"));
        let names = self
            .completions(
                &caller,
                &argument.name,
                &argument.value,
                project.map(String::as_str),
            )
            .await;
        typed(names).map(CompleteResult::new)
    }

    async fn get_task(
        &self,
        request: GetTaskParams,
        context: RequestContext<RoleServer>,
    ) -> Result<GetTaskResult, ErrorData> {
        self.task(&self.caller(&context)?, &request.task_id)
            .await
            .map(GetTaskResult::new)
    }

    /// No task asks for input, so this only checks that the task exists.
    async fn update_task(
        &self,
        request: UpdateTaskParams,
        context: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        self.task(&self.caller(&context)?, &request.task_id)
            .await
            .map(drop)
    }

    async fn cancel_task(
        &self,
        request: CancelTaskParams,
        context: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        self.cancel(&self.caller(&context)?, &request.task_id).await
    }

    /// The server sends no log messages to its client, so any level is accepted.
    #[expect(deprecated, reason = "clients of the earlier protocols send it")]
    async fn set_level(
        &self,
        _: rmcp::model::SetLevelRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        Ok(())
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let caller = self.caller(&context)?;
        if tools::named(&request.name).is_none() {
            return Err(ErrorData::invalid_params(
                format!(
                    "there is no tool {}; tools/list gives the names",
                    quoted(&request.name)
                ),
                None,
            ));
        }
        if !self.toolsets(&context).offer(&request.name) {
            let message = format!(
                "this server does not offer {}; ask the operator to widen --toolsets",
                request.name
            );
            return Ok(result(Err(service::Error::new(Code::Forbidden, message))));
        }
        // A caller without read permission could not poll its task.
        let gives_task = tasks::START_TOOLS.contains(&&*request.name)
            && caller.scopes.contains(&Permission::Read)
            && context
                .client_capabilities()
                .is_some_and(|client| client.supports_tasks());
        if let Some(decided) = self.handle_approval_response(&caller, &request).await {
            return Ok(result(decided));
        }
        Ok(match self.call(&caller, request, &context).await {
            Ok(ToolResult {
                value,
                image: Some(png),
                ..
            }) => {
                let mut result = CallToolResult::structured(value);
                result.content.push(ContentBlock::image(
                    openssl::base64::encode_block(&png),
                    "image/png",
                ));
                result.into()
            }
            // The run has started, so if no task can be created, its status is more useful than an
            // error.
            Ok(ToolResult { value, .. }) if gives_task => self
                .create_task(&caller, &value)
                .await
                .map_or_else(|_| result(Ok(value)), Into::into),
            Ok(tool_result) => self.ask_approval(&caller, tool_result, &context).await,
            Err(error) => result(Err(error)),
        })
    }
}

/// Returns a value that the HTTP server attached to the request.
fn attached<T: Send + Sync + 'static>(context: &RequestContext<RoleServer>) -> Option<&T> {
    context
        .extensions
        .get::<http::request::Parts>()?
        .extensions
        .get()
}

fn protocol_error(error: &service::Error) -> ErrorData {
    match error.code {
        Code::NotFound => ErrorData::resource_not_found(error.to_string(), None),
        Code::Internal | Code::Unavailable => ErrorData::internal_error(error.to_string(), None),
        _ => ErrorData::invalid_request(error.to_string(), None),
    }
}

fn typed<T: serde::de::DeserializeOwned>(value: Value) -> Result<T, ErrorData> {
    serde_json::from_value(value)
        .map_err(|error| ErrorData::internal_error(error.to_string(), None))
}

fn result(outcome: service::Result<Value>) -> CallToolResponse {
    match outcome {
        Ok(value) => CallToolResult::structured(value).into(),
        Err(error) => CallToolResult::error(vec![ContentBlock::text(error.to_string())]).into(),
    }
}
