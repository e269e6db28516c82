//! The Censys Platform: certificates by name, and hosts by address. A free account cannot search
//! certificates.

use super::*;

pub(super) const SOURCE: Source = Source::new("censys", "Censys", "https://api.platform.censys.io")
    .key(Auth::Custom(sign))
    .on(Topic::Names, search, names)
    .on(
        Topic::Host,
        |query| ProviderRequest::get(format!("/v3/global/asset/host/{}", query.subject)),
        host,
    );

/// A key is `TOKEN`, or `TOKEN:ORGANISATION`.
fn sign(request: ProviderRequest, key: &str) -> ProviderRequest {
    match key.split_once(':') {
        Some((token, organisation)) => Auth::Bearer
            .sign(request, token)
            .header("x-organization-id", organisation),
        None => Auth::Bearer.sign(request, key),
    }
}

fn search(query: PageQuery<'_>) -> ProviderRequest {
    let mut body = json!({ "query": format!("cert.names: \"{}\"", query.subject), "fields": ["cert.names"], "page_size": 100 });
    if let Some(token) = query.cursor {
        body["page_token"] = token.into();
    }
    ProviderRequest::post("/v3/global/search/query", body).depending_on_plan()
}

fn names(_: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let response = parse(body)?;
    Ok(
        Listing::of(response.column("result/hits/*/certificate_v1/resource/names/*")?)
            .next(response.text("result/next_page_token")),
    )
}

fn host(_: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let response = parse(body)?;
    let host = response.required("result/resource")?;
    let fields = [
        "port",
        "transport_protocol",
        "software/*/product",
        "software/*/version",
    ];
    Ok(services(
        Listing::of(host.texts("dns/names/*")),
        &host.all("services/*"),
        fields,
    ))
}
