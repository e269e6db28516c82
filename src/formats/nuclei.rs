//! Parses nuclei's findings. Extracted values and the raw request can hold secrets, so they are
//! left out.

use serde_json::Value;

use super::fields::first_location;
use super::{Claim, ReportedFinding, ReportedItem};
use crate::json_path::JsonPath;
use crate::model::{Advisory, Severity};

pub(super) fn item(record: &Value) -> Option<ReportedItem> {
    let location = first_location(record, &["matched_at", "matched", "url", "host"])
        .filter(|_| record["matcher_status"] != false)?;
    // Older versions write a list as one comma-separated string.
    let list = |path: &str| -> Vec<String> {
        let texts = [record.texts(path), record.texts(&format!("{path}/*"))].concat();
        texts
            .iter()
            .flat_map(|text| text.split(','))
            .map(|word| word.trim().to_lowercase())
            .take(20)
            .collect()
    };
    let score = |name: &str, max: f64| {
        record["info"]["classification"][name]
            .as_f64()
            .filter(|score| (0.0..=max).contains(score))
    };
    let is_cve = |id: &String| {
        id.strip_prefix("cve-").is_some_and(|rest| {
            rest.len() < 16 && rest.chars().all(|c| c.is_ascii_digit() || c == '-')
        })
    };
    let advisory = Advisory {
        cves: list("info/classification/cve-id")
            .into_iter()
            .filter(is_cve)
            .map(|id| id.to_uppercase())
            .collect(),
        cwes: list("info/classification/cwe-id")
            .iter()
            .filter_map(|id| id.strip_prefix("cwe-")?.parse().ok())
            .collect(),
        cvss: score("cvss-score", 10.0).filter(|score| *score > 0.0),
        epss: score("epss-score", 1.0),
        ..Advisory::default()
    };
    let finding = ReportedFinding {
        tool: "nuclei",
        rule: record
            .text("template_id")
            .or_else(|| record.text("templateid"))?,
        matcher: record
            .text("matcher_name")
            .or_else(|| record.text("extractor_name"))
            .unwrap_or_default(),
        name: record.text("info/name"),
        remedy: record.text("info/remediation"),
        severity: record
            .text("info/severity")
            .and_then(|word| word.parse().ok())
            .unwrap_or(Severity::Info),
        tags: list("info/tags"),
        advisory: Some(advisory).filter(|advisory| *advisory != Advisory::default()),
        response: record.text("response").unwrap_or_default(),
    };
    Some(ReportedItem::At(
        location.with_addresses(record.text("ip")),
        Claim::Hit(Box::new(finding)),
    ))
}
