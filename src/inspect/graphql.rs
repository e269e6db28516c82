//! Tells GraphQL endpoints by their paths and their answers.

use serde_json::Value;

use crate::net::http::{Request, Response};

/// The ways to put a query to a path, in order. Only a path that is named for queries is sent a POST.
pub fn requests(path: &str, selection: &'static str) -> Vec<Request> {
    let query: String = url::form_urlencoded::byte_serialize(format!("{{{selection}}}").as_bytes()).collect();
    let post = (is_named(path) || path.ends_with("/query")).then(|| Request::graphql(path, selection));
    let get = Request::get(format!("{path}?query={query}")).header("accept", "application/json");
    post.into_iter().chain([get]).collect()
}

/// Whether a path's last parts name GraphQL. No other path is sent a query unless it has answered as an endpoint.
pub fn is_named(path: &str) -> bool {
    let mut segments = path.trim_end_matches('/').rsplit('/').take(2);
    let is_file = path.rsplit('/').next().is_some_and(|name| name.contains('.') && !name.ends_with(".php"));
    !is_file && segments.any(|segment| matches!(segment.to_lowercase().trim_end_matches(".php"), "graphql" | "gql"))
}

/// Whether an answer holds GraphQL's data, or an error that only a GraphQL server gives.
pub fn answers(response: &Response) -> bool {
    let Some(json) = json(response) else { return false };
    let first = json["errors"][0].to_string().to_lowercase();
    json["data"]["__typename"].is_string()
        || json["data"]["__schema"].is_object()
        || ["graphql", "must provide query", "must provide a query", "no operation provided"]
            .iter()
            .any(|words| first.contains(words))
}

/// Whether an answer is a list of errors in GraphQL's form, which other APIs use too.
pub fn refuses(response: &Response) -> bool {
    json(response).is_some_and(|json| json["errors"][0]["message"].is_string())
}

pub fn json(response: &Response) -> Option<Value> {
    crate::model::json::from_target(&response.body)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endpoints_are_told_from_pages_about_them() {
        assert!(["/graphql", "/api/GQL/", "/graphql/v1", "/graphql.php"].into_iter().all(is_named));
        assert!(!["/blog/why-graphql", "/graphql/client.js", "/query"].into_iter().any(is_named));
        let answer = |body| answers(&Response::made_up("https://acme.test", 400, &[], body));
        assert!(answer(r#"{"errors":[{"message":"Must provide query string."}]}"#));
        assert!(!answer(r#"{"errors":[{"message":"No such route"}]}"#) && !answer("[]"));
    }
}
