//! PugRecon: subdomains. The response says whether the plan has truncated it.

use super::*;

pub(super) const SOURCE: Source = Source::new("pugrecon", "PugRecon", "https://pugrecon.com")
    .key(Auth::Bearer)
    .on(
        Topic::Names,
        |query| ProviderRequest::post("/api/v1/domains", json!({ "domain_name": query.subject })),
        read,
    );

fn read(_: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let response = parse(body)?;
    Ok(Listing::of(response.column("results/*/name")?).truncated(response.is_true("limited")))
}
