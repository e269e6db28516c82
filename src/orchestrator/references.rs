//! Picks known names and ports from the previous version. A run probes them to tell a failure of
//! its own network from assets that have really gone.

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

/// Returns the reference names and services for `run`.
pub(super) async fn select(
    tx: &mut ReadTx,
    project: &Project,
    run: &Run,
) -> Result<ReferenceTargets> {
    let view = VersionView::current(project);
    let mut names = live_assets(tx, &view, AssetType::Domain).await?;
    names.extend(live_assets(tx, &view, AssetType::Subdomain).await?);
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
    // One name is kept for each provider, since everything at one provider may really go at once.
    let outside: BTreeMap<_, _> = names
        .iter()
        .filter_map(alias_target)
        .map(|target| (target.registrable(), target))
        .collect();
    let outside = outside
        .into_values()
        .filter(is_outside)
        .take(MAX_REFERENCES)
        .collect();

    let mut services = Vec::new();
    for service in sample(live_assets(tx, &view, AssetType::Service).await?) {
        let Some(socket) = service.asset.key.socket() else {
            continue;
        };
        let address = project.asset_id(&AssetKey::ip(socket.ip()));
        let links = tx
            .links(&view, &[address], Direction::In, &[Relation::ResolvesTo], 1)
            .await?;
        let name = tx
            .nodes_by_id(
                &view,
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
        inside: sample(inside),
        outside,
        top_level: run.resolves_top_level,
    };
    Ok(ReferenceTargets { names, services })
}

/// Returns whether a recent run from this vantage found that its resolvers reach the internet.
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

/// Returns the first assets of a type that are neither stale nor imported.
async fn live_assets(tx: &mut ReadTx, view: &VersionView, kind: AssetType) -> Result<Vec<Node>> {
    let mut nodes = tx
        .nodes(
            view,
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

/// Takes an evenly spaced sample, because neighbours in the list tend to disappear together.
fn sample<T>(all: Vec<T>) -> Vec<T> {
    let step = all.len().div_ceil(MAX_REFERENCES).max(1);
    all.into_iter().step_by(step).collect()
}

const MAX_REFERENCES: usize = 6;
const RECENT_RUNS: i64 = 10;
