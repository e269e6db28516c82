//! The fields that the results of several tools have in common.

use serde_json::{Value, json};

use crate::inspect::names;
use crate::model::DomainName;
use crate::plugins::{Item, Place};
use crate::sources::Pick;

/// The first of these fields that holds a place.
pub(super) fn place(record: &Value, fields: &[&str]) -> Option<Place> {
    fields.iter().find_map(|field| Place::read(&record.text(field)?))
}

pub(super) fn names_in(record: &Value, fields: &[&str]) -> Vec<DomainName> {
    let texts = fields.iter().flat_map(|field| record.texts(field));
    texts.filter_map(|text| Some(names::listed(&text)?.0)).filter(DomainName::is_hostname).take(MAX_NAMES).collect()
}

/// A status of 0 stands for none.
pub(super) fn status(record: &Value, field: &str) -> Option<u64> {
    Some(record.number(field)).filter(|status| (100..1000).contains(status))
}

/// masscan also files titles and certificates as banners.
pub(super) fn banner(place: Place, service: Option<String>, text: Option<String>) -> Item {
    match service
        .filter(|name| !matches!(name.as_str(), "title" | "X509" | "X509CA" | "ssl" | "unknown") && !name.contains('.'))
    {
        // The head of an HTTP answer can hold a cookie.
        Some(protocol) => place.with(json!({ "protocol": protocol, "banner": text.filter(|_| protocol != "http") })),
        None => place.exists(),
    }
}

const MAX_NAMES: usize = 1000;
