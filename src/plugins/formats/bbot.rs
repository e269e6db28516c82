//! BBOT's events. Its own scope distance is not believed: the project's scope decides.

use serde_json::{Value, json};

use super::fields::{names_in, place, status};
use crate::model::{Severity, sha256};
use crate::plugins::{Fact, Hit, Item};
use crate::sources::Pick;

pub(super) fn items(event: &Value) -> Vec<Item> {
    // Versions differ in whether an object is in `data` or in `data_json`.
    let data = if event["data_json"].is_object() { &event["data_json"] } else { &event["data"] };
    let kind = event.text("type").unwrap_or_default().to_uppercase();
    // With `siem_friendly` the data lies under the event's type.
    let data = data.get(&kind).unwrap_or(data);
    if kind == "ASN" {
        let number = data.text("asn").or_else(|| data.text("")).and_then(|it| it.trim_start_matches("AS").parse().ok());
        let ranges = data.texts("subnet").iter().filter_map(|range| range.parse().ok()).collect();
        return number.map(|number| Item::System { number, holder: data.text("name"), ranges }).into_iter().collect();
    }
    let Some(place) = place(data, &["", "url", "host"]) else { return Vec::new() };
    let place = place.at(event.texts("resolved_hosts/*"));
    let item = match kind.as_str() {
        "DNS_NAME" => Item::At(place, Fact::PointsTo(names_in(event, &["dns_children/CNAME/*"]))),
        "IP_ADDRESS" | "OPEN_TCP_PORT" => place.exists(),
        "URL" | "HTTP_RESPONSE" => {
            let tagged = event.texts("tags/*").iter().find_map(|tag| tag.strip_prefix("status-")?.parse().ok());
            let title = data.text("title").or_else(|| data.text("http_title"));
            place.with(json!({ "status_code": status(data, "status_code").or(tagged), "title": title }))
        }
        "TECHNOLOGY" if place.url.is_some() => place.with(json!({ "technologies": data.texts("technology") })),
        "FINDING" | "VULNERABILITY" => Item::At(place, Fact::Hit(Box::new(hit(event, data)))),
        _ => return Vec::new(),
    };
    vec![item]
}

/// A description can quote a secret, so only the part before its first bracket or colon is kept.
fn hit(event: &Value, data: &Value) -> Hit {
    let description = data.text("description").unwrap_or_default();
    Hit {
        tool: "bbot",
        rule: event.text("module").unwrap_or_else(|| "finding".to_owned()),
        matcher: sha256(description.as_bytes()).chars().take(8).collect(),
        name: data.text("name").or_else(|| description.split(['[', ':']).next().map(str::to_owned)),
        remedy: None,
        severity: data.text("severity").and_then(|word| word.parse().ok()).unwrap_or(Severity::Info),
        tags: Vec::new(),
        advisory: None,
        response: String::new(),
    }
}
