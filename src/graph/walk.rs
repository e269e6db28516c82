//! A structured walk: from some assets, along relations, to others.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Deserialize;

use super::filter::{self, Condition};
use crate::model::{AssetType, Direction, Relation};
use crate::store::{CHUNK, Lens, Node, StoreError, Tx};

/// The most assets that a walk holds at any step.
pub const MAX_FRONTIER: usize = 50_000;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Step {
    /// Any, if left out.
    pub relation: Option<Relation>,
    #[serde(default)]
    pub direction: Direction,
    /// The type to arrive at.
    #[serde(rename = "type")]
    pub kind: Option<AssetType>,
    #[serde(default, rename = "where")]
    #[schemars(length(max = 8))]
    pub conditions: Vec<Condition>,
}

#[derive(Debug, thiserror::Error)]
pub enum WalkError {
    #[error(
        "step {0} reaches more than {MAX_FRONTIER} assets; narrow the start, or add a type or a condition to an earlier step"
    )]
    TooWide(usize),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// The assets at which the steps end, by type and value.
pub async fn walk(tx: &mut Tx, lens: &Lens, start: Vec<Node>, steps: &[Step]) -> Result<Vec<Node>, WalkError> {
    let mut frontier = start;
    for (number, step) in (1..).zip(steps) {
        let ids: Vec<i64> = std::mem::take(&mut frontier).into_iter().map(|node| node.id).collect();
        let relations = step.relation.as_ref().map_or(Relation::ALL, std::slice::from_ref);
        let links = tx.links(lens, &ids, step.direction, relations, MAX_LINKS).await?;
        if links.len() == MAX_LINKS {
            return Err(WalkError::TooWide(number));
        }
        let reached: Vec<i64> = links.into_iter().map(|(_, _, far)| far).collect::<BTreeSet<_>>().into_iter().collect();
        for chunk in reached.chunks(CHUNK) {
            let nodes = tx.nodes_by_id(lens, chunk).await?.into_iter();
            let of_type = nodes.filter(|node| step.kind.is_none_or(|kind| kind == node.asset.key.kind));
            frontier.extend(of_type.filter(|node| step.conditions.iter().all(|condition| condition.holds(node))));
            if frontier.len() > MAX_FRONTIER {
                return Err(WalkError::TooWide(number));
            }
        }
    }
    frontier.sort_by(|one, other| one.asset.key.cmp(&other.asset.key));
    Ok(frontier)
}

/// Counts an asset under each of its values of a field, or under `None` if it has none.
pub fn group(groups: &mut BTreeMap<Option<String>, i64>, node: &Node, field: &str) {
    let values: BTreeSet<String> = filter::values(node, field).iter().map(filter::text).collect();
    if values.is_empty() {
        *groups.entry(None).or_default() += 1;
    }
    for value in values {
        *groups.entry(Some(value)).or_default() += 1;
    }
}

const MAX_LINKS: usize = 20 * MAX_FRONTIER;
