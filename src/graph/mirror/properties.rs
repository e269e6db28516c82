//! An asset as a node of Neo4j, whose properties are flat.

use neo4rs::{BoltMap, BoltNull, BoltType};
use serde_json::{Map, Value, json};

use crate::graph::ledger;
use crate::model::{AssetType, sha256};
use crate::store::{FindingRecord, Node, Project};

/// Its attributes, its own fields over them, and a `digest` of it all.
pub(super) fn of(project: &Project, node: &Node, record: Option<&FindingRecord>) -> Value {
    let asset = &node.asset;
    let own = json!({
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
    let judged = record.map(|record| {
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
    // Neo4j never forgets the name of a property, so it gets only plain ones.
    let is_plain = |name: &str| {
        (1..=64).contains(&name.len())
            && name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_')
    };
    let fields = [own]
        .into_iter()
        .chain(judged)
        .filter_map(|fields| fields.as_object().cloned())
        .flatten();
    let attributes = asset
        .attributes
        .clone()
        .into_iter()
        .filter(|(name, _)| is_plain(name));
    let mut properties: Map<String, Value> = attributes
        .chain(fields)
        .map(|(name, value)| (name, flat(value)))
        .collect();
    properties.retain(|_, value| !value.is_null());
    let mut properties = Value::from(properties);
    properties["digest"] = sha256(properties.to_string().as_bytes())[..16].into();
    properties
}

/// `external_domain` as `ExternalDomain`.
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

/// A property is a plain value, or a list of plain values of one type. Anything else becomes its JSON.
fn flat(value: Value) -> Value {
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

/// Neo4j refuses a key of more than about 8 KB, and one such value would hold up its whole project.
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
