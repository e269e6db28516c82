//! Subdomain Center. Without a key it returns the same sample for every offset.

use super::*;

pub(super) const SOURCE: Source = Source::new(
    "subdomaincenter",
    "Subdomain Center",
    "https://api.subdomain.center",
)
.optional_key(Auth::Custom(sign))
.on(Topic::Names, request, read);

/// subfinder's `KEY:crawl` has the provider crawl the target. The suffix is removed, so that the
/// query stays passive.
fn sign(request: ProviderRequest, key: &str) -> ProviderRequest {
    request
        .header("x-api-key", key.trim_end_matches(":crawl"))
        .with("limit", Some(&PAGE.to_string()))
}

fn request(query: PageQuery<'_>) -> ProviderRequest {
    ProviderRequest::get(format!("/?domain={}&engine=cuttlefish", query.subject))
        .with("offset", query.cursor)
}

fn read(query: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let names = parse(body)?.column("*")?;
    let next = (names.len() as u64 >= PAGE).then(|| query.position(0) + PAGE);
    Ok(Listing::of(names).next(next))
}

const PAGE: u64 = 10_000;
