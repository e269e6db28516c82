//! The HTTP server: MCP at `/mcp`, for callers with a token.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio_util::sync::CancellationToken;

use crate::mcp::McpServer;
use crate::service::Service;

/// `address` is the one listened on. `closing` ends the streams that are open.
pub fn router(service: Arc<Service>, address: SocketAddr, closing: CancellationToken) -> Router {
    // An address in `Host` cannot be the work of DNS rebinding, so each of this machine's is served.
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default().into_iter().map(|interface| interface.ip());
    let own = interfaces.filter(|ip| address.ip().is_unspecified() || ip.is_loopback()).chain([address.ip()]);
    let hosts = own.map(|ip| crate::model::Host::from(ip).in_url()).chain(["localhost".to_owned()]);
    let server = &service.config().server;
    let config = StreamableHttpServerConfig::default()
        .with_allowed_hosts(hosts.chain(server.allowed_hosts.clone()))
        .with_allowed_origins(server.allowed_origins.clone())
        .enforce_origin_validation()
        .with_max_request_body_bytes(MAX_BODY)
        .with_cancellation_token(closing);
    let handler = McpServer::new(service.clone(), None);
    let mcp = StreamableHttpService::new(move || Ok(handler.clone()), Arc::new(LocalSessionManager::default()), config);
    Router::new().route_service("/mcp", mcp).route_layer(middleware::from_fn_with_state(service, authenticate))
}

async fn authenticate(State(service): State<Arc<Service>>, mut request: Request, next: Next) -> Response {
    let header = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let secret =
        header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |(_, secret)| secret.trim());
    match service.authenticate(secret).await {
        Ok(Some(caller)) => {
            request.extensions_mut().insert(caller);
            next.run(request).await
        }
        Ok(None) => {
            let advice = "Send `Authorization: Bearer TOKEN`, with a live token from `vedette token create`.\n";
            (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer realm=\"vedette\"")], advice).into_response()
        }
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, error.to_string()).into_response(),
    }
}

const MAX_BODY: usize = 4 << 20;
