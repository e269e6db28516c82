//! What the stages may remember of the version before their run.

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

pub(super) struct Recall {
    store: Store,
    run_id: RunId,
    /// `None` if the graph holds nothing but seeds.
    lens: Option<VersionView>,
    /// Nothing is looked up of a type that it does not hold.
    types: Vec<AssetType>,
    references: ReferenceTargets,
    retested: Vec<Finding>,
    failures: AtomicU64,
}

impl Recall {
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
            lens: has_seen.then(|| VersionView {
                with_muted: true,
                ..VersionView::current(project)
            }),
            types: counts.into_keys().collect(),
            references: references::of(tx, project, run).await?,
            retested: match &run.partial {
                Some(partial) => plan::retested(tx, project, partial).await?,
                None => Vec::new(),
            },
            failures: 0.into(),
        }))
    }

    fn lens_on(&self, kind: AssetType) -> Option<&VersionView> {
        self.lens.as_ref().filter(|_| self.types.contains(&kind))
    }

    /// A failure is counted, so that the task which met it is not taken at its word.
    fn read<'a, T: Default>(
        &'a self,
        reading: impl Future<Output = store::Result<T>> + Send + 'a,
    ) -> BoxFuture<'a, T> {
        Box::pin(async move {
            reading.await.unwrap_or_else(|error| {
                tracing::warn!(run = %self.run_id, %error, "a task could not read the store");
                self.failures.fetch_add(1, Ordering::Relaxed);
                T::default()
            })
        })
    }
}

impl PreviousVersion for Recall {
    fn linked<'a>(
        &'a self,
        asset: &'a AssetKey,
        relation: Relation,
    ) -> BoxFuture<'a, Vec<AssetKey>> {
        self.read(async move {
            let Some(lens) = self.lens_on(asset.kind) else {
                return Ok(Vec::new());
            };
            let mut tx = self.store.begin_read().await?;
            let links = tx
                .links(
                    lens,
                    &[lens.project.asset_id(asset)],
                    Direction::Out,
                    &[relation],
                    MAX_RECALLED,
                )
                .await?;
            let nodes = tx
                .nodes_by_id(
                    lens,
                    &links.into_iter().map(|(_, _, far)| far).collect::<Vec<_>>(),
                )
                .await?;
            Ok(nodes.into_iter().map(|node| node.asset.key).collect())
        })
    }

    fn attributes<'a>(&'a self, asset: &'a AssetKey) -> BoxFuture<'a, Attributes> {
        self.read(async move {
            let Some(lens) = self.lens_on(asset.kind) else {
                return Ok(Attributes::new());
            };
            Ok(self
                .store
                .begin_read()
                .await?
                .node(lens, asset)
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
            let Some(VersionView { project, .. }) = &self.lens else {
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
                .findings(project.id(), &filter, None, MAX_RECALLED)
                .await?;
            let is_in_question =
                |TrackedFinding { record, seen }: &TrackedFinding| match record.status {
                    _ if self.retested.contains(&record.finding) => true,
                    FindingStatus::Fixed => false,
                    FindingStatus::FalsePositive => seen.is_some(),
                    _ => true,
                };
            Ok(Some(
                all.into_iter()
                    .filter(is_in_question)
                    .map(|it| (it.record.finding.key(), it.record.finding))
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
            let Some(lens) = self.lens_on(asset.kind) else {
                return Ok(None);
            };
            Ok(self
                .store
                .begin_read()
                .await?
                .stored_assets(&[lens.project.asset_id(asset)])
                .await?
                .pop()
                .and_then(first_hand))
        })
    }

    fn sites<'a>(&'a self, host: &'a Host) -> BoxFuture<'a, Vec<(Site, PreviousAsset)>> {
        self.read(async move {
            let Some(lens) = self.lens_on(AssetType::Url) else {
                return Ok(Vec::new());
            };
            let mut tx = self.store.begin_read().await?;
            let filter = NodeFilter {
                kind: Some(AssetType::Url),
                host: Some(host.to_string()),
            };
            let ids: Vec<i64> = tx
                .nodes(lens, &filter, None, store::CHUNK)
                .await?
                .iter()
                .map(|node| node.id)
                .collect();
            let read = |site: StoredAsset| {
                Some((site.identity.key.value.parse().ok()?, first_hand(site)?))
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

fn first_hand(StoredAsset { identity, state }: StoredAsset) -> Option<PreviousAsset> {
    let state = state.filter(|state| {
        !state.flags().gone && !state.flags().second_hand && !identity.vantages.is_empty()
    })?;
    Some(PreviousAsset {
        attributes: state.attributes,
        places: identity.places,
    })
}

const MAX_RECALLED: usize = 65_536;
