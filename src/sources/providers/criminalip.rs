//! Criminal IP's search of banners, ten rows a page. The true status is in the body.

use super::*;

pub(super) const SOURCE: Source = Source::new("criminalip", "Criminal IP", "https://api.criminalip.io")
    .key(Auth::Header("x-api-key"))
    .tolerance(3)
    .on(Topic::Names, |q| search("hostname", q), names)
    .on(Topic::Host, |q| search("ip", q), host);

fn search(filter: &str, q: Query<'_>) -> Request {
    Request::get(format!("/v1/banner/search?offset={}", q.place(0)))
        .with("query", Some(&format!("{filter}: {}", q.subject)))
}

fn names(q: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let (answer, listing) = page(q, body)?;
    Ok(Listing { names: answer.texts("data/result/*/hostname").into_iter().collect(), ..listing })
}

fn host(q: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let (answer, listing) = page(q, body)?;
    // It is a search of text, which other machines' banners can match too.
    let mut rows = answer.all("data/result/*");
    rows.retain(|row| row.text("ip_address").is_some_and(|address| address == q.subject));
    let listing = Listing { names: rows.iter().filter_map(|row| row.text("hostname")).collect(), ..listing };
    Ok(services(listing, &rows, ["open_port_no", "socket_type", "product", "product_version"]))
}

fn page(q: Query<'_>, body: &str) -> Result<(Value, Listing), Fault> {
    let answer = parse(body)?;
    match answer.part("status")?.number("") {
        200 => {}
        404 => return Ok((answer, Listing::default())),
        429 => return Err(Fault::RateLimited),
        401..=403 => return Err(Fault::Refused),
        _ => return Err(Fault::Reported),
    }
    let next = q.place(0) + 10;
    let more = !answer.rows("data/result")?.is_empty() && next < answer.number("data/count");
    Ok((
        answer,
        Listing::default().next((more && next <= LAST_OFFSET).then_some(next)).truncated(more && next > LAST_OFFSET),
    ))
}

const LAST_OFFSET: u64 = 9900;
