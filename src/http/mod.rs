//! The HTTP server: MCP at `/mcp`, REST at `/api/v1`, the dashboard at `/`, and what monitoring asks for.

mod auth;
mod connections;
mod dashboard;
mod failure;
mod files;
mod guard;
mod mcp;
mod monitor;
pub mod openapi;
mod rest;
pub mod routes;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::middleware::{from_fn, from_fn_with_state};
use axum::{Extension, Router};
pub(crate) use connections::serve;
use failure::HttpError;
use guard::Guard;
use http::StatusCode;
use routes::{Access, Description};
use tokio_util::sync::CancellationToken;

use crate::service::Service;

/// `address` is the one listened on. `closing` ends the streams that are open.
pub fn router(service: Arc<Service>, address: SocketAddr, closing: CancellationToken) -> Router {
    let mut open = dashboard::router();
    let mut private = mcp::router(service.clone(), closing.clone());
    for route in routes::all() {
        match route.access {
            Access::Open => open = open.route(&route.path, route.handler()),
            Access::Token => private = private.route(&route.path, route.handler()),
        }
    }
    let unknown = async || {
        HttpError::new(
            StatusCode::NOT_FOUND,
            "not_found",
            "there is no such route; /api/v1/openapi.json lists them",
        )
    };
    let wrong_method = async || {
        HttpError::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "invalid_arguments",
            "this route takes another method; see `Allow`",
        )
    };
    private
        .route_layer(from_fn_with_state(service.clone(), auth::authenticate))
        .merge(open)
        .fallback(unknown)
        .method_not_allowed_fallback(wrong_method)
        .layer(Extension(closing))
        .layer(Extension(Description(openapi::document)))
        .layer(from_fn_with_state(
            Arc::new(Guard::new(&service.config().server, address)),
            guard::check,
        ))
        .layer(from_fn_with_state(service.clone(), monitor::observe))
        .layer(from_fn(failure::close_after_refusal))
        .with_state(service)
}

const MAX_BODY: usize = 4 << 20;
