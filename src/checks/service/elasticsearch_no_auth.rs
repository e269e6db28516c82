//! Reports Elasticsearch and OpenSearch clusters that require no authentication.

use super::http_api;
use crate::checks::{Check, CheckFn, SiteSubject, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "elasticsearch_no_auth",
    title: "Elasticsearch or OpenSearch is accessible without authentication",
    severity: Severity::Critical,
    cwe: 306,
    tests: "The front page is that of Elasticsearch or OpenSearch, and the cluster counts its \
        documents without credentials.",
    impact: "Anyone can search the indices, and can usually change or delete them.",
    traffic: "A site that looks like either product gets one GET request for `/_count`. No \
        document is read.",
    remedy: "Turn on the security features, allow no anonymous access, and bind the cluster to a \
        private network.",
    reference: "https://www.elastic.co/guide/en/elasticsearch/reference/7.17/security-minimal-setup.html",
    intrusive: false,
    run: CheckFn::Site(|subject| {
        Box::pin(async { run(subject).await.unwrap_or_else(|verdict| verdict) })
    }),
};

async fn run(subject: &SiteSubject<'_>) -> Result<Verdict, Verdict> {
    let front = http_api::require_front_page(subject, |front| {
        let body = http_api::json(front);
        body["cluster_name"].is_string() && body["version"]["number"].is_string()
    })?;
    let is_count = |body: &serde_json::Value| body["count"].is_u64() && body["_shards"].is_object();
    let mut verdict =
        http_api::check_json(subject, "/_count", is_count, "a count of documents").await?;
    // On a retest the front page may no longer name the product. The check's title then applies.
    let version = &http_api::json(front)["version"];
    if version["number"].is_string() {
        let product = if version["distribution"] == "opensearch" {
            "OpenSearch"
        } else {
            "Elasticsearch"
        };
        for violation in verdict.violations_mut() {
            violation.title = Some(format!("{product} is accessible without authentication"));
        }
    }
    Ok(verdict)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_network::on_pages;

    const FRONT: (&str, u16, &str) = (
        "/",
        200,
        r#"{"cluster_name":"logs","version":{"number":"7.17.0"}}"#,
    );

    #[tokio::test]
    async fn an_open_server_fails() {
        assert_eq!(
            on_pages(
                &CHECK,
                &[
                    FRONT,
                    ("/_count", 200, r#"{"count":7,"_shards":{"total":1}}"#)
                ]
            )
            .await,
            Some(vec![Severity::Critical])
        );
    }

    #[tokio::test]
    async fn a_server_that_requires_a_password_passes() {
        assert_eq!(
            on_pages(&CHECK, &[FRONT, ("/_count", 403, "{}")]).await,
            Some(Vec::new())
        );
    }
}
