//! Helpers for checks on data stores that have an HTTP API.
//!
//! These checks send nothing to a site unless its front page looks like the product's, or the
//! product was found there before.

use serde_json::Value;

use super::port;
use crate::checks::{SiteSubject, Verdict};
use crate::inspect::blocks;
use crate::net::http::{Request, Response};

/// Returns the site's first response if `is_product` recognises it, or if the check has a previous
/// finding here. Otherwise returns the verdict that ends the check.
pub(super) fn require_front_page<'a>(
    subject: &SiteSubject<'a>,
    is_product: fn(&Response) -> bool,
) -> Result<&'a Response, Verdict> {
    let front = &subject
        .front
        .first()
        .ok_or_else(port::unexpected_response)?
        .response;
    match blocks::reason(front) {
        _ if is_product(front) => Ok(front),
        Some(reason) => Err(Verdict::could_not_tell(reason)),
        None if front.status >= 500 => Err(Verdict::could_not_tell("the site was unavailable")),
        None if !subject.earlier.is_empty() => Ok(front),
        None => Err(Verdict::DoesNotApply),
    }
}

/// Requests a path without the session. A 401 or 403 ends the check with a pass, and a block page
/// or a server error ends it as inconclusive.
pub(super) async fn get(subject: &SiteSubject<'_>, path: &str) -> Result<Response, Verdict> {
    let response = subject
        .client
        .fetch(Request::get(path).anonymous().up_to(MAX_BODY))
        .await?;
    match blocks::reason(&response) {
        Some(reason) => Err(Verdict::could_not_tell(reason)),
        None if matches!(response.status, 401 | 403) => Err(Verdict::Pass),
        None if response.status >= 500 => Err(port::unexpected_response()),
        None => Ok(response),
    }
}

/// Fails if the path returns JSON that satisfies `is_match`. The evidence has `description` in
/// place of the JSON, so that none of the target's data is stored.
pub(super) async fn check_json(
    subject: &SiteSubject<'_>,
    path: &str,
    is_match: fn(&Value) -> bool,
    description: &str,
) -> Result<Verdict, Verdict> {
    let response = get(subject, path).await?;
    Ok(match response.status {
        200 if is_match(&json(&response)) => port::no_auth(&format!("GET {path}"), description),
        404 => Verdict::Pass,
        _ => port::unexpected_response(),
    })
}

/// Parses the body as JSON. Returns `Null` if it is not JSON.
pub(super) fn json(response: &Response) -> Value {
    crate::model::json::from_target(&response.body).unwrap_or_default()
}

const MAX_BODY: usize = 512 * 1024;
