use serde_json::Value;

use crate::checks::pages::shown;
use crate::checks::web::bare::{answer, client_for};
use crate::checks::{Check, Control, Failure, Look, Run, ServiceSubject, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "kubernetes_api_exposed",
    title: "A Kubernetes API server is reachable",
    severity: Severity::Critical,
    cwe: 306,
    tests: "`/api` gives Kubernetes' list of API versions without credentials. High if it gives Kubernetes' own refusal instead.",
    traffic: "One GET of `/api` on each HTTP port.",
    remedy: "Allow the API server only from your own networks, and turn anonymous access off.",
    intrusive: false,
    run: Run::Service(|subject| Box::pin(async { run(subject).await.unwrap_or_else(|verdict| verdict) })),
};

async fn run(subject: &ServiceSubject<'_>) -> Result<Verdict, Verdict> {
    let client = client_for(subject, subject.target.host())?;
    let response = answer(&client, "/api").await?;
    let document: Value = crate::model::json::from_target(&response.body).unwrap_or_default();
    let failure = Failure::shown_by("url", shown(&response.url)).and("status", response.status);
    Ok(match (response.status, document.get("kind").and_then(Value::as_str)) {
        (200, Some("APIVersions")) => match Control::new(&client).judge_anonymous(response).await {
            Look::Found(_) => Verdict::Fail(vec![failure]),
            Look::Absent => Verdict::Pass,
            Look::CouldNotTell(reason) => Verdict::CouldNotTell(reason),
        },
        // It refuses every path alike, so the document is the whole proof.
        (401 | 403, Some("Status")) if document.get("apiVersion").is_some_and(|version| version == "v1") => {
            Verdict::Fail(vec![failure.rated(Severity::High)])
        }
        (500.., _) if !subject.earlier.is_empty() => Verdict::unsure("the server failed"),
        _ => Verdict::Pass,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::testing_site::*;

    async fn answering(status: u16, document: &str) -> Verdict {
        over_https(&CHECK, serving([("/api", Reply::new(status, "application/json", document))])).await
    }

    #[tokio::test]
    async fn only_the_documents_of_kubernetes_fail() {
        assert_eq!(only_failure(answering(200, r#"{"kind":"APIVersions","versions":["v1"]}"#).await).severity, None);
        let refusal = answering(403, r#"{"kind":"Status","apiVersion":"v1","reason":"Forbidden"}"#).await;
        assert_eq!(only_failure(refusal).severity, Some(Severity::High));
        assert_eq!(answering(401, r#"{"status":"Unauthorized"}"#).await, Verdict::Pass);
        assert_eq!(answering(200, "[1]").await, Verdict::Pass);
    }
}
