//! The `get_asset` tool: shows one asset with its neighbours, findings and evidence of ownership.

use std::collections::BTreeMap;

use super::list_findings::{FindingItem, on_addresses, select, unchecked, unchecked_on};
use super::prelude::*;
use crate::graph::{self, EvidenceLink};
use crate::model::{AssetType, Direction, Relation};
use crate::store::{FindingFilter, Node, ReadTx, VersionView};

pub(super) fn tool() -> Tool {
    let metadata = ToolMetadata {
        name: "get_asset",
        title: "Show an asset",
        description: "Call to see one asset with its neighbours, its open findings, and the \
             chain of evidence that says why it is believed to be the user's.",
        permission: Permission::Read,
        effect: Effect::Reads,
    };
    Tool::new(metadata, run).quoting("value, values, attributes, note, host, asset")
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// A name, an address, address:port, a URL or a certificate's SHA-256.
    #[schemars(length(max = 2048))]
    asset: String,
    #[serde(flatten)]
    selector: VersionSelector,
}

#[derive(Serialize, JsonSchema)]
struct Output {
    #[serde(flatten)]
    node: Node,
    /// From the scope to this asset.
    evidence: Vec<EvidenceLink>,
    /// On it or, for a name or address, on anything there. The highest risks, of `finding_count`.
    findings: Vec<FindingItem>,
    finding_count: i64,
    /// For a name, the highest risks on the addresses that it resolves to. Other names may share
    /// them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    on_addresses: Vec<FindingItem>,
    /// query_graph gives all of a group.
    neighbours: Vec<Neighbours>,
    /// Why the lack of a finding may not mean that all is well.
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Neighbours {
    relation: Relation,
    direction: Direction,
    #[serde(rename = "type")]
    kind: AssetType,
    /// Counted up to about 2,000.
    count: usize,
    values: Vec<String>,
}

async fn run(call: Call, input: Input) -> Result<Output> {
    let (mut tx, project) = call.read().await?;
    let version_view = input.selector.resolve(&mut tx, &project, None).await?;
    let node = lookup::asset(&mut tx, &version_view, &input.asset).await?;
    let is_host = node.host == node.asset.key.value;
    let filter = FindingFilter {
        host: is_host.then(|| node.host.clone()),
        subject_id: (!is_host).then_some(node.id),
        ..FindingFilter::open(0)
    };
    let on_addresses = on_addresses(&call, &mut tx, &version_view, &filter).await?;
    let (top, counts) = select(&call, &mut tx, &version_view, filter, None, 10).await?;
    let evidence = graph::evidence(&mut tx, &version_view, &node).await?;
    let next = match node.host.parse() {
        Ok(host) if is_host => unchecked_on(&mut tx, &version_view, &host).await?,
        _ => unchecked([&node]),
    };
    let budget = PAGE_BUDGET.saturating_sub(json_size(&(&node, &evidence, &on_addresses, &next)));
    let findings = take_within(top.iter().map(FindingItem::from), budget / 2);
    let mut neighbours = neighbours(&mut tx, &version_view, node.id).await?;
    let group_budget = budget.saturating_sub(json_size(&findings)) / neighbours.len().max(1);
    for group in &mut neighbours {
        group.values = take_within(
            group.values.drain(..).take(25),
            group_budget.saturating_sub(100),
        );
    }
    Ok(Output {
        node,
        evidence,
        findings,
        finding_count: counts.values().sum(),
        on_addresses,
        neighbours,
        next,
    })
}

/// Returns an asset's neighbours, grouped by direction, relation and type.
async fn neighbours(
    tx: &mut ReadTx,
    version_view: &VersionView,
    id: i64,
) -> Result<Vec<Neighbours>> {
    let mut groups: BTreeMap<(Direction, Relation, AssetType), Vec<String>> = BTreeMap::new();
    for direction in [Direction::Out, Direction::In] {
        let mut links = tx
            .neighbours(version_view, &[id], direction, MAX_LINKS)
            .await?;
        links.sort();
        for (_, relation, key) in links {
            groups
                .entry((direction, relation, key.kind))
                .or_default()
                .push(key.value);
        }
    }
    Ok(groups
        .into_iter()
        .map(|((direction, relation, kind), values)| Neighbours {
            relation,
            direction,
            kind,
            count: values.len(),
            values,
        })
        .collect())
}

const MAX_LINKS: usize = 2000;
