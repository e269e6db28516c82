//! RapidDNS: a table in a web page, which links to its further pages.

use super::*;

pub(super) const SOURCE: Source = Source::new("rapiddns", "RapidDNS", "https://rapiddns.io").on(
    Topic::Names,
    |q| Request::get(format!("/subdomain/{}?page={}&full=1", q.subject, q.place(1))),
    read,
);

fn read(q: Query<'_>, body: &str) -> Result<Listing, Fault> {
    // A challenge or an error page has no table.
    if !body.contains("<table") {
        return Err(Fault::Unreadable);
    }
    let (below, next) = (format!(".{}", q.subject), q.place(1) + 1);
    let names = crate::inspect::names::in_text(body).map(|name| name.to_string()).filter(|name| name.ends_with(&below));
    Ok(Listing::of(names).next(body.contains(&format!("?page={next}\"")).then_some(next)))
}
