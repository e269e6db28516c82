//! The service as an MCP server, for protocol 2026-07-28 and for the earlier ones that begin with `initialize`.

mod approval;

use std::sync::Arc;

use approval::Questions;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig,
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
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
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
        let listed = allowed.map(|tool| serde_json::from_value(tool.definition())).collect::<Result<_, _>>();
        Ok(ListToolsResult::with_all_items(listed.map_err(|error| ErrorData::internal_error(error.to_string(), None))?))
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

fn result(outcome: service::Result<Value>) -> CallToolResponse {
    match outcome {
        Ok(value) => CallToolResult::structured(value).into(),
        Err(error) => CallToolResult::error(vec![ContentBlock::text(error.to_string())]).into(),
    }
}
