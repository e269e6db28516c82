//! What the stages may remember of the version before their run.

use futures_util::future::BoxFuture;

use crate::model::{AssetKey, AssetType, Attributes, Direction, Finding, Relation};
use crate::stages::Memory;
use crate::store::{self, Lens, Node, Project, Run, Store, Tx};

pub(super) struct Recall {
    store: Store,
    run_id: String,
    /// `None` if no run has yet seen an address.
    lens: Option<Lens>,
    /// Nothing is looked up of a type that it does not hold.
    types: Vec<AssetType>,
}

impl Recall {
    pub(super) async fn new(store: &Store, tx: &mut Tx, project: &Project, run: &Run) -> store::Result<Box<Self>> {
        let counts = tx.version(&project.id, project.version).await?.map(|version| version.counts).unwrap_or_default();
        let has_seen = [AssetType::Ip, AssetType::Service].iter().any(|kind| counts.contains_key(kind));
        let lens = has_seen.then(|| Lens { with_muted: true, ..Lens::current(project) });
        Ok(Box::new(Self { store: store.clone(), run_id: run.id.clone(), lens, types: counts.into_keys().collect() }))
    }

    fn lens_on(&self, asset: &AssetKey) -> Option<&Lens> {
        self.lens.as_ref().filter(|_| self.types.contains(&asset.kind))
    }

    async fn nodes(&self, asset: &AssetKey, relation: Relation) -> store::Result<Vec<Node>> {
        let Some(lens) = self.lens_on(asset) else { return Ok(Vec::new()) };
        let mut tx = self.store.read().await?;
        let links = tx.links(lens, &[lens.project.asset_id(asset)], Direction::Out, &[relation], MAX_RECALLED).await?;
        tx.nodes_by_id(lens, &links.into_iter().map(|(_, _, far)| far).collect::<Vec<_>>()).await
    }
}

impl Memory for Recall {
    fn linked<'a>(&'a self, asset: &'a AssetKey, relation: Relation) -> BoxFuture<'a, Vec<AssetKey>> {
        Box::pin(async move {
            self.nodes(asset, relation).await.unwrap_or_default().into_iter().map(|node| node.asset.key).collect()
        })
    }

    fn attributes<'a>(&'a self, asset: &'a AssetKey) -> BoxFuture<'a, Attributes> {
        Box::pin(async move {
            let Some(lens) = self.lens_on(asset) else { return Attributes::new() };
            let node = async { self.store.read().await?.node(lens, asset).await }.await;
            node.ok().flatten().map(|node| node.asset.attributes).unwrap_or_default()
        })
    }

    fn findings<'a>(&'a self, asset: &'a AssetKey) -> BoxFuture<'a, Option<Vec<(AssetKey, Finding)>>> {
        Box::pin(async move {
            let nodes = self.nodes(asset, Relation::HasVulnerability).await.ok()?;
            // One that is fixed, and stays because someone judged it, no longer has a finding's attributes.
            let read = |node: Node| Some((node.asset.key, serde_json::from_value(node.asset.attributes.into()).ok()?));
            Some(nodes.into_iter().filter_map(read).collect())
        })
    }

    fn results<'a>(&'a self, kind: &'a str) -> BoxFuture<'a, Vec<String>> {
        Box::pin(async move {
            async { self.store.read().await?.task_results(&self.run_id, kind).await }.await.unwrap_or_default()
        })
    }
}

const MAX_RECALLED: usize = 65_536;
