//! FOFA. Its errors come under status 200, and a row is a list of the fields that were asked for.

use super::*;

pub(super) const SOURCE: Source = Source::new("fofa", "FOFA", "https://fofa.info")
    .key(Auth::Own(sign))
    .on(Topic::Names, |q| search("domain", &q.apex(), q), names)
    .on(Topic::Host, |q| search("ip", q.subject, q), host);

/// A key is `KEY`, or `EMAIL:KEY`.
fn sign(request: Request, key: &str) -> Request {
    let (email, key) = key.split_once(':').map_or((None, key), |(email, key)| (Some(email), key));
    request.with("email", email).with("key", Some(key))
}

fn search(field: &str, value: &str, q: Query<'_>) -> Request {
    let target = format!("/api/v1/search/all?fields=host,port,base_protocol,server&size={PAGE}&page={}", q.place(1));
    Request::get(target).with("qbase64", Some(&encoded_search(field, value)))
}

fn names(q: Query<'_>, body: &str) -> Result<Listing, Fault> {
    Ok(Listing { lists: Default::default(), ..host(q, body)? })
}

fn host(q: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let answer = parse(body)?;
    if answer.is_true("error") {
        return Err(Fault::from_words(&answer.text("errmsg").unwrap_or_default()));
    }
    let rows = answer.rows("results")?;
    let field = |row: &Value, place: usize| row.get(place)?.text("");
    let tcp = rows.iter().filter(|row| field(row, 2).is_none_or(|transport| transport == "tcp"));
    Ok(Listing::of_places(rows.iter().filter_map(|row| field(row, 0)).collect())
        .list("ports", tcp.filter_map(|row| field(row, 1)))
        .list("software", rows.iter().filter_map(|row| field(row, 3)))
        .next(page_after(q.place(1), PAGE, rows, answer.number("size"))))
}

const PAGE: u64 = 1000;
