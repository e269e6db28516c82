//! Carries out the removals that were held back, once a person has accepted them.

use super::losses::Losses;
use super::{Publisher, RunCoverage};
use crate::graph::ledger::ChangeReason;
use crate::graph::{Edit, versions};
use crate::model::{Attribute, Relation, RunId, random_word};
use crate::store::{AssetState, CHUNK, Loss, Result, StoredAsset};

/// Accepts the removals that one run, or any run, has held back. Returns the number of assets and
/// findings concerned.
pub(crate) async fn accept_removals(
    edit: &mut Edit<'_>,
    run_id: Option<&RunId>,
    reason: ChangeReason<'_>,
) -> Result<usize> {
    let holds = edit.tx.held_removals(edit.project.id(), run_id).await?;
    // No run has this id, so no asset counts as seen by it.
    let draft = RunId::new(format!("accepted_{}", random_word()));
    let mut publisher = Publisher {
        is_accepting: true,
        ..Publisher::new(edit, &draft, None, RunCoverage::Partial)
    };
    for holds in holds.chunks(CHUNK) {
        let mut gone = Vec::new();
        let ids: Vec<i64> = holds.iter().map(|hold| hold.asset_id).collect();
        for asset in publisher.edit.tx.stored_assets(&ids).await? {
            if asset.identity.key.kind.is_name() {
                gone.extend(publisher.sites_of(&asset).await?);
            }
            let hold = holds.iter().find(|hold| hold.asset_id == asset.identity.id);
            match hold.map(|hold| hold.loss) {
                Some(Loss::Replaced) => publisher.reset_site_fingerprint(asset).await?,
                Some(Loss::Unresolved) => publisher.remove_addresses(&asset, reason).await?,
                _ => gone.push(asset),
            }
        }
        publisher.remove(gone, reason, &Losses::default()).await?;
    }
    publisher.remove_orphans(reason).await?;
    edit.tx
        .close_held_removals(edit.project.id(), run_id)
        .await?;
    versions::finalize(edit.tx, edit.project).await?;
    Ok(holds.len())
}

impl Publisher<'_, '_> {
    /// Forgets how a site was recognised, so that the next run accepts it as it finds it.
    async fn reset_site_fingerprint(&mut self, mut site: StoredAsset) -> Result<()> {
        for fingerprint in site.identity.places.values_mut() {
            *fingerprint = [("accepted".to_owned(), true.into())].into_iter().collect();
        }
        self.edit
            .tx
            .put_identities(self.edit.project, &[site.identity])
            .await
    }

    async fn remove_addresses(
        &mut self,
        name: &StoredAsset,
        reason: ChangeReason<'_>,
    ) -> Result<()> {
        let Some(AssetState {
            status,
            mut attributes,
        }) = name.state.clone()
        else {
            return Ok(());
        };
        attributes.retain(|attribute, _| !matches!(attribute.as_str(), "a" | "aaaa"));
        attributes.insert(Attribute::Resolves.to_string(), false.into());
        let notes = [(name.identity.id, self.removal_details(reason, None))].into();
        self.edit
            .apply_with_details(
                vec![name.becoming(Some(AssetState { status, attributes }))],
                &notes,
            )
            .await?;
        self.edit
            .tx
            .end_edges(
                self.edit.project,
                &[name.identity.id],
                Relation::ResolvesTo,
                None,
            )
            .await
    }
}
