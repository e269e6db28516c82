//! RIPEstat: what is announced in BGP, and by whom, for all five regional registries.

use super::*;

pub(super) const SOURCE: Source = Source::new("ripestat", "RIPEstat", "https://stat.ripe.net")
    .pace(120)
    .on(Topic::Routing, |q| call("prefix-overview", q), routing)
    .on(
        Topic::Holder,
        |q| call("as-overview", q),
        |_, body| Ok(Listing::default().fact("holder", parse(body)?.part("data/holder")?.text(""))),
    )
    .on(
        Topic::Prefixes,
        |q| call("announced-prefixes", q),
        |_, body| Ok(Listing::default().list("prefixes", parse(body)?.column("data/prefixes/*/prefix")?)),
    )
    .on(Topic::Systems, |q| call("searchcomplete", q), systems);

fn call(name: &str, q: Query<'_>) -> Request {
    Request::get(format!("/data/{name}/data.json?sourceapp=vedette")).with("resource", Some(q.subject))
}

fn routing(_: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let answer = parse(body)?;
    let Some(system) = answer.column("data/asns/*/asn")?.into_iter().next() else { return Ok(Listing::default()) };
    Ok(Listing::default().fact("asn", Some(format!("AS{system}"))).fact("prefix", answer.text("data/resource")))
}

/// The search also suggests what only begins alike, so the holder must have the name as whole words.
fn systems(q: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let words = |text: &str| {
        let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        format!(" {} ", words.collect::<Vec<_>>().join(" ").to_lowercase())
    };
    let answer = parse(body)?;
    let categories = answer.rows("data/categories")?.iter().filter(|category| category["category"] == "ASNs");
    let held = categories
        .flat_map(|category| category.all("suggestions/*"))
        .filter(|system| system.text("description").is_some_and(|holder| words(&holder).contains(&words(q.subject))));
    Ok(Listing::default().list("systems", held.filter_map(|system| system.text("value"))))
}
