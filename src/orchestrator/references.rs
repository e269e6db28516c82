//! Picks the names and ports of the version before by which a run tests its own view of the network.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::model::Attribute;
use crate::model::AttributeMap;
use crate::model::{
    AssetKey, AssetStatus, AssetType, Direction, DomainName, Flags, Host, Relation,
};
use crate::net::dns::ReferenceNames;
use crate::stages::ReferenceTargets;
use crate::store::{CHUNK, Node, NodeFilter, Project, ReadTx, Result, Run, VersionView};

pub(super) async fn of(tx: &mut ReadTx, project: &Project, run: &Run) -> Result<ReferenceTargets> {
    let lens = VersionView::current(project);
    let mut names = answering(tx, &lens, AssetType::Domain).await?;
    names.extend(answering(tx, &lens, AssetType::Subdomain).await?);
    names.retain(|name| Flags::of(&name.asset.attributes).resolves == Some(true));
    let inside: Vec<DomainName> = names
        .iter()
        .filter_map(|name| name.host.parse().ok())
        .collect();
    let alias_target = |name: &Node| {
        Vec::<DomainName>::deserialize(name.asset.attributes.value(Attribute::Cname)?)
            .ok()?
            .pop()
    };
    let is_outside = |target: &DomainName| {
        inside
            .iter()
            .all(|name| name.registrable() != target.registrable())
    };
    // One for each provider, since the loss of all that one provider hosts may be real.
    let outside: BTreeMap<_, _> = names
        .iter()
        .filter_map(alias_target)
        .map(|target| (target.registrable(), target))
        .collect();
    let outside = outside
        .into_values()
        .filter(is_outside)
        .take(MOST)
        .collect();

    let mut services = Vec::new();
    for service in spread(answering(tx, &lens, AssetType::Service).await?) {
        let Some(socket) = service.asset.key.socket() else {
            continue;
        };
        let address = project.asset_id(&AssetKey::ip(socket.ip()));
        let links = tx
            .links(&lens, &[address], Direction::In, &[Relation::ResolvesTo], 1)
            .await?;
        let name = tx
            .nodes_by_id(
                &lens,
                &links
                    .into_iter()
                    .map(|(_, _, name)| name)
                    .collect::<Vec<_>>(),
            )
            .await?
            .pop();
        services.push((
            name.and_then(|name| name.asset.key.on_host())
                .unwrap_or(Host::Address(socket.ip())),
            socket.port(),
        ));
    }
    let names = ReferenceNames {
        inside: spread(inside),
        outside,
        top_level: run.resolves_top_level,
    };
    Ok(ReferenceTargets { names, services })
}

/// Whether an earlier run from this vantage has found that its resolvers reach the internet.
pub(super) async fn resolved_top_level(
    tx: &mut ReadTx,
    project: &Project,
    vantage: &str,
) -> Result<bool> {
    let runs = tx.runs(project.id(), 0, RECENT_RUNS).await?;
    Ok(runs
        .iter()
        .any(|run| run.resolves_top_level && run.vantage.as_deref() == Some(vantage)))
}

/// The first assets of a type that have not long been out of sight.
async fn answering(tx: &mut ReadTx, lens: &VersionView, kind: AssetType) -> Result<Vec<Node>> {
    let mut nodes = tx
        .nodes(
            lens,
            &NodeFilter {
                kind: Some(kind),
                host: None,
            },
            None,
            CHUNK,
        )
        .await?;
    nodes.retain(|node| {
        node.asset.status != AssetStatus::Stale && !Flags::of(&node.asset.attributes).second_hand
    });
    Ok(nodes)
}

/// Neighbours in a list are likely to go away together.
fn spread<T>(all: Vec<T>) -> Vec<T> {
    let step = all.len().div_ceil(MOST).max(1);
    all.into_iter().step_by(step).collect()
}

const MOST: usize = 6;
const RECENT_RUNS: i64 = 10;
