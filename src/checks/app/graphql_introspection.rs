//! Reports GraphQL endpoints that disclose their schema to anonymous clients.

use crate::checks::{Check, CheckFn, SiteSubject, Verdict, Violation};
use crate::inspect::crawl_summary::Completeness;
use crate::inspect::{blocks, graphql};
use crate::model::Severity;
use crate::net::http::Client;

pub(super) const CHECK: Check = Check {
    id: "graphql_introspection",
    title: "GraphQL introspection is enabled",
    severity: Severity::Medium,
    cwe: 200,
    tests: "A GraphQL endpoint responds to an introspection query without credentials.",
    impact: "The schema shows an attacker every type, query and mutation, including those that the \
        public application never uses.",
    traffic: "Each GraphQL endpoint gets one query for the names of its types. No mutation is \
        sent.",
    remedy: "Turn introspection off in production, or allow it only for authenticated developers.",
    reference: "https://cheatsheetseries.owasp.org/cheatsheets/GraphQL_Cheat_Sheet.html",
    intrusive: false,
    run: CheckFn::Site(|subject| Box::pin(run(subject))),
};

async fn run(subject: &SiteSubject<'_>) -> Verdict {
    let endpoints = &subject.survey.graphql;
    let (mut violations, mut extent) = (Vec::new(), endpoints.extent);
    let mut paths = endpoints.items.clone();
    // An endpoint with a previous finding is retested even if the crawl no longer finds it.
    for finding in subject.earlier {
        if extent == Completeness::Whole && !endpoints.items.contains(&finding.instance) {
            paths.push(finding.instance.clone());
        }
    }
    for path in &paths {
        match introspect(subject.client, path).await {
            Some(violation) => violations.extend(violation),
            None => extent = Completeness::Lost,
        }
    }
    super::verdict(violations, extent)
}

/// Sends an introspection query. Returns `Some(None)` if the endpoint refuses it, and `None` if the
/// result is inconclusive.
async fn introspect(client: &Client, path: &str) -> Option<Option<Violation>> {
    for request in graphql::requests(path, "__schema { queryType { name } types { name } }") {
        let response = client
            .fetch(request.anonymous().up_to(MAX_BYTES))
            .await
            .ok()?;
        let json = graphql::json(&response).unwrap_or_default();
        let schema = &json["data"]["__schema"];
        if schema["types"].is_array() || schema["queryType"]["name"].is_string() {
            let violation = Violation::from_evidence("path", path)
                .and("query_type", schema["queryType"]["name"].as_str());
            return Some(Some(
                violation
                    .and("types", schema["types"].as_array().map(Vec::len))
                    .instance(path),
            ));
        }
        let is_unread =
            !response.complete || response.status >= 500 && !graphql::has_errors(&response);
        if is_unread || blocks::reason(&response).is_some() {
            return None;
        }
        if response.status != 405 {
            break;
        }
    }
    Some(None)
}

const MAX_BYTES: usize = 1024 * 1024;

#[cfg(test)]
mod tests {
    use super::super::testing::{run_with_handler, whole};
    use super::*;
    use crate::inspect::crawl_summary::CrawlSummary;
    use crate::loopback::{RecordedRequest, StubResponse};

    async fn verdict(handler: fn(&RecordedRequest) -> StubResponse) -> Verdict {
        run_with_handler(
            &CHECK,
            CrawlSummary {
                graphql: whole(vec!["/graphql".to_owned()]),
                ..CrawlSummary::default()
            },
            handler,
        )
        .await
    }

    #[tokio::test]
    async fn a_schema_fires_by_post_or_by_get() {
        const SCHEMA: &str =
            r#"{"data":{"__schema":{"queryType":{"name":"Query"},"types":[{"name":"Query"}]}}}"#;
        assert_eq!(
            verdict(|_| StubResponse::new(200, "application/json", SCHEMA))
                .await
                .violations()[0]
                .evidence["types"],
            1
        );
        let by_get = |request: &RecordedRequest| {
            if request.method == "GET" {
                StubResponse::html(SCHEMA)
            } else {
                StubResponse::new(405, "text/plain", "")
            }
        };
        assert_eq!(verdict(by_get).await.violations().len(), 1);
    }

    #[tokio::test]
    async fn a_refusal_passes_and_a_rate_limit_is_inconclusive() {
        const REFUSAL: &str =
            r#"{"data":{"__schema":null},"errors":[{"message":"__schema is not allowed"}]}"#;
        assert_eq!(
            verdict(|_| StubResponse::new(400, "application/json", REFUSAL)).await,
            Verdict::Pass
        );
        assert!(matches!(
            verdict(|_| StubResponse::new(429, "text/plain", "")).await,
            Verdict::CouldNotTell(_)
        ));
    }
}
