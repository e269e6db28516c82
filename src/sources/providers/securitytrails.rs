//! SecurityTrails. Every plan has the subdomain list. If that is truncated, the scroll API, which
//! only some plans have, fetches the rest.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::*;

pub(super) const SOURCE: Source = Source::new(
    "securitytrails",
    "SecurityTrails",
    "https://api.securitytrails.com",
)
.key(Auth::Header("apikey"))
.on(Topic::Names, request, read);

/// The cursor is `list`, or a page number and the scroll id. The number is there because the id can
/// stay the same from page to page.
fn request(query: PageQuery<'_>) -> ProviderRequest {
    let Some(cursor) = query.cursor else {
        return ProviderRequest::get(format!("/v1/domain/{}/subdomains", query.subject));
    };
    let scroll = match cursor.split_once(' ') {
        Some((_, id)) => ProviderRequest::get(format!(
            "/v1/scroll/{}",
            utf8_percent_encode(id, NON_ALPHANUMERIC)
        )),
        None => ProviderRequest::post(
            "/v1/domains/list?include_ips=false&scroll=true",
            json!({ "query": format!("apex_domain='{}'", query.apex()) }),
        ),
    };
    scroll.depending_on_plan()
}

fn read(query: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let response = parse(body)?;
    let Some(cursor) = query.cursor else {
        let listing = Listing::of_labels(response.column("subdomains/*")?, query.subject);
        return Ok(listing.next(response.is_true("meta/limit_reached").then_some("list")));
    };
    let page = cursor
        .split_once(' ')
        .and_then(|(page, _)| page.parse().ok())
        .unwrap_or(0)
        + 1;
    let names = response.column("records/*/hostname")?;
    let next = response
        .text("meta/scroll_id")
        .filter(|_| !names.is_empty())
        .map(|id| format!("{page} {id}"));
    Ok(Listing::of(names).next(next))
}
