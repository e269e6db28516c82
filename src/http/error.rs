//! HTTP error responses: a status, and JSON with a code and a message that says what to do next.

use std::time::Duration;

use axum::Json;
use axum::body::HttpBody;
use axum::extract::Request;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::RETRY_AFTER;
use serde_json::json;

use crate::service::{Audience, Code, Error};

pub(super) struct HttpError {
    status: StatusCode,
    code: &'static str,
    message: String,
    /// The message as a person should see it, without the names of tools.
    display_message: String,
    retry_after: Option<Duration>,
}

impl HttpError {
    pub(super) fn new(status: StatusCode, code: &'static str, message: impl ToString) -> Self {
        let message = message.to_string();
        Self {
            status,
            code,
            display_message: message.clone(),
            message,
            retry_after: None,
        }
    }
}

impl From<Error> for HttpError {
    fn from(error: Error) -> Self {
        let status = match error.code {
            Code::InvalidArguments => StatusCode::BAD_REQUEST,
            Code::Forbidden => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::Busy | Code::Conflict => StatusCode::CONFLICT,
            Code::OutOfScope | Code::Guardrail | Code::OutsideWindow => {
                StatusCode::UNPROCESSABLE_ENTITY
            }
            Code::RateLimited => StatusCode::TOO_MANY_REQUESTS,
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Code::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self {
            status,
            code: error.code.as_str(),
            display_message: error.message_for(Audience::Dashboard),
            retry_after: error.retry_after(),
            message: error.message,
        }
    }
}

/// Adds `Connection: close` to a client error for a request with a body.
///
/// The body may be unread, and the server then closes the connection. Without the header, a client
/// would send its next request into the closing socket.
pub(super) async fn close_after_refusal(request: Request, next: Next) -> Response {
    let has_body = !request.body().is_end_stream();
    let mut response = next.run(request).await;
    if has_body && response.status().is_client_error() {
        response.headers_mut().insert(
            http::header::CONNECTION,
            http::HeaderValue::from_static("close"),
        );
    }
    response
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        let body = json!({
            "code": self.code,
            "message": self.message,
            "display_message": self.display_message,
        });
        let mut response = (self.status, Json(body)).into_response();
        if let Some(wait) = self.retry_after {
            response
                .headers_mut()
                .insert(RETRY_AFTER, wait.as_secs().into());
        }
        response
    }
}
