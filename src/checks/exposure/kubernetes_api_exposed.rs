//! Reports reachable Kubernetes API servers.

use serde_json::Value;

use crate::checks::pages::evidence_url;
use crate::checks::web::direct_ip::{client_for, fetch};
use crate::checks::{
    CatchAllBaseline, Check, CheckFn, PathPresence, ServiceSubject, Verdict, Violation,
};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "kubernetes_api_exposed",
    title: "The Kubernetes API allows anonymous access",
    severity: Severity::Critical,
    cwe: 306,
    tests: "`/api` returns Kubernetes' list of API versions without credentials. The severity is \
        high if it returns Kubernetes' own 401 or 403 response instead.",
    impact: "The API controls the whole cluster. A leaked token, or a role granted to anonymous \
        users, lets an attacker read secrets and run containers.",
    traffic: "Each HTTP port gets one GET request for `/api`.",
    remedy: "Allow the API server only from your own networks, and turn anonymous access off.",
    reference: "https://kubernetes.io/docs/concepts/security/controlling-access/",
    intrusive: false,
    run: CheckFn::Service(|subject| {
        Box::pin(async { run(subject).await.unwrap_or_else(|verdict| verdict) })
    }),
};

async fn run(subject: &ServiceSubject<'_>) -> Result<Verdict, Verdict> {
    let client = client_for(subject, subject.target.host())?;
    let response = fetch(&client, "/api").await?;
    let document: Value = crate::model::json::from_target(&response.body).unwrap_or_default();
    let violation =
        Violation::from_evidence("url", evidence_url(&response.url)).and("status", response.status);
    Ok(
        match (
            response.status,
            document.get("kind").and_then(Value::as_str),
        ) {
            (200, Some("APIVersions")) => match CatchAllBaseline::new(&client)
                .classify_anonymous(response)
                .await
            {
                PathPresence::Found(_) => Verdict::Fail(vec![violation]),
                PathPresence::Absent => Verdict::Pass,
                PathPresence::CouldNotTell(reason) => Verdict::CouldNotTell(reason),
            },
            // Kubernetes refuses every path in the same way, so a catch-all comparison would hide it.
            // Its `Status` document is proof enough.
            (401 | 403, Some("Status"))
                if document
                    .get("apiVersion")
                    .is_some_and(|version| version == "v1") =>
            {
                Verdict::Fail(vec![
                    violation
                        .with_severity(Severity::High)
                        .with_title("The Kubernetes API server is reachable"),
                ])
            }
            (500.., _) if !subject.earlier.is_empty() => {
                Verdict::could_not_tell("the server returned an error")
            }
            _ => Verdict::Pass,
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_site::*;

    async fn answering(status: u16, document: &str) -> Verdict {
        over_https(
            &CHECK,
            serving([(
                "/api",
                StubResponse::new(status, "application/json", document),
            )]),
        )
        .await
    }

    #[tokio::test]
    async fn only_the_documents_of_kubernetes_fail() {
        assert_eq!(
            only_violation(answering(200, r#"{"kind":"APIVersions","versions":["v1"]}"#).await)
                .severity,
            None
        );
        let refusal = answering(
            403,
            r#"{"kind":"Status","apiVersion":"v1","reason":"Forbidden"}"#,
        )
        .await;
        assert_eq!(only_violation(refusal).severity, Some(Severity::High));
        assert_eq!(
            answering(401, r#"{"status":"Unauthorized"}"#).await,
            Verdict::Pass
        );
        assert_eq!(answering(200, "[1]").await, Verdict::Pass);
    }
}
