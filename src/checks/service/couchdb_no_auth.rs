//! Reports CouchDB servers that list their databases to anonymous clients.

use super::http_api;
use crate::checks::{Check, CheckFn, SiteSubject, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "couchdb_no_auth",
    title: "CouchDB lists its databases without authentication",
    severity: Severity::High,
    cwe: 306,
    tests: "The front page is CouchDB's, and `/_all_dbs` returns a list without credentials.",
    impact: "An attacker learns the name of every database, and can read and write those that have \
        no members set.",
    traffic: "A site that looks like CouchDB gets one GET request for `/_all_dbs`. No database \
        name is stored.",
    remedy: "Create an administrator, set `require_valid_user`, and bind CouchDB to a private \
        network.",
    reference: "https://docs.couchdb.org/en/stable/intro/security.html",
    intrusive: false,
    run: CheckFn::Site(|subject| {
        Box::pin(async { run(subject).await.unwrap_or_else(|verdict| verdict) })
    }),
};

async fn run(subject: &SiteSubject<'_>) -> Result<Verdict, Verdict> {
    http_api::require_front_page(subject, |front| {
        http_api::json(front)["couchdb"] == "Welcome"
    })?;
    http_api::check_json(
        subject,
        "/_all_dbs?limit=1",
        serde_json::Value::is_array,
        "a list of databases",
    )
    .await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_network::on_pages;

    const FRONT: (&str, u16, &str) = ("/", 200, r#"{"couchdb":"Welcome","version":"2.3.1"}"#);

    #[tokio::test]
    async fn an_open_server_fails() {
        assert_eq!(
            on_pages(&CHECK, &[FRONT, ("/_all_dbs", 200, r#"["orders"]"#)]).await,
            Some(vec![Severity::High])
        );
    }

    #[tokio::test]
    async fn a_server_that_requires_a_password_passes() {
        assert_eq!(
            on_pages(&CHECK, &[FRONT, ("/_all_dbs", 401, "{}")]).await,
            Some(Vec::new())
        );
    }
}
