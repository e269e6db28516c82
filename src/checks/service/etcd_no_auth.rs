use super::{api, talk};
use crate::checks::{Check, Run, SiteSubject, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "etcd_no_auth",
    title: "etcd answers without a password",
    severity: Severity::Critical,
    cwe: 306,
    tests: "The site is etcd, and its metrics show that no user was ever made, or its version 2 API looks up a key without a login. Otherwise it could not tell, as the version 3 API takes no GET.",
    traffic: "A GET of `/version` if the front page is like etcd's. Then one of `/metrics`, and one of a made-up key.",
    remedy: "Require client certificates (`--client-cert-auth`) or turn on authentication, and bind etcd to a private network.",
    intrusive: false,
    run: Run::Site(|subject| Box::pin(async { run(subject).await.unwrap_or_else(|early| early) })),
};

async fn run(subject: &SiteSubject<'_>) -> Result<Verdict, Verdict> {
    api::require_front(subject, |front| front.status == 404 && front.body == b"404 page not found\n")?;
    if !api::json(&api::get(subject, "/version").await?)["etcdserver"].is_string() {
        return Ok(Verdict::DoesNotApply);
    }
    // Authentication cannot be on without a root user, and making one raises this revision.
    let metrics = api::get(subject, "/metrics").await?;
    let revision =
        metrics.text().lines().find_map(|line| line.strip_prefix("etcd_debugging_auth_revision ")?.parse::<u64>().ok());
    if revision.is_some_and(|revision| revision <= 1) {
        return Ok(talk::answered("GET /metrics", "no user or role was ever made"));
    }
    Ok(match api::json(&api::get(subject, "/v2/keys/vedette").await?)["errorCode"].as_u64() {
        Some(KEY_NOT_FOUND) => talk::answered("GET /v2/keys/vedette", "Key not found"),
        _ => Verdict::unsure("whether etcd's authentication is on cannot be read with a GET"),
    })
}

const KEY_NOT_FOUND: u64 = 100;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::net_testing::on_pages;

    async fn with(page: (&'static str, u16, &'static str)) -> Option<Vec<Severity>> {
        on_pages(&CHECK, &[("/", 404, "404 page not found\n"), ("/version", 200, r#"{"etcdserver":"3.5.9"}"#), page])
            .await
    }

    #[tokio::test]
    async fn one_without_users_or_with_open_keys_fails() {
        assert_eq!(with(("/metrics", 200, "etcd_debugging_auth_revision 1\n")).await, Some(vec![Severity::Critical]));
        assert_eq!(with(("/v2/keys/vedette", 404, r#"{"errorCode":100}"#)).await, Some(vec![Severity::Critical]));
    }

    #[tokio::test]
    async fn one_with_users_does_not() {
        assert_eq!(with(("/metrics", 200, "etcd_debugging_auth_revision 4\n")).await, None);
        assert_eq!(with(("/v2/keys/vedette", 401, r#"{"errorCode":110}"#)).await, Some(Vec::new()));
    }
}
