//! SecurityTrails: the list of labels that every plan has, and if that was cut, the scroll that some plans have.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::*;

pub(super) const SOURCE: Source = Source::new("securitytrails", "SecurityTrails", "https://api.securitytrails.com")
    .key(Auth::Header("apikey"))
    .on(Topic::Names, request, read);

/// The cursor is `list`, or a page's number and the scroll's id, which can stay the same from page to page.
fn request(q: Query<'_>) -> Request {
    let Some(cursor) = q.cursor else { return Request::get(format!("/v1/domain/{}/subdomains", q.subject)) };
    let scroll = match cursor.split_once(' ') {
        Some((_, id)) => Request::get(format!("/v1/scroll/{}", utf8_percent_encode(id, NON_ALPHANUMERIC))),
        None => Request::post(
            "/v1/domains/list?include_ips=false&scroll=true",
            json!({ "query": format!("apex_domain='{}'", q.apex()) }),
        ),
    };
    scroll.depending_on_plan()
}

fn read(q: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let answer = parse(body)?;
    let Some(cursor) = q.cursor else {
        let listing = Listing::of_labels(answer.column("subdomains/*")?, q.subject);
        return Ok(listing.next(answer.is_true("meta/limit_reached").then_some("list")));
    };
    let page = cursor.split_once(' ').and_then(|(page, _)| page.parse().ok()).unwrap_or(0) + 1;
    let names = answer.column("records/*/hostname")?;
    let next = answer.text("meta/scroll_id").filter(|_| !names.is_empty()).map(|id| format!("{page} {id}"));
    Ok(Listing::of(names).next(next))
}
