use super::{api, talk};
use crate::checks::{Check, Run, SiteSubject, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "clickhouse_no_auth",
    title: "ClickHouse answers without a password",
    severity: Severity::Critical,
    cwe: 306,
    tests: "The front page is ClickHouse's, and it works out a constant for the default user without a password.",
    traffic: "One GET with a `SELECT` of a constant, on such a site only. No table is read.",
    remedy: "Give the `default` user a password, or limit its networks, and bind ClickHouse to a private network.",
    intrusive: false,
    run: Run::Site(|subject| Box::pin(async { run(subject).await.unwrap_or_else(|early| early) })),
};

async fn run(subject: &SiteSubject<'_>) -> Result<Verdict, Verdict> {
    api::require_front(subject, |front| front.body == b"Ok.\n")?;
    let response = api::get(subject, "/?query=SELECT+6007*7001").await?;
    Ok(if response.body == b"42055007\n" { talk::answered("SELECT 6007*7001", "42055007") } else { Verdict::Pass })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::net_testing::on_pages;

    #[tokio::test]
    async fn a_query_that_is_worked_out_fails() {
        let pages = [("/?query=SELECT+6007*7001", 200, "42055007\n"), ("/", 200, "Ok.\n")];
        assert_eq!(on_pages(&CHECK, &pages).await, Some(vec![Severity::Critical]));
    }

    #[tokio::test]
    async fn a_health_page_that_says_the_same_does_not() {
        assert_eq!(on_pages(&CHECK, &[("/", 200, "Ok.\n")]).await, Some(Vec::new()));
    }
}
