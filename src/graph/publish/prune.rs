//! Removes what follows from a run's evidence: edges that were not reported again, findings whose check passed,
//! and what existed only through something that is gone.

use std::collections::HashSet;

use super::Publisher;
use super::merge::tombstone;
use crate::graph::ledger;
use crate::model::{AssetKey, AssetStatus, AssetType, Direction, Observation, Relation};
use crate::store::{CHUNK, Held, Lens, Result, State};

impl Publisher<'_, '_> {
    pub(super) async fn prune(&mut self) -> Result<()> {
        if let Some(vantage) = self.vantage {
            self.edit.tx.settle_edges(self.edit.project, self.draft, vantage).await?;
        }
        for passed in self.edit.tx.passed_findings(self.draft).await?.chunks(CHUNK) {
            let passed = self.edit.tx.held(passed).await?;
            self.remove(passed, PASSED).await?;
        }
        for name in std::mem::take(&mut self.unresolved) {
            for sites in self.edit.tx.web_assets_on(&self.edit.project.id, &name).await?.chunks(CHUNK) {
                let sites = self.edit.tx.held(sites).await?;
                self.remove(sites, VANISHED).await?;
            }
        }
        while self.remove_orphans().await? > 0 {}
        Ok(())
    }

    /// Fixes those of the retested findings whose check passed, or whose asset is shown to be gone.
    pub(super) async fn close_retested(&mut self, retested: &[i64]) -> Result<()> {
        let passed: HashSet<i64> = self.edit.tx.passed_findings(self.draft).await?.into_iter().collect();
        for standing in self.edit.tx.findings_by_id(self.edit.project, retested).await? {
            let (id, finding) = (standing.record.asset_id, &standing.record.finding);
            let reason = match passed.contains(&id) {
                true => PASSED,
                false if self.has_vanished(&finding.asset).await? => VANISHED,
                false => continue,
            };
            let held = self.edit.tx.held(&[id]).await?;
            self.edit.apply(held.iter().map(|held| held.becoming(None)).collect()).await?;
            ledger::close(self.edit, &[id], reason).await?;
        }
        Ok(())
    }

    /// Whether the draft shows that an asset, its name, or every port that served it is gone.
    async fn has_vanished(&mut self, asset: &AssetKey) -> Result<bool> {
        let (tx, project) = (&mut *self.edit.tx, &*self.edit.project);
        let id = project.asset_id(asset);
        let host = asset.on_host().map_or(id, |host| project.asset_id(&AssetKey::host(&host)));
        let links = tx.links(&Lens::current(project), &[id], Direction::In, &[Relation::Serves], CHUNK).await?;
        let servers: Vec<i64> = links.into_iter().map(|(_, _, server)| server).collect();
        let gone = tx.gone_in_draft(self.draft, &[&[id, host], servers.as_slice()].concat()).await?;
        let vanished = gone.contains(&id)
            || gone.contains(&host)
            || (!servers.is_empty() && servers.iter().all(|server| gone.contains(server)));
        // Silence from another vantage is no evidence, though a check that passed there is.
        let seen_from_here =
            |held: &Held| held.identity.vantages.iter().any(|known| Some(known.as_str()) == self.vantage);
        Ok(vanished && tx.held(&[id]).await?.iter().all(seen_from_here))
    }

    /// One pass over what the run did not see. Gives how many went.
    async fn remove_orphans(&mut self) -> Result<usize> {
        let lens = Lens::current(self.edit.project);
        let (mut after, mut removed) = (None, 0);
        loop {
            let mut overlooked = self.edit.tx.overlooked(&lens.project.id, self.draft, after.as_ref()).await?;
            let Some(last) = overlooked.last() else { return Ok(removed) };
            after = Some(last.identity.key.clone());
            overlooked.retain(|held| held.identity.key.kind.is_dependent() || held.identity.key.kind == AssetType::Ip);
            // Nothing may ever have linked to a site or an address that was imported, and that is no evidence.
            overlooked.retain(|held| {
                let is_hearsay =
                    held.state.as_ref().is_some_and(|it| it.attributes.contains_key(Observation::SECOND_HAND));
                !is_hearsay || !matches!(held.identity.key.kind, AssetType::Url | AssetType::Ip)
            });
            let ids: Vec<i64> = overlooked.iter().map(|held| held.identity.id).collect();
            let inward = self.edit.tx.links(&lens, &ids, Direction::In, Relation::ALL, MAX_LINKS).await?;
            let services = self.edit.tx.links(&lens, &ids, Direction::Out, &[Relation::Exposes], MAX_LINKS).await?;
            let links: HashSet<(i64, Relation)> =
                inward.into_iter().chain(services).map(|(id, relation, _)| (id, relation)).collect();
            overlooked.retain(|held| {
                !holding(held.identity.key.kind).iter().any(|relation| links.contains(&(held.identity.id, *relation)))
            });
            removed += self.remove(overlooked, VANISHED).await?;
        }
    }

    /// Removes those that the run did not account for and may remove. One that someone has judged goes stale instead.
    async fn remove(&mut self, mut assets: Vec<Held>, reason: &str) -> Result<usize> {
        assets.retain(|held| held.identity.last_run != self.draft && self.may_remove(held));
        let mut transitions: Vec<_> = assets
            .iter()
            .map(|held| {
                let kept = held.state.as_ref().filter(|_| held.identity.judged);
                let attributes = kept.map(|state| tombstone(&state.attributes, held.identity.key.kind));
                held.becoming(attributes.map(|attributes| State { status: AssetStatus::Stale, attributes }))
            })
            .collect();
        transitions.retain(|transition| transition.before != transition.after);
        let stale: Vec<i64> = transitions.iter().filter(|it| it.after.is_some()).map(|it| it.id).collect();
        let removed = transitions.len();
        self.edit.apply(transitions).await?;
        self.edit.tx.unlink(self.edit.project, &stale).await?;
        let findings = assets.iter().filter(|held| held.identity.key.kind == AssetType::Finding);
        ledger::close(self.edit, &findings.map(|held| held.identity.id).collect::<Vec<_>>(), reason).await?;
        Ok(removed)
    }
}

/// The relations by which an asset of this type stays in the graph. An address also stays for its services.
fn holding(kind: AssetType) -> &'static [Relation] {
    match kind {
        AssetType::Url => &[Relation::Serves],
        AssetType::Path => &[Relation::HasPath],
        AssetType::Parameter => &[Relation::HasParameter],
        _ => Relation::ALL,
    }
}

const PASSED: &str = "its check passed";
const VANISHED: &str = "its asset is gone";
const MAX_LINKS: usize = 1 << 40;
