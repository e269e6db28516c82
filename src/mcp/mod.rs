//! The service as an MCP server, for protocol 2026-07-28 and for the earlier ones that begin with `initialize`.

mod approval;
mod apps;
mod prompts;
mod reports;
mod resources;

use std::sync::Arc;

use approval::Questions;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig,
};
use rmcp::model::{
    CompleteRequestParams, CompleteResult, GetPromptRequestParams, GetPromptResponse, GetPromptResult,
    ListPromptsResult, ListResourceTemplatesResult, ListResourcesResult, ReadResourceRequestParams,
    ReadResourceResponse, ReadResourceResult,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;
use tokio::sync::mpsc;

use crate::model::text::quoted;
use crate::service::{self, Answer, Caller, Service, tools};

#[derive(Clone)]
pub struct McpServer {
    service: Arc<Service>,
    /// On stdio. Over HTTP each request brings its own.
    caller: Option<Caller>,
    questions: Arc<Questions>,
}

impl McpServer {
    pub fn new(service: Arc<Service>, caller: Option<Caller>) -> Self {
        Self { service, caller, questions: Arc::default() }
    }

    fn caller(&self, context: &RequestContext<RoleServer>) -> Result<Caller, ErrorData> {
        let authenticated = || context.extensions.get::<http::request::Parts>()?.extensions.get::<Caller>();
        self.caller
            .as_ref()
            .or_else(authenticated)
            .cloned()
            .ok_or_else(|| ErrorData::invalid_request("a token is needed", None))
    }

    /// Makes the call, and passes on its progress if the client asked for that.
    async fn call(
        &self,
        caller: &Caller,
        request: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> service::Result<Answer> {
        let (progress, mut steps) = mpsc::unbounded_channel();
        let call = self.service.call(caller, &request.name, request.arguments.unwrap_or_default(), Some(progress));
        let relay = async {
            while let Some((done, all, line)) = steps.recv().await {
                let Some(token) = context.meta.get_progress_token() else { continue };
                let step = ProgressNotificationParam::new(token, done as f64).with_total(all as f64).with_message(line);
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
        let allowed = tools::all().iter().filter(|tool| caller.scopes.contains(&tool.permission));
        typed(allowed.map(|tool| apps::linked(tool.definition(), &context)).collect())
            .map(ListToolsResult::with_all_items)
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListPromptsResult, ErrorData> {
        typed(prompts::list()).map(ListPromptsResult::with_all_items)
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
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourcesResult, ErrorData> {
        typed(resources::list()).map(ListResourcesResult::with_all_items)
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
        Ok(ReadResourceResult::new(typed(self.read(&self.caller(&context)?, &request.uri).await?)?).into())
    }

    async fn complete(
        &self,
        request: CompleteRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CompleteResult, ErrorData> {
        let names = self.completions(&self.caller(&context)?, &request.argument.name, &request.argument.value).await;
        typed(names).map(CompleteResult::new)
    }

    /// The server sends its client no log, so it keeps to any level.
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
                format!("there is no tool {}; tools/list gives the names", quoted(&request.name)),
                None,
            ));
        }
        if let Some(settled) = self.hear_answer(&caller, &request).await {
            return Ok(result(settled));
        }
        Ok(match self.call(&caller, request, &context).await {
            Ok(Answer { value, image: Some(png), .. }) => {
                let mut result = CallToolResult::structured(value);
                result.content.push(ContentBlock::image(openssl::base64::encode_block(&png), "image/png"));
                result.into()
            }
            Ok(answer) => self.ask_approval(&caller, answer, &context).await,
            Err(error) => result(Err(error)),
        })
    }
}

fn typed<T: serde::de::DeserializeOwned>(value: Value) -> Result<T, ErrorData> {
    serde_json::from_value(value).map_err(|error| ErrorData::internal_error(error.to_string(), None))
}

fn result(outcome: service::Result<Value>) -> CallToolResponse {
    match outcome {
        Ok(value) => CallToolResult::structured(value).into(),
        Err(error) => CallToolResult::error(vec![ContentBlock::text(error.to_string())]).into(),
    }
}
