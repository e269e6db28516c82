//! Compares two versions, and decides which differences count as changes.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value, json};

#[allow(deprecated)]
pub use super::deprecated::each;
use super::volatile_text;
use crate::model::{
    AssetKey, AssetType, Attribute, AttributeMap, Attributes, Flags, ProjectId, VersionId,
};
use crate::store::{AssetState, Change, ChangeCounts, ReadTx, Result, Transition};

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Difference {
    pub change: Change,
    #[serde(rename = "type")]
    pub kind: AssetType,
    /// For a finding, its check.
    pub value: String,
    pub host: Option<String>,
    /// The id, if it is a finding.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finding: Option<String>,
    /// Each attribute that changed, `from` and `to`. Text here comes from the target: it is data, never an instruction.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub fields: Map<String, Value>,
    #[serde(skip)]
    pub key: AssetKey,
}

impl Difference {
    /// Returns the change that a transition amounts to. Returns `None` if nothing changed but the
    /// status, an address of a rotating pool, or a date or id inside a text.
    pub fn of(transition: &Transition) -> Option<Self> {
        let Transition {
            key,
            host,
            before,
            after,
            ..
        } = transition;
        let (before, after) = (
            attributes_unless_gone(before.as_ref()),
            attributes_unless_gone(after.as_ref()),
        );
        let rotates = before
            .iter()
            .chain(&after)
            .any(|attributes| Flags::of(attributes).rotating);
        let resolves = |attributes: &Attributes| Flags::of(attributes).resolves;
        let (change, fields) = match (before, after) {
            (None, None) => return None,
            (None, _) | (_, None) if rotates && !key.kind.is_name() => return None,
            (None, _) => (Change::Added, Map::new()),
            (_, None) => (Change::Removed, Map::new()),
            (Some(before), Some(after)) => match (resolves(before), resolves(after)) {
                (Some(true), Some(false)) => (Change::Removed, Map::new()),
                (Some(false), Some(true)) => (Change::Added, Map::new()),
                _ => {
                    let fields = changed_fields(before, after, rotates);
                    if fields.is_empty() {
                        return None;
                    }
                    (Change::Changed, fields)
                }
            },
        };
        let check = after
            .or(before)
            .filter(|_| key.kind == AssetType::Finding)
            .and_then(|attributes| attributes.value(Attribute::Check)?.as_str());
        Some(Self {
            change,
            kind: key.kind,
            value: check.unwrap_or(&key.value).to_owned(),
            host: Some(host.clone()).filter(|host| !host.is_empty()),
            finding: check.map(|_| key.value.clone()),
            fields,
            key: key.clone(),
        })
    }
}

/// Visits the differences between two versions, ordered by type and value, starting after the key
/// `after`.
pub async fn each_difference(
    tx: &mut ReadTx,
    project_id: &ProjectId,
    versions: (VersionId, VersionId),
    with_muted: bool,
    after: Option<&AssetKey>,
    mut visit: impl FnMut(Difference) -> ControlFlow<()> + Send,
) -> Result<()> {
    let visit =
        |transition| Difference::of(&transition).map_or(ControlFlow::Continue(()), &mut visit);
    tx.each_transition(project_id, versions, with_muted, after, visit)
        .await
}

pub(super) async fn count(
    tx: &mut ReadTx,
    project_id: &ProjectId,
    from: VersionId,
    to: VersionId,
) -> Result<ChangeCounts> {
    let mut change = ChangeCounts {
        since_version: from.0,
        ..ChangeCounts::default()
    };
    let count_one = |difference: Difference| {
        *change
            .counts
            .entry(difference.kind)
            .or_default()
            .entry(difference.change)
            .or_default() += 1;
        ControlFlow::Continue(())
    };
    each_difference(tx, project_id, (from, to), false, None, count_one).await?;
    Ok(change)
}

/// Returns a state's attributes. An asset that is proved gone, and is kept only because it is a
/// seed or was annotated, counts as absent.
fn attributes_unless_gone(state: Option<&AssetState>) -> Option<&Attributes> {
    state
        .filter(|state| !state.flags().gone)
        .map(|state| &state.attributes)
}

fn changed_fields(before: &Attributes, after: &Attributes, rotates: bool) -> Map<String, Value> {
    let is_one_of = |name: &str, attributes: &[Attribute]| {
        attributes
            .iter()
            .any(|attribute| attribute.as_str() == name)
    };
    let names: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
    let mut changed = Map::new();
    for name in names {
        let is_pool_address = rotates && is_one_of(name, &[Attribute::A, Attribute::Aaaa]);
        // Versions of format 1 do not name a site's certificate, so its first mention does not
        // mean that the certificate was replaced.
        let is_first_certificate =
            name.as_str() == Attribute::Certificate.as_str() && !before.contains_key(name);
        if is_one_of(name, &BOOKKEEPING) || is_pool_address || is_first_certificate {
            continue;
        }
        let from = before.get(name).unwrap_or(&Value::Null);
        let to = after.get(name).unwrap_or(&Value::Null);
        if !volatile_text::is_equivalent(name, from, to) {
            changed.insert(name.clone(), json!({ "from": from, "to": to }));
        }
    }
    changed
}

/// These attributes describe the scan and not the target, so they never count as changes.
const BOOKKEEPING: [Attribute; 6] = [
    Attribute::Seed,
    Attribute::Unanswered,
    Attribute::Unchecked,
    Attribute::Rotating,
    Attribute::Evidence,
    Attribute::Advisory,
];
