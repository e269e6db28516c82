//! Carries out the decisions on what a run has denied, and removes what existed only through something that is gone.

use std::collections::{HashMap, HashSet};

use serde_json::json;

use super::decision::{Decision, OTHER_VANTAGE};
use super::losses::{Denied, Losses};
use super::merge::tombstone;
use super::{ALL_LINKS, Publisher};
use crate::graph::ledger::{self, ChangeReason};
use crate::model::{AssetStatus, AssetType, Attributes, Direction, Proof, Relation};
use crate::store::{AssetState, CHUNK, HeldRemoval, Loss, Result, StoredAsset, VersionView};

impl Publisher<'_, '_> {
    pub(super) async fn prune(&mut self, denied: Vec<Denied>) -> Result<()> {
        let losses = self.judge(&denied, None).await?;
        let (mut proven, mut spared) = (Vec::new(), Vec::new());
        for Denied {
            known,
            report,
            loss,
        } in denied
        {
            match losses.decisions.get(&report.id) {
                Some(Decision::Remove(_) | Decision::Fix(_)) => proven.push((known, report, loss)),
                decision => {
                    spared.push(report.id);
                    if let Some(Decision::Hold(cause)) = decision {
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
                why: PASSED,
            },
            &losses,
        )
        .await?;
        self.remove(
            gone,
            ChangeReason {
                by: "scan",
                why: VANISHED,
            },
            &losses,
        )
        .await?;
        self.remove_orphans(ChangeReason {
            by: "scan",
            why: VANISHED,
        })
        .await
    }

    /// Removes whatever nothing links to any more, and then what hung on that.
    pub(super) async fn remove_orphans(&mut self, reason: ChangeReason<'_>) -> Result<()> {
        let lens = VersionView::current(self.edit.project);
        let (mut after, mut removed) = (None, 0);
        loop {
            let mut overlooked = self
                .edit
                .tx
                .unobserved_assets(lens.project.id(), self.draft, after.as_ref())
                .await?;
            after = overlooked.last().map(|last| last.identity.key.clone());
            if after.is_none() && std::mem::take(&mut removed) == 0 {
                return Ok(());
            }
            overlooked.retain(|held| match held.identity.key.kind {
                // Nothing may ever have linked to a site or an address that was imported, and that is no evidence.
                AssetType::Url | AssetType::Ip => !held.flags().second_hand && !held.flags().seed,
                kind => kind.is_dependent(),
            });
            let ids: Vec<i64> = overlooked.iter().map(|held| held.identity.id).collect();
            let inward = self
                .edit
                .tx
                .links(&lens, &ids, Direction::In, Relation::ALL, ALL_LINKS)
                .await?;
            let services = self
                .edit
                .tx
                .links(&lens, &ids, Direction::Out, &[Relation::Exposes], ALL_LINKS)
                .await?;
            let links: HashSet<(i64, Relation)> = inward
                .into_iter()
                .chain(services)
                .map(|(id, relation, _)| (id, relation))
                .collect();
            overlooked.retain(|held| {
                !holding(held.identity.key.kind)
                    .iter()
                    .any(|relation| links.contains(&(held.identity.id, *relation)))
            });
            removed += self.remove(overlooked, reason, &Losses::default()).await?;
        }
    }

    /// Removes those that the run has not seen, and gives how many went. One that someone has judged goes stale instead.
    pub(super) async fn remove(
        &mut self,
        mut assets: Vec<StoredAsset>,
        reason: ChangeReason<'_>,
        losses: &Losses,
    ) -> Result<usize> {
        let mut ids = HashSet::new();
        assets.retain(|held| !self.has_seen(held) && ids.insert(held.identity.id));
        for held in assets
            .extract_if(.., |held| !self.is_same_vantage(held))
            .collect::<Vec<_>>()
        {
            if !held.flags().gone {
                self.holds.push(HeldRemoval {
                    asset_id: held.identity.id,
                    loss: Loss::Gone,
                    cause: OTHER_VANTAGE.to_owned(),
                });
            }
        }
        let mut removed = 0;
        for assets in assets.chunks(CHUNK) {
            let becoming = |held: &StoredAsset| {
                let kept = held
                    .state
                    .as_ref()
                    .filter(|state| held.identity.judged || state.flags().seed);
                let attributes =
                    kept.map(|state| tombstone(&state.attributes, held.identity.key.kind));
                held.becoming(attributes.map(|attributes| AssetState {
                    status: AssetStatus::Stale,
                    attributes,
                }))
            };
            let transitions: Vec<_> = assets
                .iter()
                .map(becoming)
                .filter(|it| it.before != it.after)
                .collect();
            let stale: Vec<i64> = transitions
                .iter()
                .filter(|it| it.after.is_some())
                .map(|it| it.id)
                .collect();
            removed += transitions.len();
            let notes: HashMap<i64, Attributes> = assets
                .iter()
                .map(|held| {
                    (
                        held.identity.id,
                        self.note(reason, losses.proof(held.identity.id)),
                    )
                })
                .collect();
            self.edit.apply_noting(transitions, &notes).await?;
            self.edit.tx.unlink(self.edit.project, &stale).await?;
            let findings = assets
                .iter()
                .filter(|held| held.identity.key.kind == AssetType::Finding);
            ledger::close(
                self.edit,
                &findings.map(|held| held.identity.id).collect::<Vec<_>>(),
                reason,
                &notes,
            )
            .await?;
        }
        Ok(removed)
    }

    /// What the timeline says of a removal: who answered, or which person accepted it and why.
    pub(super) fn note(&self, reason: ChangeReason<'_>, proof: Option<&Proof>) -> Attributes {
        let mut note = Attributes::from_iter(
            proof.map(|proof| ("proof".to_owned(), json!(proof.to_string()))),
        );
        if self.is_accepting {
            note.extend([
                ("by".to_owned(), json!(reason.by)),
                ("reason".to_owned(), json!(reason.why)),
            ]);
        }
        note
    }

    /// A site that has answered at its name's new address is no longer served from the old one.
    async fn unlink_moved_sites(&mut self, losses: &Losses) -> Result<()> {
        for ids in self
            .edit
            .tx
            .sites_with_unreported_servers(self.draft)
            .await?
            .chunks(CHUNK)
        {
            for site in self.edit.tx.stored_assets(ids).await? {
                let servers = self.servers(&site.identity.key, losses).await?;
                let left: Vec<i64> = servers
                    .iter()
                    .filter(|server| !server.is_led_to)
                    .map(|server| server.id)
                    .collect();
                if !left.is_empty() && left.len() < servers.len() {
                    self.edit
                        .tx
                        .end_edges(
                            self.edit.project,
                            &left,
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

/// The relations by which an asset of this type stays in the graph. An address also stays for its services.
fn holding(kind: AssetType) -> &'static [Relation] {
    match kind {
        AssetType::Url => &[Relation::Serves],
        AssetType::Path => &[Relation::HasPath, Relation::DiscoveredUrl],
        AssetType::Parameter => &[Relation::HasParameter],
        _ => Relation::ALL,
    }
}

pub(super) const PASSED: &str = "its check passed";
pub(super) const VANISHED: &str = "its asset is gone";
