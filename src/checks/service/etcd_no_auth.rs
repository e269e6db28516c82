//! Reports etcd servers that require no authentication.

use super::{http_api, port};
use crate::checks::{Check, CheckFn, SiteSubject, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "etcd_no_auth",
    title: "etcd is accessible without authentication",
    severity: Severity::Critical,
    cwe: 306,
    tests: "The site is etcd, and either its metrics show that no user was ever created, or its \
        version 2 API looks up a key without credentials. Otherwise the verdict is \"could not \
        tell\", because the version 3 API accepts no GET request.",
    impact: "Anyone can read and change every key. Under Kubernetes, that includes the cluster's \
        secrets.",
    traffic: "A site whose front page looks like etcd's gets a GET request for `/version`, then \
        one for `/metrics` and one for a nonexistent key.",
    remedy: "Require client certificates (`--client-cert-auth`) or turn on authentication, and \
        bind etcd to a private network.",
    reference: "https://etcd.io/docs/v3.5/op-guide/security/",
    intrusive: false,
    run: CheckFn::Site(|subject| {
        Box::pin(async { run(subject).await.unwrap_or_else(|verdict| verdict) })
    }),
};

async fn run(subject: &SiteSubject<'_>) -> Result<Verdict, Verdict> {
    http_api::require_front_page(subject, |front| {
        front.status == 404 && front.body == b"404 page not found\n"
    })?;
    if !http_api::json(&http_api::get(subject, "/version").await?)["etcdserver"].is_string() {
        return Ok(Verdict::DoesNotApply);
    }
    // Authentication cannot be enabled without a root user, and creating one raises this revision.
    let metrics = http_api::get(subject, "/metrics").await?;
    let revision = metrics.text().lines().find_map(|line| {
        line.strip_prefix("etcd_debugging_auth_revision ")?
            .parse::<u64>()
            .ok()
    });
    if revision.is_some_and(|revision| revision <= 1) {
        return Ok(port::no_auth(
            "GET /metrics",
            "no user or role was ever made",
        ));
    }
    Ok(
        match http_api::json(&http_api::get(subject, "/v2/keys/vedette").await?)["errorCode"]
            .as_u64()
        {
            Some(KEY_NOT_FOUND) => port::no_auth("GET /v2/keys/vedette", "Key not found"),
            _ => Verdict::could_not_tell(
                "whether etcd's authentication is on cannot be read with a GET",
            ),
        },
    )
}

const KEY_NOT_FOUND: u64 = 100;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_network::on_pages;

    async fn with(page: (&'static str, u16, &'static str)) -> Option<Vec<Severity>> {
        on_pages(
            &CHECK,
            &[
                ("/", 404, "404 page not found\n"),
                ("/version", 200, r#"{"etcdserver":"3.5.9"}"#),
                page,
            ],
        )
        .await
    }

    #[tokio::test]
    async fn a_server_without_users_or_with_open_keys_fails() {
        assert_eq!(
            with(("/metrics", 200, "etcd_debugging_auth_revision 1\n")).await,
            Some(vec![Severity::Critical])
        );
        assert_eq!(
            with(("/v2/keys/vedette", 404, r#"{"errorCode":100}"#)).await,
            Some(vec![Severity::Critical])
        );
    }

    #[tokio::test]
    async fn a_server_with_users_is_not_reported() {
        assert_eq!(
            with(("/metrics", 200, "etcd_debugging_auth_revision 4\n")).await,
            None
        );
        assert_eq!(
            with(("/v2/keys/vedette", 401, r#"{"errorCode":110}"#)).await,
            Some(Vec::new())
        );
    }
}
