//! Reports ClickHouse servers whose default user has no password.

use super::{http_api, port};
use crate::checks::{Check, CheckFn, SiteSubject, Verdict};
use crate::model::Severity;

pub(super) const CHECK: Check = Check {
    id: "clickhouse_no_auth",
    title: "ClickHouse runs queries without authentication",
    severity: Severity::Critical,
    cwe: 306,
    tests: "The front page is ClickHouse's, and the server evaluates a constant expression for the \
        default user without a password.",
    impact: "Anyone can run SQL as the default user, who can usually read and change all data.",
    traffic: "A site that looks like ClickHouse gets one GET request with a `SELECT` of a \
        constant. No table is read.",
    remedy: "Give the `default` user a password, or limit its networks, and bind ClickHouse to a \
        private network.",
    reference: "https://cwe.mitre.org/data/definitions/306.html",
    intrusive: false,
    run: CheckFn::Site(|subject| {
        Box::pin(async { run(subject).await.unwrap_or_else(|verdict| verdict) })
    }),
};

async fn run(subject: &SiteSubject<'_>) -> Result<Verdict, Verdict> {
    http_api::require_front_page(subject, |front| front.body == b"Ok.\n")?;
    let response = http_api::get(subject, "/?query=SELECT+6007*7001").await?;
    Ok(if response.body == b"42055007\n" {
        port::no_auth("SELECT 6007*7001", "42055007")
    } else {
        Verdict::Pass
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::test_network::on_pages;

    #[tokio::test]
    async fn an_evaluated_query_fails() {
        let pages = [
            ("/?query=SELECT+6007*7001", 200, "42055007\n"),
            ("/", 200, "Ok.\n"),
        ];
        assert_eq!(
            on_pages(&CHECK, &pages).await,
            Some(vec![Severity::Critical])
        );
    }

    #[tokio::test]
    async fn a_health_page_with_the_same_text_passes() {
        assert_eq!(
            on_pages(&CHECK, &[("/", 200, "Ok.\n")]).await,
            Some(Vec::new())
        );
    }
}
