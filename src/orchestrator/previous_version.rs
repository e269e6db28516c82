//! Gives the stages read access to the version that was current before their run.

use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::future::BoxFuture;

use super::{plan, references};
use crate::model::RunId;
use crate::model::{
    AssetKey, AssetType, Attributes, Direction, Finding, FindingStatus, Host, Relation, Site,
};
use crate::stages::{PreviousAsset, PreviousVersion, ReferenceTargets};
use crate::store::ReadTx;
use crate::store::{
    self, FindingFilter, NodeFilter, Project, Run, Store, StoredAsset, TrackedFinding, VersionView,
};

/// Implements [`PreviousVersion`] with queries to the store.
pub(super) struct StoredPreviousVersion {
    store: Store,
    run_id: RunId,
    /// This is `None` if the graph holds nothing but seeds.
    view: Option<VersionView>,
    /// The asset types in the version. Lookups of other types skip the store.
    types: Vec<AssetType>,
    references: ReferenceTargets,
    retested: Vec<Finding>,
    failures: AtomicU64,
}

impl StoredPreviousVersion {
    pub(super) async fn new(
        store: &Store,
        tx: &mut ReadTx,
        project: &Project,
        run: &Run,
    ) -> store::Result<Box<Self>> {
        let counts = tx
            .version(project.id(), project.version())
            .await?
            .map(|version| version.counts)
            .unwrap_or_default();
        let any_finding = FindingFilter {
            version: project.version,
            with_muted: true,
            ..FindingFilter::default()
        };
        let has_seen = project.version > 0
            || [AssetType::Ip, AssetType::Service]
                .iter()
                .any(|kind| counts.contains_key(kind))
            || !tx
                .count_findings(project.id(), &any_finding)
                .await?
                .is_empty();
        Ok(Box::new(Self {
            store: store.clone(),
            run_id: run.id().clone(),
            view: has_seen.then(|| VersionView {
                with_muted: true,
                ..VersionView::current(project)
            }),
            types: counts.into_keys().collect(),
            references: references::select(tx, project, run).await?,
            retested: match &run.partial {
                Some(partial) => plan::retested(tx, project, partial).await?,
                None => Vec::new(),
            },
            failures: 0.into(),
        }))
    }

    fn view_of(&self, kind: AssetType) -> Option<&VersionView> {
        self.view.as_ref().filter(|_| self.types.contains(&kind))
    }

    /// Runs a query. An error yields the default value and is counted, so that the result of the
    /// task that hit it is not trusted.
    fn read<'a, T: Default>(
        &'a self,
        query: impl Future<Output = store::Result<T>> + Send + 'a,
    ) -> BoxFuture<'a, T> {
        Box::pin(async move {
            query.await.unwrap_or_else(|error| {
                tracing::warn!(run = %self.run_id, %error, "a task could not read the store");
                self.failures.fetch_add(1, Ordering::Relaxed);
                T::default()
            })
        })
    }
}

impl PreviousVersion for StoredPreviousVersion {
    fn linked<'a>(
        &'a self,
        asset: &'a AssetKey,
        relation: Relation,
    ) -> BoxFuture<'a, Vec<AssetKey>> {
        self.read(async move {
            let Some(view) = self.view_of(asset.kind) else {
                return Ok(Vec::new());
            };
            let mut tx = self.store.begin_read().await?;
            let links = tx
                .links(
                    view,
                    &[view.project.asset_id(asset)],
                    Direction::Out,
                    &[relation],
                    MAX_ROWS,
                )
                .await?;
            let nodes = tx
                .nodes_by_id(
                    view,
                    &links.into_iter().map(|(_, _, far)| far).collect::<Vec<_>>(),
                )
                .await?;
            Ok(nodes.into_iter().map(|node| node.asset.key).collect())
        })
    }

    fn attributes<'a>(&'a self, asset: &'a AssetKey) -> BoxFuture<'a, Attributes> {
        self.read(async move {
            let Some(view) = self.view_of(asset.kind) else {
                return Ok(Attributes::new());
            };
            Ok(self
                .store
                .begin_read()
                .await?
                .node(view, asset)
                .await?
                .map(|node| node.asset.attributes)
                .unwrap_or_default())
        })
    }

    fn findings<'a>(
        &'a self,
        asset: &'a AssetKey,
    ) -> BoxFuture<'a, Option<Vec<(AssetKey, Finding)>>> {
        self.read(async move {
            let Some(VersionView { project, .. }) = &self.view else {
                return Ok(Some(Vec::new()));
            };
            let subject_id = Some(project.asset_id(asset));
            let filter = FindingFilter {
                version: project.version,
                subject_id,
                with_muted: true,
                ..FindingFilter::default()
            };
            let all = self
                .store
                .begin_read()
                .await?
                .findings(project.id(), &filter, None, MAX_ROWS)
                .await?;
            let needs_verdict =
                |TrackedFinding { record, seen }: &TrackedFinding| match record.status {
                    _ if self.retested.contains(&record.finding) => true,
                    FindingStatus::Fixed => false,
                    FindingStatus::FalsePositive => seen.is_some(),
                    _ => true,
                };
            Ok(Some(
                all.into_iter()
                    .filter(needs_verdict)
                    .map(|tracked| (tracked.record.finding.key(), tracked.record.finding))
                    .collect(),
            ))
        })
    }

    fn results<'a>(&'a self, kind: &'a str) -> BoxFuture<'a, Vec<String>> {
        self.read(async move {
            self.store
                .begin_read()
                .await?
                .task_results(&self.run_id, kind)
                .await
        })
    }

    fn known<'a>(&'a self, asset: &'a AssetKey) -> BoxFuture<'a, Option<PreviousAsset>> {
        self.read(async move {
            let Some(view) = self.view_of(asset.kind) else {
                return Ok(None);
            };
            Ok(self
                .store
                .begin_read()
                .await?
                .stored_assets(&[view.project.asset_id(asset)])
                .await?
                .pop()
                .and_then(observed_asset))
        })
    }

    fn sites<'a>(&'a self, host: &'a Host) -> BoxFuture<'a, Vec<(Site, PreviousAsset)>> {
        self.read(async move {
            let Some(view) = self.view_of(AssetType::Url) else {
                return Ok(Vec::new());
            };
            let mut tx = self.store.begin_read().await?;
            let filter = NodeFilter {
                kind: Some(AssetType::Url),
                host: Some(host.to_string()),
            };
            let ids: Vec<i64> = tx
                .nodes(view, &filter, None, store::CHUNK)
                .await?
                .iter()
                .map(|node| node.id)
                .collect();
            let read = |site: StoredAsset| {
                Some((site.identity.key.value.parse().ok()?, observed_asset(site)?))
            };
            Ok(tx
                .stored_assets(&ids)
                .await?
                .into_iter()
                .filter_map(read)
                .collect())
        })
    }

    fn references(&self) -> ReferenceTargets {
        self.references.clone()
    }

    fn retested(&self) -> &[Finding] {
        &self.retested
    }

    fn failures(&self) -> u64 {
        self.failures.load(Ordering::Relaxed)
    }
}

/// Returns the asset if a scan observed it and it is not gone. Imported assets do not count.
fn observed_asset(StoredAsset { identity, state }: StoredAsset) -> Option<PreviousAsset> {
    let state = state.filter(|state| {
        !state.flags().gone && !state.flags().second_hand && !identity.vantages.is_empty()
    })?;
    Some(PreviousAsset {
        attributes: state.attributes,
        places: identity.places,
    })
}

const MAX_ROWS: usize = 65_536;
