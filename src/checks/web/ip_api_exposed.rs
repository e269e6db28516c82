//! Reports JSON APIs that return data for the IP address but not for the host name.

use serde_json::Value;

use super::direct_ip::{self, UNDECIDED, client_for, fetch};
use crate::checks::audit::TRUNCATED;
use crate::checks::pages::{body_prefix, evidence_url, is_truncated};
use crate::checks::{
    CatchAllBaseline, Check, CheckFn, PathPresence, ServiceSubject, Verdict, Violation,
};
use crate::model::{Scheme, Severity};
use crate::net::http::Response;

pub(super) const CHECK: Check = Check {
    id: "ip_api_exposed",
    title: "An API is accessible by IP address without TLS or authentication",
    severity: Severity::High,
    cwe: 306,
    tests: "A common API path, requested by IP address over plain HTTP, returns JSON data that it \
        does not return for the host name. The severity is medium unless the host name responds to \
        that path with 401 or 403.",
    impact: "An attacker can read the API's data directly, around the gateway or virtual host that \
        is meant to protect it.",
    traffic: "Each plain HTTP port gets GET requests by IP address for `/` and up to seven API \
        paths. A path that returns data is also requested by host name.",
    remedy: "Refuse requests for unknown host names, and make the API itself require credentials.",
    reference: "https://cheatsheetseries.owasp.org/cheatsheets/REST_Security_Cheat_Sheet.html",
    intrusive: false,
    run: CheckFn::Service(|subject| {
        Box::pin(async { run(subject).await.unwrap_or_else(|verdict| verdict) })
    }),
};

async fn run(subject: &ServiceSubject<'_>) -> Result<Verdict, Verdict> {
    let (client, front) = direct_ip::fetch_front_page(subject, Scheme::Http).await?;
    if is_truncated(&front) {
        return Ok(Verdict::could_not_tell(TRUNCATED));
    }
    let control = CatchAllBaseline::new(&client);
    if front.location().is_some() && control.redirects_off_site("/").await {
        return Ok(Verdict::Pass);
    }
    let mut verdict = Verdict::Pass;
    for path in PATHS {
        let response = fetch(&client, path).await?;
        if response.is_success() && is_truncated(&response) {
            return Ok(Verdict::could_not_tell(TRUNCATED));
        }
        if response.status >= 500 && !subject.earlier.is_empty() {
            verdict = Verdict::could_not_tell("the server returned an error for a path");
        }
        if !is_data(&response) {
            continue;
        }
        let data = match control.classify_anonymous(response).await {
            PathPresence::Found(data) => data,
            PathPresence::Absent => continue,
            PathPresence::CouldNotTell(reason) => return Ok(Verdict::CouldNotTell(reason)),
        };
        let violation = Violation::from_evidence("url", evidence_url(&data.url));
        if subject.target.route().name.is_none() {
            return Ok(Verdict::Fail(vec![
                violation.with_severity(Severity::Medium),
            ]));
        }
        let named = fetch(&client_for(subject, subject.target.host())?, path).await?;
        if is_data(&named) {
            verdict = UNDECIDED;
            continue;
        }
        let severity = if matches!(named.status, 401 | 403) {
            Severity::High
        } else {
            Severity::Medium
        };
        return Ok(Verdict::Fail(vec![
            violation
                .and("status_for_name", named.status)
                .with_severity(severity),
        ]));
    }
    Ok(verdict)
}

/// Returns whether the response is JSON with more than an error or a health status in it.
fn is_data(response: &Response) -> bool {
    if !response.is_success() || !response.media_type().contains("json") {
        return false;
    }
    match serde_json::from_slice(&response.body) {
        Ok(Value::Array(items)) => !items.is_empty(),
        Ok(Value::Object(fields)) => fields
            .keys()
            .any(|key| !STATUS_KEYS.contains(&key.to_lowercase().as_str())),
        Ok(_) => false,
        Err(_) => !response.complete && body_prefix(response).trim_start().starts_with(['{', '[']),
    }
}

const PATHS: [&str; 7] = [
    "/api",
    "/api/v1",
    "/api/v2",
    "/api/users",
    "/api/config",
    "/rest",
    "/v1",
];
/// The JSON keys that error messages and health checks use.
const STATUS_KEYS: [&str; 10] = [
    "error", "errors", "code", "message", "msg", "detail", "status", "success", "ok", "path",
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_site::*;

    fn users() -> StubResponse {
        StubResponse::new(200, "application/json", r#"[{"name":"Ada"}]"#)
    }

    #[tokio::test]
    async fn data_that_the_name_guards_fails() {
        let handler =
            |request: &RecordedRequest| match (request.host.as_str(), request.path.as_str()) {
                ("127.0.0.1", "/api/users") => users(),
                ("127.0.0.1", _) => StubResponse::not_found(),
                _ => StubResponse::new(401, "text/plain", ""),
            };
        let violation = only_violation(over_http(&CHECK, handler).await);
        assert_eq!(violation.severity, Some(Severity::High));
        assert!(!format!("{violation:?}").contains("Ada"));
    }

    #[tokio::test]
    async fn a_catch_all_and_a_public_api_are_not_reported() {
        assert_eq!(over_http(&CHECK, |_| users()).await, Verdict::Pass);
        assert_eq!(
            over_http(&CHECK, serving([("/api", users())])).await,
            UNDECIDED
        );
    }
}
