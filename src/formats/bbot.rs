//! Parses BBOT's events. Their scope distance is ignored, because the project's scope decides.

use serde_json::{Value, json};

use super::fields::{first_location, names_in, status};
use super::{Claim, ReportedFinding, ReportedItem};
use crate::json_path::JsonPath;
use crate::model::{Severity, sha256};

pub(super) fn items(event: &Value) -> Vec<ReportedItem> {
    // Depending on BBOT's version, an object is in `data` or in `data_json`.
    let data = if event["data_json"].is_object() {
        &event["data_json"]
    } else {
        &event["data"]
    };
    let kind = event.text("type").unwrap_or_default().to_uppercase();
    // With `siem_friendly`, the data is nested under the event's type.
    let data = data.get(&kind).unwrap_or(data);
    if kind == "ASN" {
        let number = data
            .text("asn")
            .or_else(|| data.text(""))
            .and_then(|text| text.trim_start_matches("AS").parse().ok());
        let ranges = data
            .texts("subnet")
            .iter()
            .filter_map(|range| range.parse().ok())
            .collect();
        return number
            .map(|number| ReportedItem::System {
                number,
                holder: data.text("name"),
                ranges,
            })
            .into_iter()
            .collect();
    }
    let Some(location) = first_location(data, &["", "url", "host"]) else {
        return Vec::new();
    };
    let location = location.with_addresses(event.texts("resolved_hosts/*"));
    let item = match kind.as_str() {
        "DNS_NAME" => ReportedItem::At(
            location,
            Claim::PointsTo(names_in(event, &["dns_children/CNAME/*"])),
        ),
        "IP_ADDRESS" | "OPEN_TCP_PORT" => location.into_item(),
        "URL" | "HTTP_RESPONSE" => {
            let tagged = event
                .texts("tags/*")
                .iter()
                .find_map(|tag| tag.strip_prefix("status-")?.parse().ok());
            let title = data.text("title").or_else(|| data.text("http_title"));
            location.into_item_with(
                json!({ "status_code": status(data, "status_code").or(tagged), "title": title }),
            )
        }
        "TECHNOLOGY" if location.url.is_some() => {
            location.into_item_with(json!({ "technologies": data.texts("technology") }))
        }
        "FINDING" | "VULNERABILITY" => {
            ReportedItem::At(location, Claim::Hit(Box::new(finding(event, data))))
        }
        _ => return Vec::new(),
    };
    vec![item]
}

/// Converts a finding. Its description can quote a secret, so only the part before the first
/// bracket or colon is kept.
fn finding(event: &Value, data: &Value) -> ReportedFinding {
    let description = data.text("description").unwrap_or_default();
    ReportedFinding {
        tool: "bbot",
        rule: event.text("module").unwrap_or_else(|| "finding".to_owned()),
        matcher: sha256(description.as_bytes()).chars().take(8).collect(),
        name: data
            .text("name")
            .or_else(|| description.split(['[', ':']).next().map(str::to_owned)),
        remedy: None,
        severity: data
            .text("severity")
            .and_then(|word| word.parse().ok())
            .unwrap_or(Severity::Info),
        tags: Vec::new(),
        advisory: None,
        response: String::new(),
    }
}
