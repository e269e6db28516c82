//! MCP over HTTP. A session belongs to the caller that opened it.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::{Extension, Router};
use http::{HeaderValue, Method, StatusCode};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio_util::sync::CancellationToken;

use super::{HttpError, MAX_BODY};
use crate::mcp::McpServer;
use crate::model::sha256;
use crate::service::{Caller, Code, Error, Service};

pub(super) fn router(service: Arc<Service>, closing: CancellationToken) -> Router<Arc<Service>> {
    // `Host` and `Origin` are checked before any route.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .disable_allowed_origins()
        .with_max_request_body_bytes(MAX_BODY)
        .with_cancellation_token(closing);
    let handler = McpServer::new(service, None);
    let mut sessions = LocalSessionManager::default();
    sessions.session_config.keep_alive = Some(IDLE_SESSION);
    let mcp = StreamableHttpService::new(move || Ok(handler.clone()), Arc::new(sessions), config);
    Router::new()
        .route_service("/mcp", mcp)
        .route_layer(from_fn_with_state(rand::random::<u128>(), bind_session))
}

/// Binds a session to its caller. The session id is sent with a signature that is valid only for
/// that caller, and is accepted only with that signature.
async fn bind_session(
    State(key): State<u128>,
    Extension(caller): Extension<Caller>,
    mut request: Request,
    next: Next,
) -> Result<Response, HttpError> {
    *request.body_mut() = super::rest::json_text(std::mem::take(request.body_mut()), MAX_BODY)
        .await?
        .into();
    let sign =
        |id: &str| sha256(format!("{:?}\n{}\n{id}\n{key}", caller.token, caller.org_id).as_bytes());
    if let Some(given) = request.headers_mut().remove(SESSION) {
        let parts = given.to_str().ok().and_then(|given| given.rsplit_once('.'));
        // Digests are compared, so that the timing reveals nothing about the signature.
        let own =
            parts.filter(|(id, given)| sha256(given.as_bytes()) == sha256(sign(id).as_bytes()));
        let id = own.and_then(|(id, _)| HeaderValue::from_str(id).ok());
        let id = id.ok_or_else(|| {
            Error::new(Code::NotFound, "there is no such session; initialize again")
        })?;
        request.headers_mut().insert(SESSION, id);
    }
    let is_ending = request.method() == Method::DELETE;
    let mut response = next.run(request).await;
    // The session has already ended, and clients treat rmcp's 202 as a failure.
    if is_ending && response.status() == StatusCode::ACCEPTED {
        *response.status_mut() = StatusCode::NO_CONTENT;
    }
    let opened = response
        .headers()
        .get(SESSION)
        .and_then(|id| id.to_str().ok());
    if let Some(signed) =
        opened.and_then(|id| HeaderValue::try_from(format!("{id}.{}", sign(id))).ok())
    {
        response.headers_mut().insert(SESSION, signed);
    }
    Ok(response)
}

/// A session without a request or an open stream ends after this.
const IDLE_SESSION: Duration = Duration::from_secs(300);
const SESSION: &str = "mcp-session-id";
