//! Health, readiness, metrics, and a line in the log for each request.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{MatchedPath, Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::HttpError;
use crate::model::Permission;
use crate::service::{Caller, Code, Error, Rank, Service};

pub(super) async fn health() -> Json<Value> {
    Json(json!({ "status": "ok" }))
}

pub(super) async fn readiness(
    State(service): State<Arc<Service>>,
    Extension(closing): Extension<CancellationToken>,
) -> Result<Json<Value>, HttpError> {
    if closing.is_cancelled() {
        return Err(Error::new(Code::Unavailable, "the server is shutting down").into());
    }
    match tokio::time::timeout(READINESS_TIMEOUT, service.is_store_ready()).await {
        Ok(true) => Ok(Json(json!({ "status": "ready" }))),
        _ => Err(Error::new(Code::Unavailable, "the database does not answer").into()),
    }
}

pub(super) async fn metrics(
    State(service): State<Arc<Service>>,
    Extension(caller): Extension<Caller>,
) -> Result<Response, HttpError> {
    service.count_call(&caller)?;
    caller.require(Permission::Read)?;
    caller.require_rank(Rank::Admin)?;
    Ok((
        [(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")],
        service.metrics().await?,
    )
        .into_response())
}

/// Logs and counts a request. It logs the route's pattern, because the path and the query can hold
/// a target's name or a signature.
pub(super) async fn observe(
    State(service): State<Arc<Service>>,
    request: Request,
    next: Next,
) -> Response {
    let (method, route) = (
        request.method().clone(),
        request.extensions().get::<MatchedPath>().cloned(),
    );
    let began = Instant::now();
    let response = next.run(request).await;
    let (status, ms) = (
        response.status().as_u16(),
        began.elapsed().as_millis() as u64,
    );
    service.count_response(status);
    tracing::info!(%method, route = route.as_ref().map(MatchedPath::as_str), status, ms, "request");
    response
}

const READINESS_TIMEOUT: Duration = Duration::from_secs(3);
