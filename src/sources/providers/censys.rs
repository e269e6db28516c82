//! The Censys Platform: certificates by name, which a free account may not search, and hosts by address.

use super::*;

pub(super) const SOURCE: Source = Source::new("censys", "Censys", "https://api.platform.censys.io")
    .key(Auth::Own(sign))
    .on(Topic::Names, search, names)
    .on(Topic::Host, |q| Request::get(format!("/v3/global/asset/host/{}", q.subject)), host);

/// A key is `TOKEN`, or `TOKEN:ORGANISATION`.
fn sign(request: Request, key: &str) -> Request {
    match key.split_once(':') {
        Some((token, organisation)) => Auth::Bearer.sign(request, token).header("x-organization-id", organisation),
        None => Auth::Bearer.sign(request, key),
    }
}

fn search(q: Query<'_>) -> Request {
    let mut body =
        json!({ "query": format!("cert.names: \"{}\"", q.subject), "fields": ["cert.names"], "page_size": 100 });
    if let Some(token) = q.cursor {
        body["page_token"] = token.into();
    }
    Request::post("/v3/global/search/query", body).depending_on_plan()
}

fn names(_: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let answer = parse(body)?;
    Ok(Listing::of(answer.column("result/hits/*/certificate_v1/resource/names/*")?)
        .next(answer.text("result/next_page_token")))
}

fn host(_: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let answer = parse(body)?;
    let host = answer.part("result/resource")?;
    let fields = ["port", "transport_protocol", "software/*/product", "software/*/version"];
    Ok(services(Listing::of(host.texts("dns/names/*")), &host.all("services/*"), fields))
}
