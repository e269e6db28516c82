//! Calls a tool for a REST request. The arguments come from the path, and from the query of a GET
//! or the body of any other method.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequestParts, Path, Request, State};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde_json::{Map, Value};

use super::{HttpError, MAX_BODY};
use crate::model::json;
use crate::model::text::{clean, quoted};
use crate::service::{Caller, Code, Error, Service, Tool};

pub(super) async fn call(
    tool: &'static Tool,
    State(service): State<Arc<Service>>,
    Extension(caller): Extension<Caller>,
    request: Request,
) -> Result<Response, HttpError> {
    let (mut head, body) = request.into_parts();
    let path = Path::<HashMap<String, String>>::from_request_parts(&mut head, &()).await;
    let Path(mut path) = path.map_err(|_| Error::invalid("the path is not UTF-8"))?;
    let caller = match (path.remove("org"), path.get("job")) {
        (Some(org), _) => service.enter(&caller, &org).await?,
        (None, Some(job)) => service.enter_for_job(&caller, job).await?,
        (None, None) => caller,
    };
    let query = head.uri.query().unwrap_or_default();
    let mut arguments = match head.method {
        Method::GET | Method::HEAD => from_query(tool, query)?,
        // Silently ignoring a query parameter such as `dry_run` would do harm.
        _ if !query.is_empty() => {
            return Err(Error::invalid("this route takes a JSON body, and no query").into());
        }
        _ => object(body, MAX_BODY).await?,
    };
    for (name, text) in path {
        let value = parse_parameter(&tool.input_schema()["properties"][&name], &text);
        if arguments.insert(name.clone(), value).is_some() {
            return Err(
                Error::invalid(format!("`{name}` is in the path; give it only there")).into(),
            );
        }
    }
    let result = service.call(&caller, tool.name, arguments, None).await?;
    let wants_png = head
        .headers
        .get(ACCEPT)
        .is_some_and(|accepted| accepted == PNG);
    Ok(match result.image {
        Some(image) if wants_png => ([(CONTENT_TYPE, PNG)], image).into_response(),
        _ => Json(result.value).into_response(),
    })
}

/// Reads a body that is one JSON object, or empty. The parser refuses JSON that is nested too
/// deeply.
pub(super) async fn object(body: Body, limit: usize) -> Result<Map<String, Value>, HttpError> {
    let bytes = json_text(body, limit).await?;
    if bytes.is_empty() {
        return Ok(Map::new());
    }
    let invalid = |error: serde_json::Error| {
        Error::invalid(format!(
            "the body is not a JSON object: {}",
            clean(&error.to_string(), 200)
        ))
    };
    Ok(serde_json::from_slice(&bytes).map_err(invalid)?)
}

/// Reads a whole body, provided that it arrives in time and is small enough to parse.
pub(super) async fn json_text(body: Body, limit: usize) -> Result<Bytes, HttpError> {
    let refused =
        |status, message: String| HttpError::new(status, Code::InvalidArguments.as_str(), message);
    check_length(&body, limit)?;
    let bytes = match tokio::time::timeout(BODY_TIMEOUT, Limited::new(body, limit).collect()).await
    {
        Ok(Ok(collected)) => collected.to_bytes(),
        Ok(Err(error)) if error.is::<LengthLimitError>() => return Err(too_long(limit)),
        Ok(Err(_)) => return Err(Error::invalid("the body broke off").into()),
        Err(_) => {
            return Err(refused(
                StatusCode::REQUEST_TIMEOUT,
                "the body came too slowly".to_owned(),
            ));
        }
    };
    json::check_size(&bytes, json::REQUEST).map_err(Error::invalid)?;
    Ok(bytes)
}

/// Refuses a body whose declared length is too long, before any of it is read.
fn check_length(body: &Body, limit: usize) -> Result<(), HttpError> {
    if body.size_hint().lower() > limit as u64 {
        Err(too_long(limit))
    } else {
        Ok(())
    }
}

fn too_long(limit: usize) -> HttpError {
    let message = format!("the body may have {limit} bytes at most");
    HttpError::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        Code::InvalidArguments.as_str(),
        message,
    )
}

/// Reads a tool's arguments from a query string. A list is given by repeating its name.
fn from_query(tool: &Tool, query: &str) -> Result<Map<String, Value>, Error> {
    let mut arguments = Map::new();
    for (name, text) in url::form_urlencoded::parse(query.as_bytes()) {
        let schema = &tool.input_schema()["properties"][name.as_ref()];
        // A cursor is base64, whose `+` reads as a space unless the client has escaped it.
        let text = if name == "cursor" {
            text.replace(' ', "+")
        } else {
            text.into_owned()
        };
        if schema["type"] == "array" {
            if let Value::Array(items) = arguments.entry(name).or_insert(Value::Array(Vec::new())) {
                items.push(parse_parameter(&schema["items"], &text));
            }
        } else if arguments
            .insert(name.to_string(), parse_parameter(schema, &text))
            .is_some()
        {
            return Err(Error::invalid(format!("{} is given twice", quoted(&name))));
        }
    }
    Ok(arguments)
}

/// Converts a path or query parameter to the type in its schema. Text that does not parse stays a
/// string, which the schema then refuses.
fn parse_parameter(schema: &Value, text: &str) -> Value {
    let is_json = matches!(
        schema["type"].as_str(),
        Some("integer" | "number" | "boolean" | "object")
    );
    if is_json && let Ok(value) = serde_json::from_str(text) {
        return value;
    }
    text.into()
}

/// A request that accepts only this media type gets the image of a tool that returns one.
pub(super) const PNG: &str = "image/png";
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
