//! Criminal IP's banner search, with ten rows per page. The real status code is in the body.

use super::*;

pub(super) const SOURCE: Source =
    Source::new("criminalip", "Criminal IP", "https://api.criminalip.io")
        .key(Auth::Header("x-api-key"))
        .failure_threshold(3)
        .on(Topic::Names, |query| search("hostname", query), names)
        .on(Topic::Host, |query| search("ip", query), host);

fn search(filter: &str, query: PageQuery<'_>) -> ProviderRequest {
    ProviderRequest::get(format!("/v1/banner/search?offset={}", query.position(0)))
        .with("query", Some(&format!("{filter}: {}", query.subject)))
}

fn names(query: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let (response, listing) = page(query, body)?;
    Ok(Listing {
        names: response
            .texts("data/result/*/hostname")
            .into_iter()
            .collect(),
        ..listing
    })
}

fn host(query: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let (response, listing) = page(query, body)?;
    // This is a text search, which the banners of other hosts can match too.
    let mut rows = response.all("data/result/*");
    rows.retain(|row| {
        row.text("ip_address")
            .is_some_and(|address| address == query.subject)
    });
    let listing = Listing {
        names: rows.iter().filter_map(|row| row.text("hostname")).collect(),
        ..listing
    };
    Ok(services(
        listing,
        &rows,
        ["open_port_no", "socket_type", "product", "product_version"],
    ))
}

fn page(query: PageQuery<'_>, body: &str) -> Result<(Value, Listing), ProviderError> {
    let response = parse(body)?;
    match response.required("status")?.number("") {
        200 => {}
        404 => return Ok((response, Listing::default())),
        429 => return Err(ProviderError::RateLimited),
        401..=403 => return Err(ProviderError::Refused),
        _ => return Err(ProviderError::Reported),
    }
    let next = query.position(0) + 10;
    let more = !response.rows("data/result")?.is_empty() && next < response.number("data/count");
    Ok((
        response,
        Listing::default()
            .next((more && next <= LAST_OFFSET).then_some(next))
            .truncated(more && next > LAST_OFFSET),
    ))
}

const LAST_OFFSET: u64 = 9900;
