//! The former names of renamed items, kept so that existing programs still compile.

use std::collections::BTreeMap;

use crate::net::http::Response;

#[deprecated(note = "renamed to `for_storage`")]
pub fn describing(response: &Response) -> BTreeMap<&'static str, String> {
    super::for_storage(response)
}
