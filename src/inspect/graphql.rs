//! Recognises GraphQL endpoints by their paths and responses, and builds queries for them.

mod deprecated;

use serde_json::Value;

pub use self::deprecated::*;
use crate::net::http::{Request, Response};

/// Returns the requests that can carry a query to `path`, in the order to try them. A POST is
/// included only if the path's name shows that it takes queries.
pub fn requests(path: &str, selection: &'static str) -> Vec<Request> {
    let query: String =
        url::form_urlencoded::byte_serialize(format!("{{{selection}}}").as_bytes()).collect();
    let post = (is_graphql_path(path) || path.ends_with("/query"))
        .then(|| Request::graphql(path, selection));
    let get = Request::get(format!("{path}?query={query}")).header("accept", "application/json");
    post.into_iter().chain([get]).collect()
}

/// Returns whether one of the path's last two segments names GraphQL. Any other path gets a query
/// only after it has responded like an endpoint.
pub fn is_graphql_path(path: &str) -> bool {
    let mut segments = path.trim_end_matches('/').rsplit('/').take(2);
    let is_file = path
        .rsplit('/')
        .next()
        .is_some_and(|name| name.contains('.') && !name.ends_with(".php"));
    !is_file
        && segments.any(|segment| {
            matches!(
                segment.to_lowercase().trim_end_matches(".php"),
                "graphql" | "gql"
            )
        })
}

/// Returns whether the response contains GraphQL data, or an error that only a GraphQL server
/// returns.
pub fn is_graphql_response(response: &Response) -> bool {
    let Some(json) = json(response) else {
        return false;
    };
    let first = json["errors"][0].to_string().to_lowercase();
    json["data"]["__typename"].is_string()
        || json["data"]["__schema"].is_object()
        || [
            "graphql",
            "must provide query",
            "must provide a query",
            "no operation provided",
        ]
        .iter()
        .any(|words| first.contains(words))
}

/// Returns whether the response is a list of errors in GraphQL's format. Other APIs use that format
/// too.
pub fn has_errors(response: &Response) -> bool {
    json(response).is_some_and(|json| json["errors"][0]["message"].is_string())
}

/// Parses the body as JSON.
pub fn json(response: &Response) -> Option<Value> {
    crate::model::json::from_target(&response.body)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endpoints_are_told_from_pages_about_them() {
        assert!(
            ["/graphql", "/api/GQL/", "/graphql/v1", "/graphql.php"]
                .into_iter()
                .all(is_graphql_path)
        );
        assert!(
            !["/blog/why-graphql", "/graphql/client.js", "/query"]
                .into_iter()
                .any(is_graphql_path)
        );
        let recognised =
            |body| is_graphql_response(&Response::made_up("https://acme.test", 400, &[], body));
        assert!(recognised(
            r#"{"errors":[{"message":"Must provide query string."}]}"#
        ));
        assert!(!recognised(r#"{"errors":[{"message":"No such route"}]}"#) && !recognised("[]"));
    }
}
