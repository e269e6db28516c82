//! ZoomEye. Success is `code` 60000, and its errors can come under status 200.

use super::*;

pub(super) const SOURCE: Source = Source::new("zoomeye", "ZoomEye", "https://api.zoomeye.ai")
    .alias("zoomeyeapi")
    .key(Auth::Own(sign))
    .on(Topic::Names, |q| search("domain", "web", q), names)
    .on(Topic::Host, |q| search("ip", if q.subject.contains(':') { "v6" } else { "v4" }, q), host);

/// A key is `KEY`, or as in `zoomeye.org:KEY`, the site that issued it and the key.
fn sign(request: Request, key: &str) -> Request {
    let (site, key) = key.split_once(':').unwrap_or(("", key));
    let server = ["zoomeye.org", "zoomeye.hk"].contains(&site).then(|| format!("https://api.{site}"));
    Request { server, ..request.header("api-key", key) }
}

fn search(field: &str, kind: &str, q: Query<'_>) -> Request {
    let (search, fields) = (encoded_search(field, q.subject), "domain,port,transport,product,version");
    Request::post(
        "/v2/search",
        json!({ "qbase64": search, "page": q.place(1), "pagesize": PAGE, "sub_type": kind, "fields": fields }),
    )
}

fn names(q: Query<'_>, body: &str) -> Result<Listing, Fault> {
    Ok(Listing { lists: Default::default(), ..host(q, body)? })
}

fn host(q: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let answer = parse(body)?;
    if answer.part("code")? != 60_000 {
        let words = ["code", "error", "message"].map(|field| answer.text(field).unwrap_or_default());
        return Err(Fault::from_words(&words.join(" ").replace('_', " ")));
    }
    let next = page_after(q.place(1), PAGE, answer.rows("data")?, answer.number("total"));
    let rows = answer.all("data/*");
    let listing = Listing::of(rows.iter().filter_map(|row| row.text("domain"))).next(next);
    Ok(services(listing, &rows, ["port", "transport", "product", "version"]))
}

const PAGE: u64 = 1000;
