//! Serves a stored file to whoever holds a signed link to it.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Response};
use http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::HttpError;
use crate::service::Service;

/// The query of a signed link.
#[derive(Default, Deserialize)]
pub(super) struct SignedQuery {
    expires: i64,
    signature: String,
}

pub(super) fn query_schema() -> Map<String, Value> {
    let properties = json!({ "expires": { "type": "integer" }, "signature": { "type": "string" } });
    Map::from_iter([
        ("properties".to_owned(), properties),
        ("required".to_owned(), json!(["expires", "signature"])),
    ])
}

/// Serves the file as an attachment, never inline, because it can hold what a target sent.
pub(super) async fn download(
    State(service): State<Arc<Service>>,
    id: Result<Path<String>, PathRejection>,
    signed: Result<Query<SignedQuery>, QueryRejection>,
) -> Result<Response, HttpError> {
    // A malformed link is refused in the same way as one with a wrong signature.
    let (id, signed) = (
        id.map(|id| id.0).unwrap_or_default(),
        signed.map(|signed| signed.0).unwrap_or_default(),
    );
    let file = service
        .linked_file(&id, signed.expires, &signed.signature)
        .await?;
    let headers = [
        (CONTENT_TYPE, "application/octet-stream".to_owned()),
        (CONTENT_LENGTH, file.bytes.to_string()),
        (
            CONTENT_DISPOSITION,
            format!("attachment; filename=\"{}\"", file.name),
        ),
    ];
    Ok((
        headers,
        Body::from_stream(service.file_content(&file).await?),
    )
        .into_response())
}

pub(super) const CONTENT: &str = "/api/v1/files/{file}/content";
