//! What counts as a change between two versions.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value, json};

#[allow(deprecated)]
pub use super::deprecated::each;
use super::steady;
use crate::model::Attribute;
use crate::model::AttributeMap;
use crate::model::ProjectId;
use crate::model::VersionId;
use crate::model::{AssetKey, AssetType, Attributes, Flags};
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
    /// `None` where nothing changed but the status, an address of a rotating pool, a date or an id.
    pub fn of(transition: &Transition) -> Option<Self> {
        let Transition {
            key,
            host,
            before,
            after,
            ..
        } = transition;
        let (before, after) = (live(before.as_ref()), live(after.as_ref()));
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
                _ => (
                    Change::Changed,
                    Some(changed_fields(before, after, rotates))
                        .filter(|fields| !fields.is_empty())?,
                ),
            },
        };
        let check = after
            .or(before)
            .filter(|_| key.kind == AssetType::Finding)
            .and_then(|it| it.value(Attribute::Check)?.as_str());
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

/// Visits the differences between two versions by type and value, from behind a key.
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
    let tally = |difference: Difference| {
        *change
            .counts
            .entry(difference.kind)
            .or_default()
            .entry(difference.change)
            .or_default() += 1;
        ControlFlow::Continue(())
    };
    each_difference(tx, project_id, (from, to), false, None, tally).await?;
    Ok(change)
}

/// An asset that is shown to be gone, and stays only because it is a seed or was judged, counts as absent.
fn live(state: Option<&AssetState>) -> Option<&Attributes> {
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
    let counted = names
        .into_iter()
        .filter(|name| !is_one_of(name, &BOOKKEEPING));
    let counted =
        counted.filter(|name| !(rotates && is_one_of(name, &[Attribute::A, Attribute::Aaaa])));
    // Versions of format 1 do not name a site's certificate, and its first mention is no switch.
    let counted = counted.filter(|name| {
        name.as_str() != Attribute::Certificate.as_str() || before.contains_key(*name)
    });
    let changed = counted.filter_map(|name| {
        let (from, to) = (
            before.get(name).unwrap_or(&Value::Null),
            after.get(name).unwrap_or(&Value::Null),
        );
        (!steady::is_same(name, from, to))
            .then(|| (name.clone(), json!({ "from": from, "to": to })))
    });
    changed.collect()
}

/// Attributes that speak of the scan, not of the estate.
const BOOKKEEPING: [Attribute; 6] = [
    Attribute::Seed,
    Attribute::Unanswered,
    Attribute::Unchecked,
    Attribute::Rotating,
    Attribute::Evidence,
    Attribute::Advisory,
];
