//! How a finding and its evidence are put, in whichever section.

use serde_json::Value;

use super::document::{Item, Line, Span, title};
use crate::store::FindingRecord;

/// A finding in one line.
pub(super) fn brief(FindingRecord { finding, .. }: &FindingRecord) -> Item {
    let line = Line::default()
        .with(Span::Badge(finding.severity))
        .text(format!(" {}: ", title(&finding.title)));
    line.code(&finding.asset.value).into()
}

/// A piece of evidence, flattened.
pub(super) fn values(value: &Value) -> Vec<String> {
    let all = match value {
        Value::Null => Vec::new(),
        Value::String(text) => vec![text.clone()],
        Value::Bool(flag) => vec![if *flag { "yes" } else { "no" }.to_owned()],
        Value::Number(number) => vec![number.to_string()],
        Value::Array(items) => items.iter().flat_map(values).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(name, it)| format!("{name}: {}", values(it).join(", ")))
            .collect(),
    };
    if all.is_empty() {
        vec!["none".to_owned()]
    } else {
        all
    }
}
