//! Shodan. A 403 means only that the key's plan does not include that endpoint.

use super::*;

pub(super) const SOURCE: Source = Source::new("shodan", "Shodan", "https://api.shodan.io")
    .key(Auth::Parameter("key"))
    .on(
        Topic::Names,
        |query| {
            ProviderRequest::get(format!(
                "/dns/domain/{}?page={}",
                query.subject,
                query.position(1)
            ))
            .depending_on_plan()
        },
        names,
    )
    .on(
        Topic::Host,
        |query| ProviderRequest::get(format!("/shodan/host/{}", query.subject)).depending_on_plan(),
        host,
    );

fn names(query: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let response = parse(body)?;
    check_no_error(response.text("error"))?;
    // The labels are relative to the domain in the response, which may be a parent of the one that
    // was requested.
    let domain = response.text("domain").ok_or(ProviderError::Unreadable)?;
    Ok(
        Listing::of_labels(response.column("subdomains/*")?, &domain)
            .next(response.is_true("more").then(|| query.position(1) + 1)),
    )
}

fn host(_: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let host = parse(body)?;
    check_no_error(host.text("error"))?;
    let listing = Listing::of(host.texts("hostnames/*"))
        .list("cves", host.texts("vulns/*"))
        .list("tags", host.texts("tags/*"));
    let banners: Vec<&Value> = host.rows("data")?.iter().collect();
    Ok(services(
        listing.fact("os", host.text("os")),
        &banners,
        ["port", "transport", "product", "version"],
    ))
}
