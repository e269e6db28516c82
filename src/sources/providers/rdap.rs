//! RDAP (RFC 9082 and 9083). IANA's directory (RFC 9224) names the registry's server, which is the first cursor.
//! Of a holder only the organisation is kept: no person, address or mailbox.

use super::*;

pub(super) const SOURCE: Source = Source::new("rdap", "RDAP", "https://data.iana.org")
    .tolerance(3)
    .on(Topic::Directory, |q| Request::get(format!("/rdap/{}.json", q.subject)), directory)
    .on(Topic::Registration, |q| request("domain", q), domain)
    .on(Topic::Network, |q| request("ip", q), network);

fn request(kind: &str, q: Query<'_>) -> Request {
    let target = format!("{}/{kind}/{}", q.cursor.unwrap_or_default().trim_end_matches('/'), q.subject);
    // One registry sends a question about another's addresses there.
    Request { follows_redirects: true, ..Request::get(target).header("accept", "application/rdap+json") }
}

fn directory(_: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let mut listing = Listing::default();
    for service in parse(body)?.rows("services")? {
        let server = service[1].texts("*").into_iter().min_by_key(|server| !server.starts_with("https:"));
        listing = service[0].texts("*").iter().fold(listing, |listing, part| listing.fact(part, server.as_ref()));
    }
    Ok(listing)
}

fn domain(_: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let record = parse(body)?;
    record.part("objectClassName")?;
    let day = |action: &str| {
        let event = record.all("events/*").into_iter().find(|event| event["eventAction"] == action)?;
        Some(event.text("eventDate")?.get(..10)?.to_owned())
    };
    Ok(Listing::default()
        .fact("registrar", card(&record, "registrar", "fn"))
        .fact("holder", holder(&record))
        .fact("registered", day("registration"))
        .fact("expires", day("expiration"))
        .list("status", record.texts("status/*"))
        .list("name_servers", record.texts("nameservers/*/ldhName").iter().map(|name| name.to_lowercase())))
}

fn network(_: Query<'_>, body: &str) -> Result<Listing, Fault> {
    let record = parse(body)?;
    record.part("objectClassName")?;
    let range =
        record.text("startAddress").zip(record.text("endAddress")).map(|(first, last)| format!("{first}-{last}"));
    Ok(Listing::default()
        .fact("range", range)
        .fact("name", record.text("name"))
        .fact("holder", holder(&record))
        .fact("country", record.text("country")))
}

fn holder(record: &Value) -> Option<String> {
    let is_organisation = |entity: &&Value| line(entity, "kind").is_some_and(|kind| kind == "org");
    card(record, "registrant", "org").or_else(|| line(entities(record, "registrant").find(is_organisation)?, "fn"))
}

fn card(record: &Value, role: &str, field: &str) -> Option<String> {
    entities(record, role).find_map(|entity| line(entity, field))
}

fn entities<'a>(record: &'a Value, role: &'a str) -> impl Iterator<Item = &'a Value> {
    record.all("entities/*").into_iter().filter(move |entity| entity.all("roles/*").iter().any(|it| *it == role))
}

/// A line of a jCard is its name, its options, its type and its value.
fn line(entity: &Value, field: &str) -> Option<String> {
    entity["vcardArray"][1].all("*").into_iter().find(|line| line[0] == field)?[3].text("")
}
