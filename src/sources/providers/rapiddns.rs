//! RapidDNS: an HTML table, with links to its further pages.

use super::*;

pub(super) const SOURCE: Source = Source::new("rapiddns", "RapidDNS", "https://rapiddns.io").on(
    Topic::Names,
    |query| {
        ProviderRequest::get(format!(
            "/subdomain/{}?page={}&full=1",
            query.subject,
            query.position(1)
        ))
    },
    read,
);

fn read(query: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    // A challenge or an error page has no table.
    if !body.contains("<table") {
        return Err(ProviderError::Unreadable);
    }
    let (below, next) = (format!(".{}", query.subject), query.position(1) + 1);
    let names = crate::inspect::names::in_text(body)
        .map(|name| name.to_string())
        .filter(|name| name.ends_with(&below));
    Ok(Listing::of(names).next(body.contains(&format!("?page={next}\"")).then_some(next)))
}
