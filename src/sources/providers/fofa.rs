//! FOFA. It reports errors with status 200, and each row is an array of the requested fields.

use super::*;

pub(super) const SOURCE: Source = Source::new("fofa", "FOFA", "https://fofa.info")
    .key(Auth::Custom(sign))
    .on(
        Topic::Names,
        |query| search("domain", &query.apex(), query),
        names,
    )
    .on(
        Topic::Host,
        |query| search("ip", query.subject, query),
        host,
    );

/// A key is `KEY`, or `EMAIL:KEY`.
fn sign(request: ProviderRequest, key: &str) -> ProviderRequest {
    let (email, key) = key
        .split_once(':')
        .map_or((None, key), |(email, key)| (Some(email), key));
    request.with("email", email).with("key", Some(key))
}

fn search(field: &str, value: &str, query: PageQuery<'_>) -> ProviderRequest {
    let target = format!(
        "/api/v1/search/all?fields=host,port,base_protocol,server&size={PAGE}&page={}",
        query.position(1)
    );
    ProviderRequest::get(target).with("qbase64", Some(&encoded_search(field, value)))
}

fn names(query: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    Ok(Listing {
        lists: Default::default(),
        ..host(query, body)?
    })
}

fn host(query: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let response = parse(body)?;
    if response.is_true("error") {
        return Err(ProviderError::from_message(
            &response.text("errmsg").unwrap_or_default(),
        ));
    }
    let rows = response.rows("results")?;
    let field = |row: &Value, position: usize| row.get(position)?.text("");
    let tcp = rows
        .iter()
        .filter(|row| field(row, 2).is_none_or(|transport| transport == "tcp"));
    Ok(
        Listing::of_locations(rows.iter().filter_map(|row| field(row, 0)).collect())
            .list("ports", tcp.filter_map(|row| field(row, 1)))
            .list("software", rows.iter().filter_map(|row| field(row, 3)))
            .next(page_after(
                query.position(1),
                PAGE,
                rows,
                response.number("size"),
            )),
    )
}

const PAGE: u64 = 1000;
