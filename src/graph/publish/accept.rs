//! Carries out the removals that were held back, on a person's word.

use super::losses::Losses;
use super::{Publisher, RunCoverage};
use crate::graph::ledger::ChangeReason;
use crate::graph::{Edit, versions};
use crate::model::Attribute;
use crate::model::RunId;
use crate::model::{Relation, random_word};
use crate::store::{AssetState, CHUNK, Loss, Result, StoredAsset};

/// Accepts what one run has held back, or what any has. Gives how many assets and findings that was.
pub(crate) async fn accept_removals(
    edit: &mut Edit<'_>,
    run_id: Option<&RunId>,
    reason: ChangeReason<'_>,
) -> Result<usize> {
    let holds = edit.tx.held_removals(edit.project.id(), run_id).await?;
    // No run has this id, so nothing counts as seen by it.
    let draft = RunId::new(format!("accepted_{}", random_word()));
    let mut publisher = Publisher {
        is_accepting: true,
        ..Publisher::new(edit, &draft, None, RunCoverage::Partial)
    };
    for holds in holds.chunks(CHUNK) {
        let mut gone = Vec::new();
        for asset in publisher
            .edit
            .tx
            .stored_assets(&holds.iter().map(|hold| hold.asset_id).collect::<Vec<_>>())
            .await?
        {
            if asset.identity.key.kind.is_name() {
                gone.extend(publisher.sites_of(&asset).await?);
            }
            match holds
                .iter()
                .find(|hold| hold.asset_id == asset.identity.id)
                .map(|hold| hold.loss)
            {
                Some(Loss::Replaced) => publisher.forget_appearance(asset).await?,
                Some(Loss::Unresolved) => publisher.take_addresses(&asset, reason).await?,
                _ => gone.push(asset),
            }
        }
        publisher.remove(gone, reason, &Losses::default()).await?;
    }
    publisher.remove_orphans(reason).await?;
    edit.tx
        .close_held_removals(edit.project.id(), run_id)
        .await?;
    versions::conclude(edit.tx, edit.project).await?;
    Ok(holds.len())
}

impl Publisher<'_, '_> {
    /// The next run takes the site as it finds it.
    async fn forget_appearance(&mut self, mut site: StoredAsset) -> Result<()> {
        site.identity.places.values_mut().for_each(|notes| {
            *notes = [("accepted".to_owned(), true.into())].into_iter().collect()
        });
        self.edit
            .tx
            .put_identities(self.edit.project, &[site.identity])
            .await
    }

    async fn take_addresses(&mut self, name: &StoredAsset, reason: ChangeReason<'_>) -> Result<()> {
        let Some(AssetState {
            status,
            mut attributes,
        }) = name.state.clone()
        else {
            return Ok(());
        };
        attributes.retain(|attribute, _| !matches!(attribute.as_str(), "a" | "aaaa"));
        attributes.insert(Attribute::Resolves.to_string(), false.into());
        let notes = [(name.identity.id, self.note(reason, None))].into();
        self.edit
            .apply_noting(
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
