use crate::checks::{Check, Failure, Run, SiteSubject, Verdict};
use crate::inspect::survey::Extent;
use crate::inspect::{blocks, graphql};
use crate::model::Severity;
use crate::net::http::Client;

pub(super) const CHECK: Check = Check {
    id: "graphql_introspection",
    title: "A GraphQL endpoint describes its whole schema to anyone",
    severity: Severity::Medium,
    cwe: 200,
    tests: "An endpoint answers an introspection query without credentials.",
    traffic: "One query for the names of its types to each GraphQL endpoint. Never a mutation.",
    remedy: "Turn introspection off in production, or allow it only to signed-in developers.",
    intrusive: false,
    run: Run::Site(|subject| Box::pin(run(subject))),
};

async fn run(subject: &SiteSubject<'_>) -> Verdict {
    let endpoints = &subject.survey.graphql;
    let (mut failures, mut extent) = (Vec::new(), endpoints.extent);
    let mut paths = endpoints.items.clone();
    let known = subject.earlier.iter().map(|finding| finding.instance.clone());
    paths.extend(known.filter(|path| extent == Extent::Whole && !endpoints.items.contains(path)));
    for path in &paths {
        match introspect(subject.client, path).await {
            Some(failure) => failures.extend(failure),
            None => extent = Extent::Lost,
        }
    }
    super::verdict(failures, extent)
}

/// `None` if it could not be told.
async fn introspect(client: &Client, path: &str) -> Option<Option<Failure>> {
    for request in graphql::requests(path, "__schema { queryType { name } types { name } }") {
        let response = client.fetch(request.anonymous().up_to(MAX_BYTES)).await.ok()?;
        let json = graphql::json(&response).unwrap_or_default();
        let schema = &json["data"]["__schema"];
        if schema["types"].is_array() || schema["queryType"]["name"].is_string() {
            let failure = Failure::shown_by("path", path).and("query_type", schema["queryType"]["name"].as_str());
            return Some(Some(failure.and("types", schema["types"].as_array().map(Vec::len)).instance(path)));
        }
        let is_unread = !response.complete || response.status >= 500 && !graphql::refuses(&response);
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
    use super::super::testing::{judged_on, whole};
    use super::*;
    use crate::inspect::survey::Survey;
    use crate::loopback::{Asked, Reply};

    async fn verdict(answer: fn(&Asked) -> Reply) -> Verdict {
        judged_on(&CHECK, Survey { graphql: whole(vec!["/graphql".to_owned()]), ..Survey::default() }, answer).await
    }

    #[tokio::test]
    async fn a_schema_fires_by_post_or_by_get() {
        const SCHEMA: &str = r#"{"data":{"__schema":{"queryType":{"name":"Query"},"types":[{"name":"Query"}]}}}"#;
        assert_eq!(verdict(|_| Reply::new(200, "application/json", SCHEMA)).await.failures()[0].evidence["types"], 1);
        let by_get =
            |asked: &Asked| if asked.method == "GET" { Reply::html(SCHEMA) } else { Reply::new(405, "text/plain", "") };
        assert_eq!(verdict(by_get).await.failures().len(), 1);
    }

    #[tokio::test]
    async fn a_refusal_passes_and_a_rate_limit_tells_nothing() {
        const REFUSAL: &str = r#"{"data":{"__schema":null},"errors":[{"message":"__schema is not allowed"}]}"#;
        assert_eq!(verdict(|_| Reply::new(400, "application/json", REFUSAL)).await, Verdict::Pass);
        assert!(matches!(verdict(|_| Reply::new(429, "text/plain", "")).await, Verdict::CouldNotTell(_)));
    }
}
