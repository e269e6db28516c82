//! Walks the graph from a set of assets along relations, and sorts and groups the results.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::filter::{self, Condition};
use crate::model::text::clean;
use crate::model::{AssetKey, AssetType, Direction, Host, Relation};
use crate::store::{CHUNK, Node, NodeFilter, ReadTx, StoreError, VersionView};

/// The maximum number of assets that a walk may reach at any step.
pub const MAX_FRONTIER: usize = 50_000;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WalkStep {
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
        "step {0} reaches more than {MAX_FRONTIER} assets; narrow the start, or add a type or a \
         condition to an earlier step"
    )]
    TooWide(usize),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// The result of a walk.
pub struct WalkResult {
    /// The nodes that the walk reached, ordered by type and value.
    pub nodes: Vec<Node>,
    pub dead_end: Option<DeadEnd>,
}

/// The first step that found no edge to follow. It reveals nothing about edges to findings, which
/// may be hidden from the reader.
pub struct DeadEnd {
    pub step: usize,
    /// The kinds of edge that the first few assets at that step do have.
    pub ways: BTreeSet<(Relation, Direction)>,
}

impl WalkStep {
    fn along(relation: Relation) -> Self {
        Self {
            relation: Some(relation),
            direction: Direction::Out,
            kind: None,
            conditions: Vec::new(),
        }
    }
}

/// Follows `steps` from the nodes in `start`.
pub async fn walk(
    tx: &mut ReadTx,
    view: &VersionView,
    start: Vec<Node>,
    steps: &[WalkStep],
) -> Result<WalkResult, WalkError> {
    let mut frontier = start;
    for (number, step) in (1..).zip(steps) {
        let ids: Vec<i64> = std::mem::take(&mut frontier)
            .into_iter()
            .map(|node| node.id)
            .collect();
        let relations = step
            .relation
            .as_ref()
            .map_or(Relation::ALL, std::slice::from_ref);
        let links = tx
            .links(view, &ids, step.direction, relations, MAX_LINKS)
            .await?;
        if links.len() == MAX_LINKS {
            return Err(WalkError::TooWide(number));
        }
        if links.is_empty() && !ids.is_empty() && !relations.contains(&Relation::HasVulnerability) {
            let dead_end = DeadEnd {
                step: number,
                ways: available_edges(tx, view, &ids[..ids.len().min(DEAD_END_SAMPLE)]).await?,
            };
            return Ok(WalkResult {
                nodes: Vec::new(),
                dead_end: Some(dead_end),
            });
        }
        let reached: Vec<i64> = links
            .into_iter()
            .map(|(_, _, far)| far)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect();
        for chunk in reached.chunks(CHUNK) {
            let nodes = tx.nodes_by_id(view, chunk).await?.into_iter();
            let of_type =
                nodes.filter(|node| step.kind.is_none_or(|kind| kind == node.asset.key.kind));
            frontier.extend(of_type.filter(|node| {
                step.conditions
                    .iter()
                    .all(|condition| condition.holds(node))
            }));
            if frontier.len() > MAX_FRONTIER {
                return Err(WalkError::TooWide(number));
            }
        }
    }
    frontier.sort_by(|one, other| one.asset.key.cmp(&other.asset.key));
    Ok(WalkResult {
        nodes: frontier,
        dead_end: None,
    })
}

/// Returns the addresses, services or certificates of a host. Returns `None` for a type that is on
/// the host itself, and so needs no walk.
pub async fn behind(
    tx: &mut ReadTx,
    view: &VersionView,
    host: &Host,
    kind: AssetType,
) -> Result<Option<Vec<Node>>, WalkError> {
    let (from, relations): (_, &[Relation]) = match (host, kind) {
        (Host::Name(_), AssetType::Ip) => (None, &[Relation::ResolvesTo]),
        (Host::Name(_), AssetType::Service) => (None, &[Relation::ResolvesTo, Relation::Exposes]),
        (Host::Name(_), AssetType::Certificate) => {
            (Some(AssetType::Url), &[Relation::HasCertificate])
        }
        (Host::Address(_), AssetType::Certificate) => {
            (Some(AssetType::Service), &[Relation::HasCertificate])
        }
        _ => return Ok(None),
    };
    let start = match from {
        Some(_) => {
            tx.nodes(
                view,
                &NodeFilter {
                    kind: from,
                    host: Some(host.to_string()),
                },
                None,
                MAX_FRONTIER,
            )
            .await?
        }
        None => tx
            .node(view, &AssetKey::host(host))
            .await?
            .into_iter()
            .collect(),
    };
    let steps: Vec<WalkStep> = relations.iter().copied().map(WalkStep::along).collect();
    Ok(Some(walk(tx, view, start, &steps).await?.nodes))
}

/// Sorts assets by a field, in descending order if the field has a leading `-`. Assets that lack
/// the field come last.
pub fn sort(nodes: Vec<Node>, order: &str) -> Vec<Node> {
    let field = order.trim_start_matches('-');
    let key = |node: &Node| {
        filter::members(&filter::field(node, field))
            .first()
            .map(|value| (value.as_f64(), filter::text(value).to_lowercase()))
    };
    let ascending =
        |one: &(Option<f64>, String), other: &(Option<f64>, String)| match (one.0, other.0) {
            (Some(one), Some(other)) => one.total_cmp(&other),
            _ => one
                .0
                .is_none()
                .cmp(&other.0.is_none())
                .then_with(|| filter::compare(&one.1, &other.1)),
        };
    let mut keyed: Vec<_> = nodes.into_iter().map(|node| (key(&node), node)).collect();
    keyed.sort_by(|(one, _), (other, _)| match (one, other) {
        (Some(one), Some(other)) if field == order => ascending(one, other),
        (Some(one), Some(other)) => ascending(other, one),
        _ => one.is_none().cmp(&other.is_none()),
    });
    keyed.into_iter().map(|(_, node)| node).collect()
}

/// Counts an asset under each of its values for a field, or under `None` if it has none. For a
/// field such as `versions` or `headers`, each entry is one value.
pub fn group(groups: &mut BTreeMap<Option<String>, i64>, node: &Node, field: &str) {
    let keys = |value: &Value| match value {
        Value::Object(entries) => entries
            .iter()
            .map(|(name, inner)| clean(&format!("{name}: {}", filter::text(inner)), 300))
            .collect(),
        plain => vec![filter::text(plain)],
    };
    let values: BTreeSet<String> = filter::members(&filter::field(node, field))
        .iter()
        .flat_map(keys)
        .collect();
    if values.is_empty() {
        *groups.entry(None).or_default() += 1;
    }
    for value in values {
        *groups.entry(Some(value)).or_default() += 1;
    }
}

async fn available_edges(
    tx: &mut ReadTx,
    view: &VersionView,
    ids: &[i64],
) -> Result<BTreeSet<(Relation, Direction)>, StoreError> {
    let relations: Vec<Relation> = Relation::ALL
        .iter()
        .copied()
        .filter(|relation| *relation != Relation::HasVulnerability)
        .collect();
    let mut ways = BTreeSet::new();
    for direction in [Direction::Out, Direction::In] {
        let links = tx.links(view, ids, direction, &relations, CHUNK).await?;
        ways.extend(
            links
                .into_iter()
                .map(|(_, relation, _)| (relation, direction)),
        );
    }
    Ok(ways)
}

const DEAD_END_SAMPLE: usize = 20;
const MAX_LINKS: usize = 20 * MAX_FRONTIER;
