//! The request that shows a firewall, and the answers that count as its block or as the site's own page.

use super::html::Page;
use super::{blocks, similarity};
use crate::net::http::{Request, Response};

/// Three textbook attack strings, in parameters that no application reads. None would do anything if it ran.
pub fn signature_probe(path: &str) -> Request {
    let query = "vedette_a=%3Cscript%3Ealert(1)%3C/script%3E&vedette_b=1%27%20UNION%20SELECT%20NULL--%20\
        &vedette_c=../../../../etc/passwd";
    Request::get(format!("{path}?{query}")).anonymous().up_to(COMPARED_BYTES)
}

/// The same parameters with plain values, so that a site that refuses any query is not taken for a firewall.
pub fn plain_probe(path: &str) -> Request {
    Request::get(format!("{path}?vedette_a=1&vedette_b=1&vedette_c=1")).anonymous().up_to(COMPARED_BYTES)
}

/// Whether the answer to the signature probe is a block. A rate limit or an outage is none.
pub fn is_block(response: &Response) -> bool {
    matches!(response.status, 403 | 406 | 412 | 418 | 419 | 451 | 501 | 999)
        || (response.status < 429 && blocks::reason(response).is_some())
}

/// The share of words that an origin's answer has in common with the edge's page, if that makes it the same site.
/// An empty page or a server's stock page is on many machines, and shows nothing.
pub fn same_site(edge: &Response, origin: &Response) -> Option<f64> {
    let (edge_text, origin_text) = (edge.text(), origin.text());
    let is_stock = super::page_type::is_stock(origin, &Page::read(origin));
    let served = edge.is_success() && origin.is_success() && blocks::reason(origin).is_none();
    let share = similarity::of_pages(&edge_text, &origin_text);
    (served && !is_stock && origin_text.trim().len() >= SHORTEST_PAGE && share >= 0.8).then_some(share)
}

pub const COMPARED_BYTES: usize = 128 * 1024;
const SHORTEST_PAGE: usize = 40;
