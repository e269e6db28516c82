use super::api;
use crate::checks::{Check, Run, SiteSubject, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "couchdb_no_auth",
    title: "CouchDB lists its databases without a password",
    severity: Severity::High,
    cwe: 306,
    tests: "The front page is CouchDB's, and it answers `/_all_dbs` without a login.",
    traffic: "One GET of `/_all_dbs`, on such a site only. No name is kept.",
    remedy: "Create an administrator, set `require_valid_user`, and bind CouchDB to a private network.",
    intrusive: false,
    run: Run::Site(|subject| Box::pin(async { run(subject).await.unwrap_or_else(|early| early) })),
};

async fn run(subject: &SiteSubject<'_>) -> Result<Verdict, Verdict> {
    api::require_front(subject, |front| api::json(front)["couchdb"] == "Welcome")?;
    api::judge(subject, "/_all_dbs?limit=1", serde_json::Value::is_array, "a list of databases").await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::net_testing::on_pages;

    const FRONT: (&str, u16, &str) = ("/", 200, r#"{"couchdb":"Welcome","version":"2.3.1"}"#);

    #[tokio::test]
    async fn an_open_one_fails() {
        assert_eq!(on_pages(&CHECK, &[FRONT, ("/_all_dbs", 200, r#"["orders"]"#)]).await, Some(vec![Severity::High]));
    }

    #[tokio::test]
    async fn one_that_wants_a_password_does_not() {
        assert_eq!(on_pages(&CHECK, &[FRONT, ("/_all_dbs", 401, "{}")]).await, Some(Vec::new()));
    }
}
