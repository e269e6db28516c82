//! What the checks on data stores that speak HTTP share. They ask nothing of a site whose front page is not such a store's.

use serde_json::Value;

use super::talk;
use crate::checks::{SiteSubject, Verdict};
use crate::inspect::blocks;
use crate::net::http::{Request, Response};

/// The site's first answer, if `fits` takes it for the store's, or the store was open here before.
pub(super) fn require_front<'a>(
    subject: &SiteSubject<'a>,
    fits: fn(&Response) -> bool,
) -> Result<&'a Response, Verdict> {
    let front = &subject.front.first().ok_or_else(talk::unclear)?.response;
    match blocks::reason(front) {
        _ if fits(front) => Ok(front),
        Some(reason) => Err(Verdict::unsure(reason)),
        None if front.status >= 500 => Err(Verdict::unsure("the site was unavailable")),
        None if !subject.earlier.is_empty() => Ok(front),
        None => Err(Verdict::DoesNotApply),
    }
}

/// The store's own answer. One that asks for a password ends the check with a pass.
pub(super) async fn get(subject: &SiteSubject<'_>, path: &str) -> Result<Response, Verdict> {
    let response = subject.client.fetch(Request::get(path).anonymous().up_to(MAX_BODY)).await?;
    match blocks::reason(&response) {
        Some(reason) => Err(Verdict::unsure(reason)),
        None if matches!(response.status, 401 | 403) => Err(Verdict::Pass),
        None if response.status >= 500 => Err(talk::unclear()),
        None => Ok(response),
    }
}

/// Fails if a path gives JSON that `proves` the store open. `answer` says what that is, so that no data is kept.
pub(super) async fn judge(
    subject: &SiteSubject<'_>,
    path: &str,
    proves: fn(&Value) -> bool,
    answer: &str,
) -> Result<Verdict, Verdict> {
    let response = get(subject, path).await?;
    Ok(match response.status {
        200 if proves(&json(&response)) => talk::answered(&format!("GET {path}"), answer),
        404 => Verdict::Pass,
        _ => talk::unclear(),
    })
}

/// Null if the body is not JSON.
pub(super) fn json(response: &Response) -> Value {
    crate::model::json::from_target(&response.body).unwrap_or_default()
}

const MAX_BODY: usize = 512 * 1024;
