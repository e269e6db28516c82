//! Authentication: signing in, checking bearer tokens, and the challenge for a client without one.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Json;
use axum::extract::{ConnectInfo, Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use serde_json::{Value, json};

use super::{HttpError, rest};
use crate::model::Permission;
use crate::service::{Code, Error, Service};

pub(super) const METADATA: &str = "/.well-known/oauth-protected-resource";

/// Checks the bearer token, and stores the [`Caller`](crate::service::Caller) in the request's
/// extensions.
pub(super) async fn authenticate(
    State(service): State<Arc<Service>>,
    mut request: Request,
    next: Next,
) -> Result<Response, HttpError> {
    let header = request
        .headers()
        .get(AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.split_once(' '));
    let secret = header
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map_or("", |(_, secret)| secret.trim());
    let Some(mut caller) = service.authenticate(secret).await? else {
        let advice = "send `Authorization: Bearer TOKEN`, with a live token from `vedette token \
            create` or a sign-in";
        return Ok(challenge(&service, !secret.is_empty(), advice));
    };
    if let Some(org) = request
        .headers()
        .get(ORG_HEADER)
        .map(|org| org.to_str().unwrap_or_default().to_owned())
    {
        caller = service.enter(&caller, &org).await?;
    }
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await)
}

pub(super) async fn sign_in(
    State(service): State<Arc<Service>>,
    request: Request,
) -> Result<Response, HttpError> {
    let from = request
        .extensions()
        .get::<ConnectInfo<SocketAddr>>()
        .map(|peer| peer.ip());
    let body = rest::object(request.into_body(), MAX_CREDENTIALS_BYTES).await?;
    let credentials = serde_json::from_value(body.into())
        .map_err(|_| Error::invalid("give `user` and `password`, as texts"))?;
    Ok(match service.sign_in(credentials, from).await? {
        Some(signed_in) => Json(signed_in).into_response(),
        None => challenge(&service, false, "the user or the password is wrong"),
    })
}

/// Serves the protected resource metadata (RFC 9728), which tells a client where to get a token.
pub(super) async fn metadata(
    State(service): State<Arc<Service>>,
) -> Result<Json<Value>, HttpError> {
    let off = || {
        Error::new(
            Code::NotFound,
            "this server has no OAuth issuer; ask its operator for a token",
        )
    };
    let oauth = service.config().server.oauth.as_ref().ok_or_else(off)?;
    Ok(Json(json!({
        "resource": oauth.resource.0.as_str(),
        "resource_name": "Vedette",
        "authorization_servers": [oauth.issuer],
        "scopes_supported": Permission::ALL,
        "bearer_methods_supported": ["header"],
    })))
}

fn challenge(service: &Service, had_token: bool, advice: &str) -> Response {
    let mut challenge = "Bearer realm=\"vedette\"".to_owned();
    if let Some(oauth) = &service.config().server.oauth {
        let origin = oauth.resource.0.origin().ascii_serialization();
        let usual: Vec<String> = Permission::ALL
            .iter()
            .filter(|scope| scope.is_default())
            .map(ToString::to_string)
            .collect();
        challenge += &format!(
            ", resource_metadata=\"{origin}{METADATA}/mcp\", scope=\"{}\"",
            usual.join(" ")
        );
    }
    if had_token {
        challenge += ", error=\"invalid_token\"";
    }
    (
        [(WWW_AUTHENTICATE, challenge)],
        HttpError::new(StatusCode::UNAUTHORIZED, "unauthorized", advice),
    )
        .into_response()
}

/// The header with which a user of several organisations picks one, if the path names none.
const ORG_HEADER: &str = "vedette-org";
const MAX_CREDENTIALS_BYTES: usize = 8 << 10;
