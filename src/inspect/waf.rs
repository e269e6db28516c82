//! Builds the requests that detect a web application firewall (WAF), and classifies the responses.

use super::html::Page;
use super::{blocks, similarity};
use crate::net::http::{Request, Response};

/// Builds a request with three textbook attack strings, in parameters that no application reads.
/// None of them would do harm if it ran.
pub fn signature_probe(path: &str) -> Request {
    let query = "vedette_a=%3Cscript%3Ealert(1)%3C/script%3E&vedette_b=1%27%20UNION%20SELECT%20NULL--%20\
        &vedette_c=../../../../etc/passwd";
    Request::get(format!("{path}?{query}"))
        .anonymous()
        .up_to(COMPARED_BYTES)
}

/// Builds the same request with harmless values, so that a site that refuses every query is not
/// mistaken for a WAF.
pub fn plain_probe(path: &str) -> Request {
    Request::get(format!("{path}?vedette_a=1&vedette_b=1&vedette_c=1"))
        .anonymous()
        .up_to(COMPARED_BYTES)
}

/// Returns whether the response to the signature probe is a block. A rate limit or an outage is
/// not.
pub fn is_block(response: &Response) -> bool {
    matches!(
        response.status,
        403 | 406 | 412 | 418 | 419 | 451 | 501 | 999
    ) || (response.status < 429 && blocks::reason(response).is_some())
}

/// Returns the similarity of the origin's page to the edge's page, if it is high enough for them to
/// be the same site. An empty or default page never counts, because many servers have one.
pub fn same_site(edge: &Response, origin: &Response) -> Option<f64> {
    let (edge_text, origin_text) = (edge.text(), origin.text());
    let is_default_page = super::page_type::is_default_page(origin, &Page::read(origin));
    let served = edge.is_success() && origin.is_success() && blocks::reason(origin).is_none();
    let share = similarity::of_pages(&edge_text, &origin_text);
    (served && !is_default_page && origin_text.trim().len() >= MIN_PAGE_BYTES && share >= 0.8)
        .then_some(share)
}

/// The number of bytes of each page that are fetched for the comparison.
pub const COMPARED_BYTES: usize = 128 * 1024;
const MIN_PAGE_BYTES: usize = 40;
