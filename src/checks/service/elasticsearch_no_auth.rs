use super::api;
use crate::checks::{Check, Run, SiteSubject, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "elasticsearch_no_auth",
    title: "Elasticsearch or OpenSearch answers without a password",
    severity: Severity::Critical,
    cwe: 306,
    tests: "The front page is that of Elasticsearch or OpenSearch, and it counts its documents without a login.",
    traffic: "One GET of `/_count`, on such a site only. No document is read.",
    remedy: "Turn on the security features, allow no anonymous access, and bind the cluster to a private network.",
    intrusive: false,
    run: Run::Site(|subject| Box::pin(async { run(subject).await.unwrap_or_else(|early| early) })),
};

async fn run(subject: &SiteSubject<'_>) -> Result<Verdict, Verdict> {
    api::require_front(subject, |front| {
        let body = api::json(front);
        body["cluster_name"].is_string() && body["version"]["number"].is_string()
    })?;
    api::judge(subject, "/_count", |body| body["count"].is_u64() && body["_shards"].is_object(), "a count of documents")
        .await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::net_testing::on_pages;

    const FRONT: (&str, u16, &str) = ("/", 200, r#"{"cluster_name":"logs","version":{"number":"7.17.0"}}"#);

    #[tokio::test]
    async fn an_open_one_fails() {
        assert_eq!(
            on_pages(&CHECK, &[FRONT, ("/_count", 200, r#"{"count":7,"_shards":{"total":1}}"#)]).await,
            Some(vec![Severity::Critical])
        );
    }

    #[tokio::test]
    async fn one_that_wants_a_password_does_not() {
        assert_eq!(on_pages(&CHECK, &[FRONT, ("/_count", 403, "{}")]).await, Some(Vec::new()));
    }
}
