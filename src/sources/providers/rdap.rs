//! RDAP (RFC 9082 and 9083). IANA's bootstrap directory (RFC 9224) names the registry's server,
//! which is passed in as the first cursor.
//!
//! Only the holder's organisation is kept, and never a person's name, address or email.

use super::*;

pub(super) const SOURCE: Source = Source::new("rdap", "RDAP", "https://data.iana.org")
    .failure_threshold(3)
    .on(
        Topic::Directory,
        |query| ProviderRequest::get(format!("/rdap/{}.json", query.subject)),
        directory,
    )
    .on(
        Topic::Registration,
        |query| request("domain", query),
        domain,
    )
    .on(Topic::Network, |query| request("ip", query), network);

fn request(kind: &str, query: PageQuery<'_>) -> ProviderRequest {
    let target = format!(
        "{}/{kind}/{}",
        query.cursor.unwrap_or_default().trim_end_matches('/'),
        query.subject
    );
    // A registry redirects a query about another registry's addresses to that registry.
    ProviderRequest {
        follows_redirects: true,
        ..ProviderRequest::get(target).header("accept", "application/rdap+json")
    }
}

fn directory(_: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let mut listing = Listing::default();
    for service in parse(body)?.rows("services")? {
        let server = service[1]
            .texts("*")
            .into_iter()
            .min_by_key(|server| !server.starts_with("https:"));
        for suffix_or_block in service[0].texts("*") {
            listing = listing.fact(&suffix_or_block, server.as_ref());
        }
    }
    Ok(listing)
}

fn domain(_: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let record = parse(body)?;
    record.required("objectClassName")?;
    let day = |action: &str| {
        let event = record
            .all("events/*")
            .into_iter()
            .find(|event| event["eventAction"] == action)?;
        Some(event.text("eventDate")?.get(..10)?.to_owned())
    };
    Ok(Listing::default()
        .fact("registrar", entity_field(&record, "registrar", "fn"))
        .fact("holder", holder(&record))
        .fact("registered", day("registration"))
        .fact("expires", day("expiration"))
        .list("status", record.texts("status/*"))
        .list(
            "name_servers",
            record
                .texts("nameservers/*/ldhName")
                .iter()
                .map(|name| name.to_lowercase()),
        ))
}

fn network(_: PageQuery<'_>, body: &str) -> Result<Listing, ProviderError> {
    let record = parse(body)?;
    record.required("objectClassName")?;
    let range = record
        .text("startAddress")
        .zip(record.text("endAddress"))
        .map(|(first, last)| format!("{first}-{last}"));
    Ok(Listing::default()
        .fact("range", range)
        .fact("name", record.text("name"))
        .fact("holder", holder(&record))
        .fact("country", record.text("country")))
}

fn holder(record: &Value) -> Option<String> {
    let is_organisation =
        |entity: &&Value| jcard_value(entity, "kind").is_some_and(|kind| kind == "org");
    entity_field(record, "registrant", "org")
        .or_else(|| jcard_value(entities(record, "registrant").find(is_organisation)?, "fn"))
}

fn entity_field(record: &Value, role: &str, field: &str) -> Option<String> {
    entities(record, role).find_map(|entity| jcard_value(entity, field))
}

fn entities<'a>(record: &'a Value, role: &'a str) -> impl Iterator<Item = &'a Value> {
    record.all("entities/*").into_iter().filter(move |entity| {
        entity
            .all("roles/*")
            .iter()
            .any(|entity_role| *entity_role == role)
    })
}

/// Returns a property of an entity's jCard. Each is an array of name, parameters, type and value.
fn jcard_value(entity: &Value, field: &str) -> Option<String> {
    entity["vcardArray"][1]
        .all("*")
        .into_iter()
        .find(|property| property[0] == field)?[3]
        .text("")
}
