//! The former names of renamed items, kept so that existing programs still compile.

use crate::inspect::html::Page;
use crate::net::http::Response;

#[deprecated(note = "renamed to `is_default_page`")]
pub fn is_stock(response: &Response, page: &Page) -> bool {
    super::is_default_page(response, page)
}
