//! The HTTP server: MCP at `/mcp`, REST at `/api/v1`, the dashboard at `/`, and health and metrics.
//!
//! `connections` accepts clients. Each request is logged (`monitor`), has its `Host` and `Origin`
//! checked (`guard`) and, unless its route is open, is authenticated (`auth`). It then reaches
//! `mcp`, `dashboard`, or a route in [`routes`], most of which call a tool through `rest`.
//! [`openapi`] describes the same routes, `files` serves signed links, and `error` renders
//! failures.

mod auth;
mod connections;
mod dashboard;
mod error;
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
use error::HttpError;
use guard::HostGuard;
use http::StatusCode;
use routes::{Access, OpenApiSource};
use tokio_util::sync::CancellationToken;

use crate::service::Service;

/// Builds the server's router. `address` is the listening address, and cancelling `closing` ends
/// the open streams.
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
        .layer(Extension(OpenApiSource(openapi::document)))
        .layer(from_fn_with_state(
            Arc::new(HostGuard::new(&service.config().server, address)),
            guard::check,
        ))
        .layer(from_fn_with_state(service.clone(), monitor::observe))
        .layer(from_fn(error::close_after_refusal))
        .with_state(service)
}

const MAX_BODY: usize = 4 << 20;
