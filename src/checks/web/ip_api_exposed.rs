use serde_json::Value;

use super::bare::{self, UNDECIDED, answer, client_for};
use crate::checks::pages::{broke_off, head, shown};
use crate::checks::review::BROKE_OFF;
use crate::checks::{Check, Control, Failure, Look, Run, ServiceSubject, Verdict};
use crate::model::{Scheme, Severity};
use crate::net::http::Response;

pub(super) const CHECK: Check = Check {
    id: "ip_api_exposed",
    title: "An API answers on the bare address without TLS or credentials",
    severity: Severity::High,
    cwe: 306,
    tests: "Asked for by its address over plain HTTP, a usual API path gives JSON data that the name does not give. Medium unless the name answers that path with 401 or 403.",
    traffic: "On each plain HTTP port: GET of `/` and of up to seven API paths for the address, and of a hit for the name.",
    remedy: "Refuse requests for names that the server does not know, and have the API itself ask for credentials.",
    intrusive: false,
    run: Run::Service(|subject| Box::pin(async { run(subject).await.unwrap_or_else(|verdict| verdict) })),
};

async fn run(subject: &ServiceSubject<'_>) -> Result<Verdict, Verdict> {
    let (client, front) = bare::front(subject, Scheme::Http).await?;
    if broke_off(&front) {
        return Ok(Verdict::unsure(BROKE_OFF));
    }
    let control = Control::new(&client);
    if front.location().is_some() && control.forwards("/").await {
        return Ok(Verdict::Pass);
    }
    let mut verdict = Verdict::Pass;
    for path in PATHS {
        let response = answer(&client, path).await?;
        if response.is_success() && broke_off(&response) {
            return Ok(Verdict::unsure(BROKE_OFF));
        }
        if response.status >= 500 && !subject.earlier.is_empty() {
            verdict = Verdict::unsure("the server failed on a path");
        }
        if !is_data(&response) {
            continue;
        }
        let data = match control.judge_anonymous(response).await {
            Look::Found(data) => data,
            Look::Absent => continue,
            Look::CouldNotTell(reason) => return Ok(Verdict::CouldNotTell(reason)),
        };
        let failure = Failure::shown_by("url", shown(&data.url));
        if subject.target.route().name.is_none() {
            return Ok(Verdict::Fail(vec![failure.rated(Severity::Medium)]));
        }
        let named = answer(&client_for(subject, subject.target.host())?, path).await?;
        if is_data(&named) {
            verdict = UNDECIDED;
            continue;
        }
        let severity = if matches!(named.status, 401 | 403) { Severity::High } else { Severity::Medium };
        return Ok(Verdict::Fail(vec![failure.and("status_for_name", named.status).rated(severity)]));
    }
    Ok(verdict)
}

/// JSON that holds more than an error or a sign of life.
fn is_data(response: &Response) -> bool {
    if !response.is_success() || !response.media_type().contains("json") {
        return false;
    }
    match serde_json::from_slice(&response.body) {
        Ok(Value::Array(items)) => !items.is_empty(),
        Ok(Value::Object(fields)) => fields.keys().any(|key| !REMARKS.contains(&key.to_lowercase().as_str())),
        Ok(_) => false,
        Err(_) => !response.complete && head(response).trim_start().starts_with(['{', '[']),
    }
}

const PATHS: [&str; 7] = ["/api", "/api/v1", "/api/v2", "/api/users", "/api/config", "/rest", "/v1"];
const REMARKS: [&str; 10] = ["error", "errors", "code", "message", "msg", "detail", "status", "success", "ok", "path"];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::testing_site::*;

    fn users() -> Reply {
        Reply::new(200, "application/json", r#"[{"name":"Ada"}]"#)
    }

    #[tokio::test]
    async fn data_that_the_name_guards_fails() {
        let answer = |asked: &Asked| match (asked.host.as_str(), asked.path.as_str()) {
            ("127.0.0.1", "/api/users") => users(),
            ("127.0.0.1", _) => Reply::not_found(),
            _ => Reply::new(401, "text/plain", ""),
        };
        let failure = only_failure(over_http(&CHECK, answer).await);
        assert_eq!(failure.severity, Some(Severity::High));
        assert!(!format!("{failure:?}").contains("Ada"));
    }

    #[tokio::test]
    async fn a_catch_all_and_a_public_api_are_not_reported() {
        assert_eq!(over_http(&CHECK, |_| users()).await, Verdict::Pass);
        assert_eq!(over_http(&CHECK, serving([("/api", users())])).await, UNDECIDED);
    }
}
