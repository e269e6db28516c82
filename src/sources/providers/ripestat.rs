//! RIPEstat: BGP announcements and their holders, for all five regional registries.

use super::*;

pub(super) const SOURCE: Source = Source::new("ripestat", "RIPEstat", "https://stat.ripe.net")
    .rate_limit(120)
    .on(
        Topic::Routing,
        |query| call("prefix-overview", query),
        routing,
    )
    .on(
        Topic::Holder,
        |query| call("as-overview", query),
        |_, body| {
            Ok(Listing::default().fact("holder", parse(body)?.required("data/holder")?.text("")))
        },
    )
    .on(
        Topic::Prefixes,
        |query| call("announced-prefixes", query),
        |_, body| {
            Ok(Listing::default().list("prefixes", parse(body)?.column("data/prefixes/*/prefix")?))
        },
    )
    .on(
        Topic::Systems,
        |query| call("searchcomplete", query),
        systems,
    );

fn call(name: &str, query: PageQuery<'_>) -> ProviderRequest {
    ProviderRequest::get(format!("/data/{name}/data.json?sourceapp=vedette"))
        .with("resource", Some(query.subject))
}

fn routing(_: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let response = parse(body)?;
    let Some(system) = response.column("data/asns/*/asn")?.into_iter().next() else {
        return Ok(Listing::default());
    };
    Ok(Listing::default()
        .fact("asn", Some(format!("AS{system}")))
        .fact("prefix", response.text("data/resource")))
}

/// The search also suggests prefix matches, so only holders that contain the name as whole words
/// are kept.
fn systems(query: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let words = |text: &str| {
        let words = text
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty());
        format!(" {} ", words.collect::<Vec<_>>().join(" ").to_lowercase())
    };
    let response = parse(body)?;
    let categories = response
        .rows("data/categories")?
        .iter()
        .filter(|category| category["category"] == "ASNs");
    let held = categories
        .flat_map(|category| category.all("suggestions/*"))
        .filter(|system| {
            system
                .text("description")
                .is_some_and(|holder| words(&holder).contains(&words(query.subject)))
        });
    Ok(Listing::default().list("systems", held.filter_map(|system| system.text("value"))))
}
