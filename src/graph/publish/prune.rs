//! Carries out the decisions on what a run has denied, and removes the assets that existed only
//! through one that is gone.

use std::collections::{HashMap, HashSet};

use serde_json::json;

use super::decision::{OTHER_VANTAGE, RemovalDecision};
use super::losses::{Denied, Losses};
use super::merge::tombstone;
use super::{ALL_LINKS, Publisher};
use crate::graph::ledger::{self, ChangeReason};
use crate::model::{AssetStatus, AssetType, Attributes, Direction, Proof, Relation};
use crate::store::{AssetState, CHUNK, HeldRemoval, Loss, Result, StoredAsset, VersionView};

impl Publisher<'_, '_> {
    pub(super) async fn prune(&mut self, denied: Vec<Denied>) -> Result<()> {
        let losses = self.decide_losses(&denied, None).await?;
        let (mut proven, mut spared) = (Vec::new(), Vec::new());
        for Denied {
            known,
            report,
            loss,
        } in denied
        {
            match losses.decisions.get(&report.id) {
                Some(RemovalDecision::Remove(_) | RemovalDecision::Fix(_)) => {
                    proven.push((known, report, loss))
                }
                decision => {
                    spared.push(report.id);
                    if let Some(RemovalDecision::Hold(cause)) = decision {
                        self.holds.push(HeldRemoval {
                            asset_id: report.id,
                            loss,
                            cause: cause.clone(),
                        });
                    }
                }
            }
        }
        self.edit.tx.keep_edges(self.draft, &spared).await?;
        self.unlink_moved_sites(&losses).await?;
        if let Some(vantage) = self.vantage {
            self.edit
                .tx
                .end_replaced_edges(self.edit.project, self.draft, vantage)
                .await?;
        }
        let (mut passed, mut gone, mut staying) = (Vec::new(), Vec::new(), Vec::new());
        for (known, report, loss) in proven {
            if report.key.kind.is_name() {
                gone.extend(self.sites_of(&known).await?);
            }
            match loss {
                Loss::Gone if report.key.kind == AssetType::Finding => passed.push(known),
                Loss::Gone if !report.observation.kept && !known.flags().seed => gone.push(known),
                _ => staying.push((known, report)),
            }
        }
        self.merge_proven(staying).await?;
        self.remove(
            passed,
            ChangeReason {
                by: "scan",
                why: CHECK_PASSED,
            },
            &losses,
        )
        .await?;
        self.remove(
            gone,
            ChangeReason {
                by: "scan",
                why: ASSET_GONE,
            },
            &losses,
        )
        .await?;
        self.remove_orphans(ChangeReason {
            by: "scan",
            why: ASSET_GONE,
        })
        .await
    }

    /// Removes the dependent assets that nothing links to any more, and repeats until a pass
    /// removes nothing.
    pub(super) async fn remove_orphans(&mut self, reason: ChangeReason<'_>) -> Result<()> {
        let view = VersionView::current(self.edit.project);
        let (mut after, mut removed) = (None, 0);
        loop {
            let mut unobserved = self
                .edit
                .tx
                .unobserved_assets(view.project.id(), self.draft, after.as_ref())
                .await?;
            after = unobserved.last().map(|last| last.identity.key.clone());
            if after.is_none() {
                // A removal can orphan other assets, so it is followed by another pass.
                if removed == 0 {
                    return Ok(());
                }
                removed = 0;
            }
            unobserved.retain(|stored| match stored.identity.key.kind {
                // An imported site or address may never have had an edge, so the lack of one proves
                // nothing.
                AssetType::Url | AssetType::Ip => {
                    !stored.flags().second_hand && !stored.flags().seed
                }
                kind => kind.is_dependent(),
            });
            let ids: Vec<i64> = unobserved.iter().map(|stored| stored.identity.id).collect();
            let inward = self
                .edit
                .tx
                .links(&view, &ids, Direction::In, Relation::ALL, ALL_LINKS)
                .await?;
            let services = self
                .edit
                .tx
                .links(&view, &ids, Direction::Out, &[Relation::Exposes], ALL_LINKS)
                .await?;
            let links: HashSet<(i64, Relation)> = inward
                .into_iter()
                .chain(services)
                .map(|(id, relation, _)| (id, relation))
                .collect();
            unobserved.retain(|stored| {
                !anchoring_relations(stored.identity.key.kind)
                    .iter()
                    .any(|relation| links.contains(&(stored.identity.id, *relation)))
            });
            removed += self.remove(unobserved, reason, &Losses::default()).await?;
        }
    }

    /// Removes those of `assets` that the run has not seen, and returns how many changed. A seed,
    /// or an asset that someone has annotated, becomes stale instead.
    pub(super) async fn remove(
        &mut self,
        mut assets: Vec<StoredAsset>,
        reason: ChangeReason<'_>,
        losses: &Losses,
    ) -> Result<usize> {
        let mut ids = HashSet::new();
        assets.retain(|stored| !self.has_seen(stored) && ids.insert(stored.identity.id));
        let from_other_vantages: Vec<_> = assets
            .extract_if(.., |stored| !self.is_same_vantage(stored))
            .collect();
        for stored in from_other_vantages {
            if !stored.flags().gone {
                self.holds.push(HeldRemoval {
                    asset_id: stored.identity.id,
                    loss: Loss::Gone,
                    cause: OTHER_VANTAGE.to_owned(),
                });
            }
        }
        let mut removed = 0;
        for assets in assets.chunks(CHUNK) {
            let becoming = |stored: &StoredAsset| {
                let kept = stored
                    .state
                    .as_ref()
                    .filter(|state| stored.identity.judged || state.flags().seed);
                let attributes =
                    kept.map(|state| tombstone(&state.attributes, stored.identity.key.kind));
                stored.becoming(attributes.map(|attributes| AssetState {
                    status: AssetStatus::Stale,
                    attributes,
                }))
            };
            let transitions: Vec<_> = assets
                .iter()
                .map(becoming)
                .filter(|transition| transition.before != transition.after)
                .collect();
            let stale: Vec<i64> = transitions
                .iter()
                .filter(|transition| transition.after.is_some())
                .map(|transition| transition.id)
                .collect();
            removed += transitions.len();
            let notes: HashMap<i64, Attributes> = assets
                .iter()
                .map(|stored| {
                    (
                        stored.identity.id,
                        self.removal_details(reason, losses.proof(stored.identity.id)),
                    )
                })
                .collect();
            self.edit.apply_with_details(transitions, &notes).await?;
            self.edit.tx.unlink(self.edit.project, &stale).await?;
            let findings = assets
                .iter()
                .filter(|stored| stored.identity.key.kind == AssetType::Finding);
            ledger::close(
                self.edit,
                &findings
                    .map(|stored| stored.identity.id)
                    .collect::<Vec<_>>(),
                reason,
                &notes,
            )
            .await?;
        }
        Ok(removed)
    }

    /// Returns what the timeline says about a removal: which server proved it, or which person
    /// accepted it and why.
    pub(super) fn removal_details(
        &self,
        reason: ChangeReason<'_>,
        proof: Option<&Proof>,
    ) -> Attributes {
        let mut details = Attributes::from_iter(
            proof.map(|proof| ("proof".to_owned(), json!(proof.to_string()))),
        );
        if self.is_accepting {
            details.extend([
                ("by".to_owned(), json!(reason.by)),
                ("reason".to_owned(), json!(reason.why)),
            ]);
        }
        details
    }

    /// Ends the edges from a site's old servers, once the site has responded at its name's new
    /// address.
    async fn unlink_moved_sites(&mut self, losses: &Losses) -> Result<()> {
        let sites = self
            .edit
            .tx
            .sites_with_unreported_servers(self.draft)
            .await?;
        for ids in sites.chunks(CHUNK) {
            for site in self.edit.tx.stored_assets(ids).await? {
                let servers = self.servers(&site.identity.key, losses).await?;
                let moved_from: Vec<i64> = servers
                    .iter()
                    .filter(|server| !server.is_resolved_to)
                    .map(|server| server.id)
                    .collect();
                if !moved_from.is_empty() && moved_from.len() < servers.len() {
                    self.edit
                        .tx
                        .end_edges(
                            self.edit.project,
                            &moved_from,
                            Relation::Serves,
                            Some(site.identity.id),
                        )
                        .await?;
                }
            }
        }
        Ok(())
    }
}

/// Returns the relations that keep an asset of this type in the graph. An address is also kept by
/// its services.
fn anchoring_relations(kind: AssetType) -> &'static [Relation] {
    match kind {
        AssetType::Url => &[Relation::Serves],
        AssetType::Path => &[Relation::HasPath, Relation::DiscoveredUrl],
        AssetType::Parameter => &[Relation::HasParameter],
        _ => Relation::ALL,
    }
}

pub(super) const CHECK_PASSED: &str = "its check passed";
pub(super) const ASSET_GONE: &str = "its asset is gone";
