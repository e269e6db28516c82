//! Wording for findings and evidence that several sections share.

use serde_json::Value;

use super::document::{ListItem, RichText, Span, title};
use crate::store::FindingRecord;

/// Describes a finding in one line.
pub(super) fn one_line_finding(FindingRecord { finding, .. }: &FindingRecord) -> ListItem {
    let line = RichText::default()
        .with(Span::Badge(finding.severity))
        .text(format!(" {}: ", title(&finding.title)));
    line.code(&finding.asset.value).into()
}

/// Flattens a piece of JSON evidence into strings for display.
pub(super) fn values(value: &Value) -> Vec<String> {
    let all = match value {
        Value::Null => Vec::new(),
        Value::String(text) => vec![text.clone()],
        Value::Bool(flag) => vec![if *flag { "yes" } else { "no" }.to_owned()],
        Value::Number(number) => vec![number.to_string()],
        Value::Array(items) => items.iter().flat_map(values).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(name, inner)| format!("{name}: {}", values(inner).join(", ")))
            .collect(),
    };
    if all.is_empty() {
        vec!["none".to_owned()]
    } else {
        all
    }
}
