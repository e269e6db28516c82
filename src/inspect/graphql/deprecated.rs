//! The former names of renamed items, kept so that existing programs still compile.

use crate::net::http::Response;

#[deprecated(note = "renamed to `is_graphql_path`")]
pub fn is_named(path: &str) -> bool {
    super::is_graphql_path(path)
}

#[deprecated(note = "renamed to `is_graphql_response`")]
pub fn answers(response: &Response) -> bool {
    super::is_graphql_response(response)
}

#[deprecated(note = "renamed to `has_errors`")]
pub fn refuses(response: &Response) -> bool {
    super::has_errors(response)
}
