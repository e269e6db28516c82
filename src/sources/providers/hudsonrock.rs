//! Hudson Rock: the URLs of login pages. Only their host names are kept.

use super::*;

pub(super) const SOURCE: Source = Source::new(
    "hudsonrock",
    "Hudson Rock",
    "https://cavalier.hudsonrock.com",
)
.on(
    Topic::Names,
    |query| {
        ProviderRequest::get(format!(
            "/api/json/v2/osint-tools/urls-by-domain?domain={}",
            query.subject
        ))
    },
    read,
);

fn read(_: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let response = parse(body)?;
    let data = response.required("data")?;
    Ok(Listing::of_locations(
        [
            data.texts("employees_urls/*/url"),
            data.texts("clients_urls/*/url"),
        ]
        .concat(),
    ))
}
