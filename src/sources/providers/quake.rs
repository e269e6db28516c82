//! 360 Quake. `code` is 0 on success, and a mix of letters and digits on an error.

use super::*;

pub(super) const SOURCE: Source = Source::new("quake", "360 Quake", "https://quake.360.net")
    .key(Auth::Header("x-quaketoken"))
    .on(Topic::Names, request, read);

fn request(query: PageQuery<'_>) -> ProviderRequest {
    let search = format!("domain: \"{}\"", query.subject);
    let body = json!({ "query": search, "start": (query.position(1) - 1) * PAGE, "size": PAGE, "latest": true, "include": ["service.http.host"] });
    ProviderRequest::post("/api/v3/search/quake_service", body)
}

fn read(query: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let response = parse(body)?;
    match response
        .text("code")
        .ok_or(ProviderError::Unreadable)?
        .as_str()
    {
        "0" => {}
        "q3005" | "u3005" => return Err(ProviderError::RateLimited),
        "u3004" | "u3011" => return Err(ProviderError::Refused),
        _ => {
            return Err(ProviderError::from_message(
                &response.text("message").unwrap_or_default(),
            ));
        }
    }
    let next = page_after(
        query.position(1),
        PAGE,
        response.rows("data")?,
        response.number("meta/pagination/total"),
    );
    Ok(Listing::of(response.texts("data/*/service/http/host")).next(next))
}

const PAGE: u64 = 500;
