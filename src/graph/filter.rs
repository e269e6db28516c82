//! Picks assets by their fields and attributes.

use std::cmp::Ordering;
use std::net::IpAddr;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::text::{glob_matches, quoted};
use crate::model::{AssetKey, vocabulary};
use crate::store::{CHUNK, Lens, Node, NodeFilter, Result, Tx};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Condition {
    /// value, host, status, sources, first_seen, last_seen, criticality, tags, or an attribute: title, port, versions.nginx…
    #[schemars(length(max = 100))]
    pub field: String,
    /// Case is ignored, a list matches by any member, and lt and gt know versions and dates.
    #[serde(default)]
    pub op: Operator,
    #[serde(default)]
    #[schemars(schema_with = "scalar")]
    pub value: Value,
}

vocabulary! {
    #[derive(Default)]
    pub enum Operator { #[default] Eq, Ne, Contains, Glob, Lt, Lte, Gt, Gte, InCidr, Exists, Missing }
}

#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub filter: NodeFilter,
    pub conditions: Vec<Condition>,
}

impl Condition {
    pub fn new(field: &str, op: Operator, value: impl ToString) -> Self {
        Self { field: field.to_owned(), op, value: value.to_string().into() }
    }

    pub fn check(&self) -> std::result::Result<(), String> {
        match self.op {
            Operator::Exists | Operator::Missing => Ok(()),
            op if self.value.is_null() => {
                Err(format!("the condition on {} needs a `value` for `{op}`", quoted(&self.field)))
            }
            Operator::InCidr if text(&self.value).parse::<IpNet>().is_err() => {
                Err("`in_cidr` needs a value such as 192.0.2.0/24".into())
            }
            _ => Ok(()),
        }
    }

    pub fn holds(&self, node: &Node) -> bool {
        let (values, wanted) = (values(node, &self.field), text(&self.value).to_lowercase());
        let test = |value: &Value| {
            let value = text(value).to_lowercase();
            match self.op {
                Operator::Eq | Operator::Ne => value == wanted,
                Operator::Contains => value.contains(&wanted),
                Operator::Glob => glob_matches(&wanted, &value),
                Operator::Lt => compare(&value, &wanted).is_lt(),
                Operator::Lte => compare(&value, &wanted).is_le(),
                Operator::Gt => compare(&value, &wanted).is_gt(),
                Operator::Gte => compare(&value, &wanted).is_ge(),
                Operator::InCidr => {
                    matches!((wanted.parse::<IpNet>(), value.parse::<IpAddr>()), (Ok(net), Ok(address)) if net.contains(&address))
                }
                Operator::Exists | Operator::Missing => true,
            }
        };
        values.iter().any(test) != matches!(self.op, Operator::Ne | Operator::Missing)
    }
}

impl Selection {
    /// Visits the matching assets by type and value, from behind a key, until `visit` says that it has enough.
    pub async fn each(
        &self,
        tx: &mut Tx,
        lens: &Lens,
        mut after: Option<AssetKey>,
        mut visit: impl FnMut(Node) -> bool + Send,
    ) -> Result<()> {
        let mut size = 64;
        loop {
            let nodes = tx.nodes(lens, &self.filter, after.as_ref(), size).await?;
            after = nodes.last().filter(|_| nodes.len() == size).map(|node| node.asset.key.clone());
            let mut matching =
                nodes.into_iter().filter(|node| self.conditions.iter().all(|condition| condition.holds(node)));
            if matching.any(&mut visit) || after.is_none() {
                return Ok(());
            }
            size = (size * 4).min(CHUNK);
        }
    }
}

/// A field's value, or each member of it. An attribute is named by its path, in any case.
pub(super) fn values(node: &Node, field: &str) -> Vec<Value> {
    let asset = &node.asset;
    let value = match field {
        "value" => json!(asset.key.value),
        "type" => json!(asset.key.kind),
        "host" => json!(Some(&node.host).filter(|host| !host.is_empty())),
        "status" => json!(asset.status),
        "sources" => json!(asset.sources),
        "confidence" => json!(asset.confidence),
        "first_seen" => json!(asset.first_seen),
        "last_seen" => json!(asset.last_seen),
        "criticality" => json!(node.notes.criticality.unwrap_or_default()),
        "tags" => json!(node.notes.tags),
        "note" => json!(node.notes.note),
        path => {
            let path = path.trim_start_matches("attributes.");
            let (name, inner) = path.split_once('.').map_or((path, None), |(name, inner)| (name, Some(inner)));
            let outer = asset.attributes.get(name);
            let member = |inner: &str| {
                outer?.as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case(inner)).map(|(_, value)| value)
            };
            inner.map_or(outer, member).cloned().unwrap_or_default()
        }
    };
    match value {
        Value::Null => Vec::new(),
        Value::Array(members) => members,
        single => vec![single],
    }
}

pub(super) fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Orders runs of digits as numbers, so that 1.9 comes before 1.24. Both sides are padded: 1.24 is 1.24.0.
fn compare(one: &str, other: &str) -> Ordering {
    fn parts(text: &str) -> Vec<(usize, &[u8])> {
        let runs = text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).filter(|run| *run != b".");
        let mut parts: Vec<_> = runs
            .map(|run| match run.iter().position(|byte| *byte != b'0') {
                _ if !run.iter().all(u8::is_ascii_digit) => (0, run),
                Some(first) => (run.len() - first, &run[first..]),
                None => (0, &run[..0]),
            })
            .collect();
        while parts.pop_if(|(_, run)| run.is_empty()).is_some() {}
        parts
    }
    parts(one).cmp(&parts(other))
}

fn scalar(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({ "anyOf": [{ "type": "string", "maxLength": 300 }, { "type": "number" }, { "type": "boolean" }] })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_numbers_and_dates_compare_as_people_mean_them() {
        for (lower, higher) in [
            ("1.9.15", "1.24"),
            ("1.22.1", "1.24"),
            ("9.2p1", "9.10"),
            ("80", "443"),
            ("2026-09-30T23:00:00Z", "2026-10-01"),
        ] {
            assert_eq!(compare(lower, higher), Ordering::Less, "{lower} {higher}");
        }
        assert_eq!(compare("1.24.0", "1.24"), Ordering::Equal);
    }
}
