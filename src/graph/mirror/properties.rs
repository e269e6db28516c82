//! Converts an asset to the properties of a Neo4j node, which cannot be nested.

use neo4rs::{BoltMap, BoltNull, BoltType};
use serde_json::{Map, Value, json};

use crate::graph::ledger;
use crate::model::{AssetType, sha256};
use crate::store::{FindingRecord, Node, Project};

/// Returns a node's properties: its attributes, then its own fields, which override them, and a
/// `digest` of the whole.
pub(super) fn of(project: &Project, node: &Node, record: Option<&FindingRecord>) -> Value {
    let asset = &node.asset;
    let asset_fields = json!({
        "org_id": project.org_id,
        "project_id": project.id,
        "asset_id": node.id,
        "type": asset.key.kind,
        "value": indexable(&asset.key.value),
        "host": Some(&node.host).filter(|host| !host.is_empty()),
        "status": asset.status,
        "confidence": asset.confidence,
        "sources": asset.sources,
        "first_seen": format!("{:.3}", asset.first_seen),
        "last_seen": format!("{:.3}", asset.last_seen),
        "criticality": node.notes.criticality,
        "tags": node.notes.tags,
        "note": node.notes.note,
    });
    let finding_fields = record.map(|record| {
        let advisory = record.finding.advisory.clone().unwrap_or_default();
        let cwes: Vec<String> = ledger::cwes(&record.finding)
            .iter()
            .map(|id| format!("CWE-{id}"))
            .collect();
        json!({
            "status": record.status,
            "risk": record.risk.score,
            "asset": record.finding.asset.value,
            "advisory": null,
            "cves": advisory.cves,
            "cwes": cwes,
            "cvss": advisory.cvss,
            "epss": advisory.epss,
            "kev": advisory.kev,
        })
    });
    // Neo4j never frees a property name, so it is given only short, plain ones.
    let is_plain = |name: &str| {
        (1..=64).contains(&name.len())
            && name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_')
    };
    let fields = [asset_fields]
        .into_iter()
        .chain(finding_fields)
        .filter_map(|fields| fields.as_object().cloned())
        .flatten();
    let attributes = asset
        .attributes
        .clone()
        .into_iter()
        .filter(|(name, _)| is_plain(name));
    let mut properties: Map<String, Value> = attributes
        .chain(fields)
        .map(|(name, value)| (name, flatten_value(value)))
        .collect();
    properties.retain(|_, value| !value.is_null());
    let mut properties = Value::from(properties);
    properties["digest"] = sha256(properties.to_string().as_bytes())[..16].into();
    properties
}

/// Returns an asset type's node label, such as `ExternalDomain` for `external_domain`.
pub(super) fn label(kind: AssetType) -> String {
    kind.as_str()
        .split('_')
        .map(|word| word[..1].to_uppercase() + &word[1..])
        .collect()
}

pub(super) fn bolt(value: Value) -> BoltType {
    match value {
        Value::Null => BoltType::Null(BoltNull),
        Value::Bool(flag) => flag.into(),
        Value::Number(number) => number
            .as_i64()
            .map_or_else(|| number.as_f64().into(), BoltType::from),
        Value::String(text) => text.into(),
        Value::Array(items) => items.into_iter().map(bolt).collect::<Vec<_>>().into(),
        Value::Object(fields) => BoltType::Map(
            fields
                .into_iter()
                .map(|(name, value)| (name.into(), bolt(value)))
                .collect::<BoltMap>(),
        ),
    }
}

/// Encodes as JSON text any value that Neo4j cannot store. A property must be a scalar, or a list
/// of scalars of one type.
fn flatten_value(value: Value) -> Value {
    let fits = match &value {
        Value::Array(items) => {
            items.iter().all(Value::is_string) || items.iter().all(Value::is_i64)
        }
        other => !other.is_object(),
    };
    if fits {
        value
    } else {
        value.to_string().into()
    }
}

/// Shortens a long value, and appends its hash to keep it unique. Neo4j rejects a key of more than
/// about 8 KB, and one such value would block its whole project.
fn indexable(value: &str) -> String {
    const MAX_BYTES: usize = 4000;
    if value.len() <= MAX_BYTES {
        return value.to_owned();
    }
    format!(
        "{}…{}",
        &value[..value.floor_char_boundary(MAX_BYTES)],
        sha256(value.as_bytes())
    )
}
