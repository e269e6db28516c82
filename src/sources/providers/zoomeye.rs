//! ZoomEye. `code` is 60000 on success, and errors can come with status 200.

use super::*;

pub(super) const SOURCE: Source = Source::new("zoomeye", "ZoomEye", "https://api.zoomeye.ai")
    .alias("zoomeyeapi")
    .key(Auth::Custom(sign))
    .on(Topic::Names, |query| search("domain", "web", query), names)
    .on(
        Topic::Host,
        |query| {
            search(
                "ip",
                if query.subject.contains(':') {
                    "v6"
                } else {
                    "v4"
                },
                query,
            )
        },
        host,
    );

/// A key is `KEY`, or the issuing site and the key, as in `zoomeye.org:KEY`.
fn sign(request: ProviderRequest, key: &str) -> ProviderRequest {
    let (site, key) = key.split_once(':').unwrap_or(("", key));
    let server = ["zoomeye.org", "zoomeye.hk"]
        .contains(&site)
        .then(|| format!("https://api.{site}"));
    ProviderRequest {
        server,
        ..request.header("api-key", key)
    }
}

fn search(field: &str, kind: &str, query: PageQuery<'_>) -> ProviderRequest {
    let (search, fields) = (
        encoded_search(field, query.subject),
        "domain,port,transport,product,version",
    );
    ProviderRequest::post(
        "/v2/search",
        json!({ "qbase64": search, "page": query.position(1), "pagesize": PAGE, "sub_type": kind, "fields": fields }),
    )
}

fn names(query: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    Ok(Listing {
        lists: Default::default(),
        ..host(query, body)?
    })
}

fn host(query: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let response = parse(body)?;
    if response.required("code")? != 60_000 {
        let words =
            ["code", "error", "message"].map(|field| response.text(field).unwrap_or_default());
        return Err(ProviderError::from_message(
            &words.join(" ").replace('_', " "),
        ));
    }
    let next = page_after(
        query.position(1),
        PAGE,
        response.rows("data")?,
        response.number("total"),
    );
    let rows = response.all("data/*");
    let listing = Listing::of(rows.iter().filter_map(|row| row.text("domain"))).next(next);
    Ok(services(
        listing,
        &rows,
        ["port", "transport", "product", "version"],
    ))
}

const PAGE: u64 = 1000;
