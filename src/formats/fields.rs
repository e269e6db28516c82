//! Helpers for the fields that several tools' results have in common.

use serde_json::{Value, json};

use super::{Location, ReportedItem};
use crate::inspect::names;
use crate::json_path::JsonPath;
use crate::model::DomainName;

/// Returns the first of these fields that parses as a location.
pub(super) fn first_location(record: &Value, fields: &[&str]) -> Option<Location> {
    fields
        .iter()
        .find_map(|field| Location::parse(&record.text(field)?))
}

pub(super) fn names_in(record: &Value, fields: &[&str]) -> Vec<DomainName> {
    let texts = fields.iter().flat_map(|field| record.texts(field));
    texts
        .filter_map(|text| Some(names::from_certificate(&text)?.0))
        .filter(DomainName::is_hostname)
        .take(MAX_NAMES)
        .collect()
}

/// Returns an HTTP status code. Tools write 0 when there is none.
pub(super) fn status(record: &Value, field: &str) -> Option<u64> {
    Some(record.number(field)).filter(|status| (100..1000).contains(status))
}

/// Describes a port from masscan's banner. masscan also reports titles and certificates as
/// banners, and those name no protocol.
pub(super) fn banner(
    location: Location,
    service: Option<String>,
    text: Option<String>,
) -> ReportedItem {
    let is_protocol = |name: &String| {
        !matches!(
            name.as_str(),
            "title" | "X509" | "X509CA" | "ssl" | "unknown"
        ) && !name.contains('.')
    };
    let Some(protocol) = service.filter(is_protocol) else {
        return location.into_item();
    };
    // The headers of an HTTP response can hold a cookie, so that banner is dropped.
    let banner = if protocol == "http" { None } else { text };
    location.into_item_with(json!({ "protocol": protocol, "banner": banner }))
}

const MAX_NAMES: usize = 1000;
