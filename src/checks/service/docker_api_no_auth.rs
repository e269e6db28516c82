use super::api;
use crate::checks::{Check, Run, SiteSubject, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "docker_api_no_auth",
    title: "The Docker API answers without a password",
    severity: Severity::Critical,
    cwe: 306,
    tests: "The site is Docker's API, and it lists containers without a login.",
    traffic: "A GET of `/version` if the front page is like Docker's, then a list of the containers with a made-up label, which is empty.",
    remedy: "Serve the API on a Unix socket or through SSH, or require client certificates. Treat the host as compromised until it has been examined.",
    intrusive: false,
    run: Run::Site(|subject| Box::pin(async { run(subject).await.unwrap_or_else(|early| early) })),
};

async fn run(subject: &SiteSubject<'_>) -> Result<Verdict, Verdict> {
    api::require_front(subject, |front| front.status == 404 && api::json(front)["message"] == "page not found")?;
    if !api::json(&api::get(subject, "/version").await?)["ApiVersion"].is_string() {
        return Ok(Verdict::DoesNotApply);
    }
    api::judge(subject, NO_CONTAINERS, serde_json::Value::is_array, "a list of containers").await
}

/// The filter is `{"label":["vedette"]}`.
const NO_CONTAINERS: &str = "/containers/json?filters=%7B%22label%22%3A%5B%22vedette%22%5D%7D";

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::net_testing::on_pages;

    const FRONT: (&str, u16, &str) = ("/", 404, r#"{"message":"page not found"}"#);
    const VERSION: (&str, u16, &str) = ("/version", 200, r#"{"ApiVersion":"1.43"}"#);

    #[tokio::test]
    async fn an_open_one_fails() {
        assert_eq!(
            on_pages(&CHECK, &[FRONT, VERSION, ("/containers/json", 200, "[]")]).await,
            Some(vec![Severity::Critical])
        );
    }

    #[tokio::test]
    async fn one_that_wants_a_password_does_not() {
        assert_eq!(on_pages(&CHECK, &[FRONT, VERSION, ("/containers/json", 403, "{}")]).await, Some(Vec::new()));
    }
}
