//! Merklemap: certificate transparency logs. Pages are numbered from 0, and each gives the total
//! number of rows.

use super::*;

pub(super) const SOURCE: Source =
    Source::new("merklemap", "Merklemap", "https://api.merklemap.com")
        .key(Auth::Bearer)
        .on(Topic::Names, request, read);

/// Parses the cursor into the page number and the number of rows before that page.
fn position(query: PageQuery<'_>) -> (u64, u64) {
    let read = |(page, rows): (&str, &str)| page.parse().ok().zip(rows.parse().ok());
    query
        .cursor
        .and_then(|cursor| cursor.split_once(' '))
        .and_then(read)
        .unwrap_or_default()
}

fn request(query: PageQuery<'_>) -> ProviderRequest {
    ProviderRequest::get(format!(
        "/v1/search?query=%2A.{}&page={}",
        query.subject,
        position(query).0
    ))
}

fn read(query: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let (response, (page, before)) = (parse(body)?, position(query));
    let names = response.column("results/*/hostname")?;
    let rows = before + names.len() as u64;
    Ok(Listing::of(names).next(
        (before < rows && rows < response.number("count")).then(|| format!("{} {rows}", page + 1)),
    ))
}
