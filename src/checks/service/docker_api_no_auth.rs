//! Reports Docker Engine APIs that require no authentication.

use super::http_api;
use crate::checks::{Check, CheckFn, SiteSubject, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "docker_api_no_auth",
    title: "The Docker API is accessible without authentication",
    severity: Severity::Critical,
    cwe: 306,
    tests: "The site is the Docker Engine API, and it lists containers without credentials.",
    impact: "Anyone can start a privileged container, which usually gives root access to the host.",
    traffic: "A site whose front page looks like Docker's gets a GET request for `/version`. A \
        second request lists the containers with a label that none has, so the list is empty.",
    remedy: "Serve the API on a Unix socket or through SSH, or require client certificates. Treat \
        the host as compromised until it has been examined.",
    reference: "https://docs.docker.com/engine/security/protect-access/",
    intrusive: false,
    run: CheckFn::Site(|subject| {
        Box::pin(async { run(subject).await.unwrap_or_else(|verdict| verdict) })
    }),
};

async fn run(subject: &SiteSubject<'_>) -> Result<Verdict, Verdict> {
    http_api::require_front_page(subject, |front| {
        front.status == 404 && http_api::json(front)["message"] == "page not found"
    })?;
    if !http_api::json(&http_api::get(subject, "/version").await?)["ApiVersion"].is_string() {
        return Ok(Verdict::DoesNotApply);
    }
    http_api::check_json(
        subject,
        NO_CONTAINERS,
        serde_json::Value::is_array,
        "a list of containers",
    )
    .await
}

/// A container listing that is always empty. The filter decodes to `{"label":["vedette"]}`.
const NO_CONTAINERS: &str = "/containers/json?filters=%7B%22label%22%3A%5B%22vedette%22%5D%7D";

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_network::on_pages;

    const FRONT: (&str, u16, &str) = ("/", 404, r#"{"message":"page not found"}"#);
    const VERSION: (&str, u16, &str) = ("/version", 200, r#"{"ApiVersion":"1.43"}"#);

    #[tokio::test]
    async fn an_open_server_fails() {
        assert_eq!(
            on_pages(&CHECK, &[FRONT, VERSION, ("/containers/json", 200, "[]")]).await,
            Some(vec![Severity::Critical])
        );
    }

    #[tokio::test]
    async fn a_server_that_requires_a_password_passes() {
        assert_eq!(
            on_pages(&CHECK, &[FRONT, VERSION, ("/containers/json", 403, "{}")]).await,
            Some(Vec::new())
        );
    }
}
